"""95% intervals for the difference between two arms, by resampling tasks or sessions.

Costs are heavy-tailed and samples are small, so a plain percentile bootstrap is too narrow. A
ratio gets a symmetric bootstrap-t on the log scale, with jackknife errors. No interval is narrower
than Student's t. docs/measuring.md gives the coverage that `benchmarks/intervals.py` measures.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# With fewer than these, an interval can be too narrow, so no difference is declared.
MIN_TASKS = 10
MIN_SESSIONS = 20

_FALSE_ALARMS = 0.05
_POWER = 0.8
_RESAMPLES = 2000
# The mean of more is as good as normal, and resampling them would be slow.
_MAX_RESAMPLED = 1000
_T_DRAWS = 200_000
# Pooled with the data, so that a rate which never varied still gets an interval.
_EITHER_OUTCOME = ((0.0, 1.0), (1.0, 1.0))
_EITHER_WINNER = ((-1.0, 1.0), (1.0, 1.0))

# A (total, count) for each task or session. It stands for the sum of totals over that of counts.
Sample = Sequence[tuple[float, float]]
_Floats = NDArray[np.float64]


class Estimate(NamedTuple):
    """A field is None where it cannot be computed."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    # 1 if the arm's figure is shown to be the higher, -1 if the lower, and 0 if the data cannot
    # tell. With several comparisons this takes more than the interval's leaving out "no change".
    direction: int = 0

    def as_json(self) -> dict[str, float | None]:
        figures = {"estimate": self.estimate, "low": self.low, "high": self.high}
        return {name: value and round(value, 6) for name, value in figures.items()}


class _Resampled(NamedTuple):
    """One sample's figure and its variance, and the same for each resample."""

    value: float
    variance: float
    values: _Floats
    variances: _Floats
    size: int


def paired_ratio(costs: Sample, comparisons: int = 1) -> Estimate:
    """`costs` has the arm's and the baseline's for each task.

    `comparisons` is how many findings share the 5% chance of a false one.
    """
    return _ratio(_mean(costs), [costs], comparisons, len(costs) >= MIN_TASKS)


def paired_difference(shares: Sample, comparisons: int = 1) -> Estimate:
    """`shares` has the arm's and the baseline's for each task, each from 0 to 1."""
    differences = [(arm - baseline, 1.0) for arm, baseline in shares]
    padded = [*differences, *_EITHER_WINNER]
    return _difference(_mean(differences), [padded], comparisons, len(shares) >= MIN_TASKS)


def ratio_of_means(arm: Sample, control: Sample, comparisons: int = 1) -> Estimate:
    one, other = _mean(arm), _mean(control)
    estimate = one / other if one is not None and other else None
    return _ratio(estimate, [arm, control], comparisons, has_enough_sessions(arm, control))


def difference_of_rates(arm: Sample, control: Sample, comparisons: int = 1) -> Estimate:
    one, other = _mean(arm), _mean(control)
    estimate = None if one is None or other is None else one - other
    padded = [[*sample, *_EITHER_OUTCOME] for sample in (arm, control)]
    return _difference(estimate, padded, comparisons, has_enough_sessions(arm, control))


def has_enough_sessions(arm: Sample, control: Sample) -> bool:
    return min(len(arm), len(control)) >= MIN_SESSIONS


def more_sessions_needed(arm: Sample, control: Sample, difference: float = 0.2) -> int | None:
    """How many more, split as these are, would show such a saving four times in five.

    None until both arms have the sessions to tell how much they vary.
    """
    if min(len(arm), len(control)) < 2:
        return None
    variance = sum(float(_jackknife(np.array(s, float).T, log=True)[1]) for s in (arm, control))
    if not math.isfinite(variance):
        return None
    errors = sum(map(NormalDist().inv_cdf, (1 - _FALSE_ALARMS / 2, _POWER)))
    growth = variance * (errors / math.log(1 - difference)) ** 2
    growth = max(growth, MIN_SESSIONS / min(len(arm), len(control)), 1)
    return math.ceil((len(arm) + len(control)) * (growth - 1))


