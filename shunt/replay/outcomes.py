"""Which runs solved their task, from the user's table, and how many of each kind escalated."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from shunt.csv_table import CsvError, is_solved, read_records
from shunt.failure import Failure
from shunt.replay.sources import TranscriptFiles, identity_of
from shunt.wire.jsonio import Json


@dataclass
class RunCount:
    runs: int = 0
    escalated: int = 0

    @property
    def share(self) -> float | None:
        return self.escalated / self.runs if self.runs else None

    @property
    def variance(self) -> float:
        """Of the share. One run of each kind is added, so that 0% and 100% are not certain."""
        share = (self.escalated + 1) / (self.runs + 2)
        return share * (1 - share) / (self.runs + 2)


@dataclass
class OutcomeTally:
    solved: RunCount = field(default_factory=RunCount)
    failed: RunCount = field(default_factory=RunCount)

    def count(self, *, solved: bool, escalated: bool) -> None:
        group = self.solved if solved else self.failed
        group.runs += 1
        group.escalated += escalated

    @property
    def gap(self) -> float:
        """The share of failed runs that escalated, less that of solved runs. Chance gives 0."""
        return (self.failed.share or 0) - (self.solved.share or 0)

    @property
    def margin(self) -> float:
        """Half of the gap's 95% confidence interval, by the method of Agresti and Caffo."""
        return 1.96 * math.sqrt(self.failed.variance + self.solved.variance)

    def as_json(self) -> Json:
        return asdict(self)


class ListedRun(NamedTuple):
    path: Path
    solved: bool
    line: int


class RunOutcomes:
    """A `file,solved` table, and which of its files have been replayed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # How many of the replayed files the table does not list.
        self.unlisted = 0
        self._runs: dict[Path, ListedRun] = {}
        self._replayed: set[Path] = set()
        try:
            for run in _read_runs(path):
                first = self._runs.setdefault(identity_of(run.path), run)
                if first.solved != run.solved:
                    raise CsvError(
                        f"line {run.line}: line {first.line} gives {run.path.name} the opposite "
                        "outcome. Delete one of the two rows."
                    )
            if not self._runs:
                raise CsvError("there are no rows under the header. Add one row per run.")
        except CsvError as error:
            raise Failure(f"{path}: {error}") from None

    @property
    def files(self) -> list[Path]:
        return [run.path for run in self._runs.values()]

    @property
    def not_replayed(self) -> list[ListedRun]:
        return [run for key, run in self._runs.items() if key not in self._replayed]

    def require_overlap(self, sources: Sequence[TranscriptFiles]) -> None:
        if any(identity_of(source.path) in self._runs for source in sources):
            return
        first = next(iter(self._runs.values()))
        problem = "is among those to replay" if sources else "exists"
        raise Failure(
            f"{self.path}: none of the files that it lists {problem}\n"
            f"Its paths are relative to its own folder, so line {first.line} means {first.path}"
        )

    def record(self, replayed: Path) -> bool | None:
        """Note that the file was replayed. Returns whether it was solved, or None if unlisted."""
        if not (run := self._runs.get(key := identity_of(replayed))):
            self.unlisted += 1
            return None
        self._replayed.add(key)
        return run.solved

    def require_a_run(self) -> None:
        if not self._replayed:
            raise Failure(f"{self.path}: none of the files that it lists holds a conversation")

    def as_json(self) -> Json:
        return {
            "files_without_outcome": self.unlisted,
            "outcomes_not_replayed": len(self.not_replayed),
        }


def _read_runs(path: Path) -> Iterator[ListedRun]:
    for line, row in read_records(path, ("file", "solved")):
        file = _path(line, row["file"])
        yield ListedRun(path.parent / file, is_solved(line, row["solved"]), line)


def _path(line: int, cell: str) -> str:
    if not cell or "\0" in cell:
        raise CsvError(f"line {line}: `file` holds no path. Fill it in, or delete the row.")
    return cell.replace("\\", "/")
