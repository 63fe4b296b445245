"""How much of the gap between two models a trained router recovers on held-out prompts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunt.embedding.outcomes import OutcomesError, OutcomeTable

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class CurvePoint:
    share: float
    quality: float
    random: float
    gap_recovered: float


@dataclass(frozen=True)
class QualityReport:
    cheapest: str
    dearest: str
    # Average performance gap recovered; random routing gets 0.5.
    apgr: float
    curve: list[CurvePoint]  # at shares of 0, 0.1, ... 1


def compared_columns(training_means: list[float], test: OutcomeTable) -> tuple[int, int]:
    """The cheapest and the most expensive model, guessed from mean scores for lack of prices."""
    order = sorted(range(len(training_means)), key=training_means.__getitem__)
    cheap, costly = order[0], order[-1]
    means = test.mean_scores
    if means[costly] - means[cheap] < 1e-9:
        raise OutcomesError(
            f"{test.source}: {test.columns[costly]!r} leads in training but does not beat "
            f"{test.columns[cheap]!r} here ({means[costly]:.3f} against {means[cheap]:.3f}), so "
            "there is no quality gap to recover. Test on more rows, or leave out --test."
        )
    return cheap, costly


def measure(training_means: list[float], test: OutcomeTable, expected: Matrix) -> QualityReport:
    """Moves the test's prompts to the expensive model, in order of their expected gain."""
    cheap, costly = compared_columns(training_means, test)
    actual = np.array(test.scores)
    gains = actual[:, costly] - actual[:, cheap]
    # Prompts that tie move together, so the order of the rows cannot affect the result.
    _, ranks = np.unique(expected[:, cheap] - expected[:, costly], return_inverse=True)
    shares = np.append(0, np.bincount(ranks).cumsum()) / len(gains)
    recovered = np.append(0, np.bincount(ranks, gains).cumsum()) / gains.sum()
    floor, gap = test.mean_scores[cheap], float(gains.mean())

    def point(share: float) -> CurvePoint:
        part = float(np.interp(share, shares, recovered))
        return CurvePoint(share, floor + part * gap, floor + share * gap, part)

    return QualityReport(
        cheapest=test.columns[cheap],
        dearest=test.columns[costly],
        apgr=float(np.trapezoid(recovered, shares)),
        curve=[point(tenth / 10) for tenth in range(11)],
    )