def _mean(sample: Sample) -> float | None:
    count = math.fsum(count for _, count in sample)
    return math.fsum(total for total, _ in sample) / count if count else None


def _ratio(
    estimate: float | None, samples: Sequence[Sample], comparisons: int, enough: bool
) -> Estimate:
    if estimate is None or min(map(len, samples)) < 2:
        return Estimate(estimate)
    # An arm that costs nothing, such as a local model.
    if estimate == 0:
        return Estimate(0, 0, 0, -enough)
    centre, margin, direction = _margin(samples, comparisons, log=True)
    with np.errstate(over="ignore"):
        low, high = map(float, np.exp([centre - margin, centre + margin]))
    if not math.isfinite(high):
        return Estimate(estimate)
    return Estimate(estimate, min(low, estimate), max(high, estimate), direction * enough)


def _difference(
    estimate: float | None, samples: Sequence[Sample], comparisons: int, enough: bool
) -> Estimate:
    if estimate is None:
        return Estimate()
    centre, margin, direction = _margin(samples, comparisons, log=False)
    low, high = min(centre - margin, estimate), max(centre + margin, estimate)
    return Estimate(estimate, max(low, -1), min(high, 1), direction * enough)


def _margin(samples: Sequence[Sample], comparisons: int, *, log: bool) -> tuple[float, float, int]:
    """For the first sample's figure less any second's: it, its margin, and its direction."""
    # Seeded, so that the same data always give the same report.
    generator = np.random.default_rng(0)
    parts = [_resample(sample, generator, log=log) for sample in samples]
    signed = list(zip((1, -1), parts, strict=False))
    centre = sum(sign * part.value for sign, part in signed)
    # The floor keeps rounding from passing for a difference where nothing varies.
    error = max(math.sqrt(sum(part.variance for part in parts)), 1e-9)
    with np.errstate(all="ignore"):
        shifts = np.abs(np.sum([sign * part.values for sign, part in signed], axis=0) - centre)
        # A resample of rates often has no spread to divide by.
        errors = np.sqrt(np.sum([part.variances for part in parts], axis=0)) if log else error
        scores = np.nan_to_num(shifts / np.maximum(errors, error / 10), nan=np.inf)
    freedom = min(min(part.size for part in parts) - 1, _MAX_RESAMPLED)
    margin, strict = (
        error * max(float(np.quantile(scores, level, method="higher")), _t(freedom, level))
        for level in (1 - _FALSE_ALARMS, 1 - _FALSE_ALARMS / comparisons)
    )
    return centre, margin, (centre > strict) - (centre < -strict)


def _resample(sample: Sample, generator: np.random.Generator, *, log: bool) -> _Resampled:
    # Sorted, so that the order of a file's rows changes nothing.
    pairs, size = np.array(sorted(sample), float).T, len(sample)
    value, variance = map(float, _jackknife(pairs, log=log))
    if size > _MAX_RESAMPLED:
        values = value + math.sqrt(variance) * generator.standard_normal(_RESAMPLES)
        return _Resampled(value, variance, values, np.full(_RESAMPLES, variance), size)
    drawn = pairs.take(generator.integers(size, size=(_RESAMPLES, size)), axis=1)
    return _Resampled(value, variance, *_jackknife(drawn, log=log), size)


def _jackknife(pairs: _Floats, *, log: bool) -> tuple[_Floats, _Floats]:
    """For samples' totals and counts: each one's mean or its logarithm, and its variance."""
    totals, counts = pairs
    total, count = totals.sum(axis=-1, keepdims=True), counts.sum(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        whole, without_one = total / count, (total - totals) / (count - counts)
        if log:
            whole, without_one = np.log(whole), np.log(without_one)
        return whole[..., 0], without_one.var(axis=-1) * (totals.shape[-1] - 1)


@cache
def _t(freedom: int, level: float) -> float:
    """Student's two-sided critical value, to about 1%. It is not worth a dependency on SciPy."""
    return float(np.quantile(np.abs(np.random.default_rng(0).standard_t(freedom, _T_DRAWS)), level))
