"""Results as CSV: reading anyone's table of runs, and writing the one that `shunt train` reads."""

import csv
import re
from pathlib import Path

from shunt.csv_table import CsvError, is_solved, read_records, safe_cell
from shunt.failure import Failure
from shunt.reports.evals import EvalData, Run

_NO_COST = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_CURRENCY = re.compile(r"US\$|USD|[$\s'\u2019]", re.IGNORECASE)
_AMOUNT = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_MAX_USD = 1e9
# Each arm is compared with the baseline by resampling.
_MAX_ARMS = 100


def read_runs(path: Path) -> EvalData:
    """A task that a model has several rows for was run several times."""
    runs, prompts = [], {}
    try:
        for line, row in read_records(path, ("task", "model", "solved", "cost_usd")):
            if empty := next((name for name in ("task", "model") if not row[name]), None):
                raise CsvError(f"line {line}: `{empty}` is empty. Fill it in, or delete the row.")
            solved, cost = is_solved(line, row["solved"]), _cost(line, row["cost_usd"])
            runs.append(Run(row["task"], row["model"], "solved" if solved else "unsolved", cost))
            if prompt := row.get("prompt"):
                prompts[row["task"]] = prompt
        if not (arms := list(dict.fromkeys(run.arm for run in runs))):
            raise CsvError("there are no rows under the header. Add one for each run.")
        if len(arms) > _MAX_ARMS:
            raise CsvError(f"it has {len(arms):,} models, and the limit is {_MAX_ARMS}.")
    except CsvError as error:
        raise CsvError(f"{path}: {error}") from None
    return EvalData(arms, arms[0], runs, prompts)


def write_outcomes(data: EvalData, path: Path) -> list[str]:
    """A row for each task that every arm has finished. Returns those tasks."""
    scores = [data.solved_shares(arm) for arm in data.arms]
    if not (tasks := [task for task in scores[0] if all(task in each for each in scores)]):
        raise Failure(f"no task has a result for every arm, so {path} is not written")
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(map(safe_cell, ["prompt", *data.arms]))
        for task in tasks:
            prompt = safe_cell(data.prompts.get(task, task))
            table.writerow([prompt, *(f"{each[task]:.4g}" for each in scores)])
    return tasks


def _cost(line: int, cell: str) -> float | None:
    if cell.lower() in _NO_COST:
        return None
    # Of a point and a comma, the last is the decimal mark and the other groups thousands.
    amount = _CURRENCY.sub("", cell)
    if amount.rfind(",") > amount.rfind("."):
        amount = amount.replace(".", "").replace(",", ".")
    amount = amount.replace(",", "")
    if not (_AMOUNT.fullmatch(amount) and float(amount) < _MAX_USD):
        raise CsvError(
            f"line {line}: `cost_usd` is {cell[:40]!r}. "
            "Write dollars as a number, such as 0.42, or leave the cell empty if it is unknown."
        )
    return float(amount)
