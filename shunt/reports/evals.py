"""An eval's figures for each arm, and their paired differences from the baseline's."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from shunt.reports.intervals import MIN_TASKS, Estimate, paired_difference, paired_ratio
from shunt.wire.jsonio import Json

# An `error` says nothing about the arm, and a `stopped` run was cut short. Both are made again.
Status = Literal["solved", "unsolved", "error", "stopped"]
Amount = Annotated[float, Meta(ge=0, le=1e12)]


class Run(Struct, frozen=True, tag="run"):
    """One attempt at a task under one arm. It is also a line of the results file."""

    task: str
    arm: str
    status: Status
    # None if it is unknown.
    cost_usd: Amount | None
    turns: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    seconds: Amount | None = None
    repeat: int = 0
    reason: str = ""
    fingerprint: str = ""

    @property
    def is_finished(self) -> bool:
        return self.status in ("solved", "unsolved")


class EvalData(NamedTuple):
    arms: list[str]
    baseline: str
    runs: list[Run]
    # By task id.
    prompts: dict[str, str]
    # The cost of all attempts, even those that no longer count. None for results from a CSV.
    spent_usd: float | None = None

    def finished(self, arm: str) -> list[Run]:
        return [run for run in self.runs if run.arm == arm and run.is_finished]

    def solved_shares(self, arm: str) -> dict[str, float]:
        return _means_by_task((run.task, run.status == "solved") for run in self.finished(arm))

    def mean_costs(self, arm: str) -> dict[str, float]:
        return _means_by_task((run.task, run.cost_usd) for run in self.finished(arm))


class Difference(NamedTuple):
    """Over the tasks that both arms have finished. Repeats of a task count as one."""

    tasks: int
    solved: Estimate
    cost: Estimate

    @property
    def is_borderline(self) -> bool:
        """Whether an interval leaves out "the same" although no difference is declared."""
        return self.tasks >= MIN_TASKS and any(
            not (figure.direction or figure.low is None or figure.low <= same <= (figure.high or 0))
            for figure, same in ((self.solved, 0), (self.cost, 1))
        )

    def as_json(self) -> Json:
        return {
            "tasks": self.tasks,
            "solved_difference": self.solved.as_json(),
            "cost_ratio": self.cost.as_json(),
            "solves": ("fewer", None, "more")[self.solved.direction + 1],
            "costs": ("less", None, "more")[self.cost.direction + 1],
        }


@dataclass(frozen=True)
class ArmReport:
    arm: str
    runs: list[Run]
    # The runs whose latest attempt ended in an error.
    errors: list[Run]
    versus_baseline: Difference | None

    @property
    def solved(self) -> int:
        return sum(run.status == "solved" for run in self.runs)

    @property
    def missing_costs(self) -> list[str]:
        """The tasks of the runs whose cost is unknown."""
        return [run.task for run in self.runs if run.cost_usd is None]

    @property
    def cost_usd(self) -> float | None:
        """Of the runs whose cost is known. None if there are only others."""
        known = [run.cost_usd for run in self.runs if run.cost_usd is not None]
        return round(sum(known), 8) if known or not self.runs else None

    @property
    def cost_per_solved_usd(self) -> float | None:
        solved = sum(run.status == "solved" and run.cost_usd is not None for run in self.runs)
        return round((self.cost_usd or 0) / solved, 8) if solved else None

    @property
    def mean_turns(self) -> float | None:
        return _mean(run.turns for run in self.runs)

    @property
    def mean_seconds(self) -> float | None:
        return _mean(run.seconds for run in self.runs)

    def as_json(self) -> Json:
        return {
            "arm": self.arm,
            "runs": len(self.runs),
            "solved": self.solved,
            "errors": len(self.errors),
            "cost_usd": self.cost_usd,
            "cost_per_solved_usd": self.cost_per_solved_usd,
            "missing_costs": self.missing_costs,
            "mean_turns": self.mean_turns,
            "mean_seconds": self.mean_seconds,
            "versus_baseline": self.versus_baseline and self.versus_baseline.as_json(),
        }


@dataclass(frozen=True)
class EvalReport:
    baseline: str
    arms: list[ArmReport]
    tasks: int
    spent_usd: float | None

    @classmethod
    def of(cls, data: EvalData) -> "EvalReport":
        arms = [
            ArmReport(
                arm,
                data.finished(arm),
                [run for run in data.runs if run.arm == arm and run.status == "error"],
                None if arm == data.baseline else _difference(data, arm),
            )
            for arm in data.arms
        ]
        tasks = len({run.task for arm in arms for run in arm.runs})
        return cls(data.baseline, arms, tasks, data.spent_usd)

    @property
    def verdict(self) -> list[str]:
        """A sentence for each arm but the baseline."""
        compared = [(arm.arm, arm.versus_baseline) for arm in self.arms if arm.versus_baseline]
        if not compared:
            return ["No verdict: there is only one arm."]
        if (most := max(difference.tasks for _, difference in compared)) < MIN_TASKS:
            return [f"No verdict: {_too_few(most)}"]
        return [_sentence(arm, self.baseline, difference) for arm, difference in compared]

    def as_json(self) -> Json:
        return {
            "baseline": self.baseline,
            "tasks": self.tasks,
            "arms": [arm.as_json() for arm in self.arms],
            "spent_usd": self.spent_usd and round(self.spent_usd, 8),
            "verdict": " ".join(self.verdict),
        }


def _difference(data: EvalData, arm: str) -> Difference:
    shares, costs = (
        _pairs(figures(arm), figures(data.baseline))
        for figures in (data.solved_shares, data.mean_costs)
    )
    comparisons = 2 * (len(data.arms) - 1)
    solved = paired_difference(shares, comparisons)
    return Difference(len(shares), solved, paired_ratio(costs, comparisons))


def _sentence(arm: str, baseline: str, difference: Difference) -> str:
    tasks, solved, cost = difference
    if tasks < MIN_TASKS:
        return f"No verdict on {arm}: {_too_few(tasks)}"
    costs = f"costs {cost.estimate or 0:.2f} times as much"
    solves = f"solves {'more' if solved.direction > 0 else 'fewer'} tasks"
    if cost.direction and solved.direction:
        return f"{arm} {costs} as {baseline}, and {solves}."
    if solved.direction:
        return f"{arm} {solves} than {baseline}. The data cannot tell which costs more."
    if cost.direction:
        worst = (solved.low or 0) * 100
        risk = f"; it could be up to {-worst:.0f} points worse" if worst <= -0.5 else ""
        return f"{arm} {costs} as {baseline}. The data cannot tell which solves more{risk}."
    return f"The data cannot tell {arm} from {baseline}, in cost or in tasks solved."


def _too_few(tasks: int) -> str:
    return f"the data cannot tell with fewer than {MIN_TASKS} paired tasks, and it has {tasks}."


def _pairs(one: dict[str, float], other: dict[str, float]) -> list[tuple[float, float]]:
    return [(value, other[task]) for task, value in one.items() if task in other]


def _means_by_task(values: Iterable[tuple[str, float | None]]) -> dict[str, float]:
    grouped = defaultdict(list)
    for task, value in values:
        if value is not None:
            grouped[task].append(value)
    return {task: fmean(own) for task, own in grouped.items()}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 3) if known else None
