"""Comparing the two arms of a live experiment, from the ledger.

A session counts for the arm that it was assigned to, however its turns were served. People force a
model when the cheap one fails, so leaving those sessions out would flatter the cheap arm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from shunt.labels import Deviation
from shunt.reports import intervals
from shunt.reports.intervals import Estimate
from shunt.store import schema
from shunt.store.ledger import Ledger

# The fields of `SessionTotals` that are compared for each task: as ratios, and as rates.
AMOUNTS = ("cost_usd", "turns", "seconds")
RATES = ("corrected", "interrupted", "check_failing")
# The fields that count turns which were not served as assigned.
DEVIATIONS = (*(deviation.value for deviation in Deviation), "refused")
# With more of either arm's sessions disturbed than this, there is no verdict.
MAX_DISTURBED_SHARE = 0.1
DETECTABLE_DIFFERENCE = 0.2

# Cost has half of the 5% chance of a false finding. The other figures share only a quarter, since
# resampling is less exact so far out in the tails.
_COST_COMPARISONS = 2
_OTHER_COMPARISONS = 4 * (len(AMOUNTS) + len(RATES) - 1)

_DEVIATED = ", ".join(
    f"count(*) FILTER (WHERE deviation = '{name}' AND {schema.SERVED_TURN}) AS {name}"
    for name in Deviation
)
_SUMS = ", ".join(f"sum({name}) AS {name}" for name in (*AMOUNTS, "unpriced_calls", *DEVIATIONS))
_SESSIONS = f"""
WITH parts AS (
    SELECT session, task, min(time) AS began, max(time) AS ended,
        min(control) AS low_control, max(control) AS high_control,
        min(arm) AS low_arm, max(arm) AS high_arm,
        coalesce(sum(cost_usd), 0) AS cost_usd,
        count(*) FILTER (WHERE {schema.SERVED_TURN} AND housekeeping = 0) AS turns,
        coalesce(sum(total_ms), 0) / 1000.0 AS seconds,
        sum({schema.measure_of("calls", "unknown_costs")}) AS unpriced_calls,
        {_DEVIATED}, 0 AS refused,
        max(corrects_previous) AS corrects, max(interrupts_previous) AS interrupts,
        CAST(max(time) FILTER (WHERE check_failing = 1)
            >= coalesce(max(time) FILTER (WHERE check_failing = 0), 0) AS INTEGER) AS failing
    FROM calls WHERE experiment = :name GROUP BY session, task
    UNION ALL
    SELECT session, task, min(time), max(time), min(control), max(control), min(arm), max(arm),
        0, 0, 0, 0, {"0, " * len(Deviation)} count(*), NULL, NULL, NULL
    FROM refusals WHERE experiment = :name GROUP BY session, task
), tasks AS (
    SELECT session, min(began) AS began, max(ended) AS ended,
        min(low_control) AS low_control, max(high_control) AS high_control,
        min(low_arm) AS low_arm, max(high_arm) AS high_arm, {_SUMS},
        task IS NOT NULL AND sum(turns) > 0 AS is_task, max(failing) AS failing,
        lead(max(corrects)) OVER in_order AS corrected,
        lead(max(interrupts)) OVER in_order AS interrupted
    FROM parts GROUP BY session, task
    WINDOW in_order AS (PARTITION BY session ORDER BY task NULLS FIRST)
)
SELECT began < :since AS is_cut, min(low_control) != max(high_control), max(high_control),
    min(low_arm), max(high_arm), max(ended), count(*) FILTER (WHERE is_task), {_SUMS},
    count(*) FILTER (WHERE is_task AND corrected = 1),
    count(*) FILTER (WHERE is_task AND interrupted = 1),
    count(*) FILTER (WHERE is_task AND failing = 1)
