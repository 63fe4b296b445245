"""How honest the intervals of `eval` and `compare` are: python -m benchmarks.intervals FILE

FILE is a CSV of task,model,solved,cost_usd. Each trial draws tasks from it, and goes through the
commands' own reports. The truth is the figure over the whole file.
"""

import random
import sys
from collections.abc import Callable
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from shunt.evaluation.csv_results import read_runs
from shunt.reports.evals import EvalData, EvalReport, Run
from shunt.reports.experiments import AMOUNTS, RATES, Arm, Comparison, SessionTotals
from shunt.reports.intervals import Estimate

SIZES = (10, 30, 200)
TRIALS = 1000

# A task's run for each model.
Task = dict[str, Run]


class Shares(NamedTuple):
    """Of the trials, or of those that gave an interval."""

    cost_covered: float
    rate_covered: float
    # With two different models, and with two equal arms.
    declared: float
    falsely_declared: float


class Trial(NamedTuple):
    cost: Estimate
    rate: Estimate
    declared: bool


# Given the two arms' models. None stands for a model drawn anew for each task or session.
Simulation = Callable[[random.Random, list[Task], int, tuple[str | None, str | None]], Trial]


def read_tasks(path: Path) -> list[Task]:
    tasks: dict[str, Task] = {}
    for run in read_runs(path).runs:
        tasks.setdefault(run.task, {})[run.arm] = run
    return [task for task in tasks.values() if all(r.cost_usd is not None for r in task.values())]


def eval_trial(chance, tasks, size, models) -> Trial:
    runs = []
    for number, task in enumerate(chance.choices(tasks, k=size)):
        for arm, model in zip("ab", models, strict=True):
            drawn = task[model or chance.choice(list(task))]
            runs.append(Run(str(number), arm, drawn.status, drawn.cost_usd))
    _, solved, cost = EvalReport.of(EvalData(["a", "b"], "b", runs, {})).arms[0].versus_baseline
    return Trial(cost, solved, bool(cost.direction or solved.direction))


def compare_trial(chance, tasks, size, models, share) -> Trial:
    """A session has one to eight tasks, whose costs share a factor, as in one repository."""
    arms = Arm(False, []), Arm(True, [])
    for _ in range(size):
        control, scale = chance.random() < share, chance.lognormvariate(0, 0.7)
        model = models[control] or chance.choice(list(tasks[0]))
        runs = [task[model] for task in chance.choices(tasks, k=chance.randint(1, 8))]
        cost, solved = sum(r.cost_usd for r in runs), sum(r.status == "solved" for r in runs)
        figures = dict.fromkeys(SessionTotals._fields, 0) | {
            "tasks": len(runs),
            "cost_usd": cost * scale,
            "turns": cost,
            "seconds": cost * chance.lognormvariate(0, 1),
            "corrected": solved,
            "interrupted": sum(chance.random() < 0.05 for _ in runs),
            "check_failing": len(runs) * (chance.random() < 0.2),
        }
        arms[control].assigned.append(SessionTotals(**figures))
    result = Comparison("trial", *arms, 0, 0)
    shown = {field: result.versus_control(field) for field in (*AMOUNTS, *RATES)}
    return Trial(shown["cost_usd"], shown["corrected"], any(map(result.shows, shown.values())))


def measure(simulate: Simulation, tasks: list[Task], size: int, trials: int) -> Shares:
    chance, models = random.Random(size), list(tasks[0])
    cost = {model: fmean(task[model].cost_usd for task in tasks) for model in models}
    rate = {model: fmean(task[model].status == "solved" for task in tasks) for model in models}
    pairs = chance.choices(list(permutations(models, 2)), k=trials)
    results = [(simulate(chance, tasks, size, pair), *pair) for pair in pairs]
    return Shares(
        _coverage([(trial.cost, cost[a] / cost[b]) for trial, a, b in results]),
        _coverage([(trial.rate, rate[a] - rate[b]) for trial, a, b in results]),
        fmean(trial.declared for trial, _, _ in results),
        fmean(simulate(chance, tasks, size, (None, None)).declared for _ in range(trials)),
    )


def _coverage(figures: list[tuple[Estimate, float]]) -> float:
    return fmean(it.low <= truth <= it.high for it, truth in figures if it.low is not None)


SIMULATIONS: dict[str, Simulation] = {
    "eval": eval_trial,
    "compare, share 0.5": lambda *trial: compare_trial(*trial, share=0.5),
    "compare, share 0.2": lambda *trial: compare_trial(*trial, share=0.2),
}


def main() -> None:
    tasks = read_tasks(Path(sys.argv[1]))
    print("| Command | Size | Cost covered | Rate covered | Declared | Declared for equal arms |")
    for name, simulate in SIMULATIONS.items():
        for size in SIZES:
            shares = " | ".join(f"{share:.1%}" for share in measure(simulate, tasks, size, TRIALS))
            print(f"| {name} | {size} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
