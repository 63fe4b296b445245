"""The results file: JSON Lines that are only ever appended to, so that an eval can resume."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from shunt.failure import Failure
from shunt.reports.evals import Amount, EvalData, Run

FORMAT = 1
_SUFFIX = ".results.jsonl"
_MAX_BYTES = 100_000_000


class Plan(Struct, frozen=True, tag="plan"):
    """What the eval file asked for when it was last run."""

    format: int
    arms: list[str]
    baseline: str
    # By task id.
    prompts: dict[str, str]
    # A hash of the settings of each task and arm. A run that has another no longer counts.
    fingerprints: list[str]

    def __post_init__(self) -> None:
        if self.baseline not in self.arms:
            raise ValueError("the baseline is not an arm")


class Charge(Struct, frozen=True, tag="charge"):
    """A turn's cost. It is written at once, so that `--max-usd` holds even after a crash."""

    usd: Amount


class Results(Struct):
    plan: Plan | None = None
    # Every attempt, in order.
    runs: list[Run] = []
    damaged_lines: list[int] = []
    spent_usd: float = 0

    def under(self, plan: Plan) -> EvalData:
        """The latest attempt at each of the plan's runs."""
        current = set(plan.fingerprints)
        ended = (run for run in self.runs if run.status != "stopped")
        latest = {(run.fingerprint, run.repeat): run for run in ended}
        runs = [run for run in latest.values() if run.fingerprint in current]
        return EvalData(plan.arms, plan.baseline, runs, plan.prompts, self.spent_usd)


class ResultsFile:
    def __init__(self, file: BinaryIO, results: Results) -> None:
        self._file = file
        self.results = results

    def begin(self, plan: Plan) -> None:
        if plan != self.results.plan:
            self.results.plan = plan
            self._append(plan)

    def add(self, run: Run) -> None:
        self.results.runs.append(run)
        self._append(run)

    def charge(self, usd: float) -> None:
        self.results.spent_usd += usd
        self._append(Charge(usd))

    def _append(self, line: Plan | Run | Charge) -> None:
        # A line that was cut off must not spoil this one too.
        end = self._file.seek(0, os.SEEK_END)
        gap = b"\n" if end and os.pread(self._file.fileno(), 1, end - 1) != b"\n" else b""
        self._file.write(gap + msgspec.json.encode(line) + b"\n")
        self._file.flush()


def results_path(eval_file: Path) -> Path:
    return eval_file.parent / (eval_file.stem + _SUFFIX)


@contextmanager
def open_results(path: Path) -> Iterator[ResultsFile]:
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"another `shunt eval run` is writing {path}; wait for it") from None
        try:
            yield ResultsFile(file, read_results(path))
        finally:
            if not file.seek(0, os.SEEK_END):
                path.unlink(missing_ok=True)


def read_results(path: Path) -> Results:
    if path.stat().st_size > _MAX_BYTES:
        raise Failure(f"{path} is over the limit of {_MAX_BYTES // 10**6} MB; is it the right one?")
    results = Results()
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    for number, line in enumerate(lines, 1):
        try:
            fields = msgspec.json.decode(line, type=dict) if line.strip() else None
            if fields and fields.get("format", FORMAT) != FORMAT:
                raise Failure(f"a newer shunt wrote {path}; upgrade shunt")
            match fields and msgspec.convert(fields, Plan | Run | Charge):
                case Plan() as plan:
                    results.plan = plan
                case Run() as run:
                    results.runs.append(run)
                case Charge(usd):
                    results.spent_usd += usd
        except (msgspec.DecodeError, RecursionError):
            results.damaged_lines.append(number)
    return results