FROM tasks WHERE ended >= :since GROUP BY session, is_cut ORDER BY session NULLS FIRST, is_cut
"""


class SessionTotals(NamedTuple):
    in_both_arms: bool
    control: bool
    # Two of the ids that it had as its arm. They differ only if the config changed.
    first_arm: str
    second_arm: str
    last_time: float
    tasks: float
    cost_usd: float
    turns: float
    seconds: float
    unpriced_calls: float
    forced: float
    capped: float
    fallback: float
    other_model: float
    refused: float
    corrected: float
    interrupted: float
    check_failing: float

    @property
    def deviated(self) -> bool:
        return any(getattr(self, name) for name in DEVIATIONS)


class Verdict(StrEnum):
    CHEAPER = "cheaper"
    DEARER = "dearer"
    NO_DIFFERENCE = "no_difference_shown"
    # The rest say why there is none.
    TOO_FEW = "too_few_sessions"
    ARM_CHANGED = "arm_changed"
    DISTURBED = "too_many_disturbed"
    DISAGREE = "analyses_disagree"

    @property
    def is_measured(self) -> bool:
        return self in (Verdict.CHEAPER, Verdict.DEARER, Verdict.NO_DIFFERENCE)


@dataclass(frozen=True)
class Arm:
    control: bool
    # Unlike `sessions`, this includes those that a cap refused before any call.
    assigned: Sequence[SessionTotals]

    @cached_property
    def ids(self) -> list[str]:
        """The latest first. There are several if the config changed under one name."""
        latest_first = sorted(self.assigned, key=lambda session: -session.last_time)
        return list(dict.fromkeys(i for s in latest_first for i in (s.first_arm, s.second_arm)))

    @property
    def id(self) -> str | None:
        return next(iter(self.ids), None)

    @cached_property
    def sessions(self) -> list[SessionTotals]:
        return [s for s in self.assigned if s.tasks or s.cost_usd]

    def total(self, field: str) -> float:
        return float(sum(getattr(session, field) for session in self.assigned))

    def sessions_with(self, field: str) -> int:
        return sum(bool(getattr(session, field)) for session in self.assigned)

    def sample(self, field: str) -> list[tuple[float, float]]:
        """For cost it leaves out any session with an unpriced call, whose cost is unknown."""
        known = (s for s in self.sessions if not (field == "cost_usd" and s.unpriced_calls))
        return [(getattr(session, field), session.tasks) for session in known]

    def per_task(self, field: str) -> float | None:
        sample = self.sample(field)
        tasks = sum(count for _, count in sample)
        return sum(total for total, _ in sample) / tasks if tasks else None

    def without_deviations(self) -> "Arm":
        return Arm(self.control, [session for session in self.assigned if not session.deviated])

    @property
    def disturbed_share(self) -> float:
        disturbed = sum(bool(s.deviated or s.unpriced_calls) for s in self.sessions)
        return disturbed / len(self.sessions) if self.sessions else 0

    def as_json(self) -> dict[str, Any]:
        unpriced, cost = int(self.total("unpriced_calls")), round(self.total("cost_usd"), 8)
        return {
            "arm": self.id,
            "control": self.control,
            "earlier_ids": self.ids[1:],
            "sessions": len(self.sessions),
            "tasks": int(self.total("tasks")),
            "cost_usd": None if unpriced else cost,
            "priced_cost_usd": cost,
            "unpriced_calls": unpriced,
            "unpriced_sessions": self.sessions_with("unpriced_calls"),
            "cost_per_task_usd": self.per_task("cost_usd"),
            "turns_per_task": self.per_task("turns"),
            "seconds_per_task": self.per_task("seconds"),
            **{f"{name}_rate": self.per_task(name) for name in RATES},
            "deviations": {
                name: {"turns": int(self.total(name)), "sessions": self.sessions_with(name)}
                for name in DEVIATIONS
            },
        }


@dataclass(frozen=True)
class Comparison:
    name: str
    tested: Arm
    control: Arm
    # Both of these are left out of the arms.
    sessions_in_both_arms: int
    tasks_cut: int

    @property
    def arms(self) -> tuple[Arm, Arm]:
        return self.tested, self.control

    @cached_property
    def cost_ratio(self) -> Estimate:
        return _cost_ratio(self.tested, self.control)

    @property
    def has_deviations(self) -> bool:
        return any(session.deviated for arm in self.arms for session in arm.assigned)

    @cached_property
    def cost_ratio_without_deviations(self) -> Estimate:
        if not self.has_deviations:
            return self.cost_ratio
        return _cost_ratio(self.tested.without_deviations(), self.control.without_deviations())

    def versus_control(self, field: str) -> Estimate:
        """A ratio for one of `AMOUNTS`, and a difference for one of `RATES`."""
        return self.cost_ratio if field == "cost_usd" else self._other_figures[field]

    @cached_property
    def _other_figures(self) -> dict[str, Estimate]:
        figures = {}
        for field in (*AMOUNTS[1:], *RATES):
            compare = intervals.difference_of_rates if field in RATES else intervals.ratio_of_means
            samples = self.tested.sample(field), self.control.sample(field)
            figures[field] = compare(*samples, _OTHER_COMPARISONS)
        return figures

    @cached_property
    def more_sessions_needed(self) -> int | None:
        tested, control = (arm.sample("cost_usd") for arm in self.arms)
        return intervals.more_sessions_needed(tested, control, DETECTABLE_DIFFERENCE)

    @property
    def disturbed_share(self) -> float:
        """The larger of the arms' shares, or that of the sessions that were in both."""
        mixed = self.sessions_in_both_arms
        mixed_share = mixed and mixed / (mixed + min(len(arm.sessions) for arm in self.arms))
        return max(mixed_share, *(arm.disturbed_share for arm in self.arms))

    @cached_property
    def verdict(self) -> Verdict:
        """On the cost of a task."""
        if any(len(arm.ids) > 1 for arm in self.arms):
            return Verdict.ARM_CHANGED
        if not intervals.has_enough_sessions(*(arm.sample("turns") for arm in self.arms)):
            return Verdict.TOO_FEW
        if self.disturbed_share > MAX_DISTURBED_SHARE:
            return Verdict.DISTURBED
        if not intervals.has_enough_sessions(*(arm.sample("cost_usd") for arm in self.arms)):
            return Verdict.TOO_FEW
        direction = self.cost_ratio.direction
        if direction != self.cost_ratio_without_deviations.direction:
            return Verdict.DISAGREE
        return {-1: Verdict.CHEAPER, 0: Verdict.NO_DIFFERENCE, 1: Verdict.DEARER}[direction]

    @property
    def saving(self) -> Estimate:
        """As a share of the control's cost for a task. Negative for a loss."""
        estimate, low, high, direction = self.cost_ratio
        saved, least, most = (None if x is None else 1 - x for x in (estimate, high, low))
        return Estimate(saved, least, most, -direction)

    def summary_json(self) -> dict[str, Any]:
        return {
            "experiment": self.name,
            "arm": self.tested.id,
            "control": self.control.id,
            "verdict": self.verdict,
            "saving": self.saving.as_json(),
        }

    def as_json(self) -> dict[str, Any]:
        figures = {
            "cost_ratio": self.cost_ratio,
            "turns_ratio": self.versus_control("turns"),
            "time_ratio": self.versus_control("seconds"),
            **{f"{name}_difference": self.versus_control(name) for name in RATES},
        }
        versus = {name: figure.as_json() for name, figure in figures.items()}
        versus["cost_ratio_without_deviations"] = self.cost_ratio_without_deviations.as_json()
        return {
            "experiment": self.name,
            "verdict": self.verdict,
            "arms": [
                arm.as_json() | {"versus_control": None if arm.control else versus}
                for arm in self.arms
                if arm.assigned
            ],
            "differences_shown": [name for name, figure in figures.items() if self.shows(figure)],
            "more_sessions_needed": self.more_sessions_needed,
            "sessions_in_both_arms": self.sessions_in_both_arms,
            "tasks_cut": self.tasks_cut,
        }

    def shows(self, figure: Estimate) -> bool:
        """Whether the figure counts as a finding. None does while the verdict is withheld."""
        return self.verdict.is_measured and bool(figure.direction)


def compare(ledger: Ledger, name: str, since: float = 0) -> Comparison:
    """Over the tasks that began at or after Unix time `since`."""
    sessions, cut = [], 0
    for is_cut, *fields in ledger.execute(_SESSIONS, name=name, since=since):
        session = SessionTotals(*fields)
        if is_cut:
            cut += int(session.tasks)
        else:
            sessions.append(session)
    in_one = [session for session in sessions if not session.in_both_arms]
    tested, control = (Arm(c, [s for s in in_one if s.control == c]) for c in (False, True))
    return Comparison(name, tested, control, len(sessions) - len(in_one), cut)


def _cost_ratio(tested: Arm, control: Arm) -> Estimate:
    samples = tested.sample("cost_usd"), control.sample("cost_usd")
    return intervals.ratio_of_means(*samples, _COST_COMPARISONS)
