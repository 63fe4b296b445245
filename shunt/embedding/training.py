"""`shunt train`, for either router: from tables of outcomes to a trained file and its quality."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol

import msgspec
import numpy as np

from shunt.config.trained import Trained
from shunt.embedding.outcomes import OutcomesError, OutcomeTable, read_outcomes
from shunt.embedding.quality import Matrix, QualityReport, compared_columns, measure

# Wraps the vectors in a progress display, given their total.
Progress = Callable[[Iterable[list[float]], int], Iterable[list[float]]]


class Trainer(Protocol[Trained]):
    def vectors(self, prompts: Sequence[str]) -> Iterable[list[float]]:
        """Each prompt's, in order, as soon as it is known."""

    def fit(self, outcomes: OutcomeTable, vectors: Matrix) -> Trained: ...

    def expected_scores(self, trained: Trained, vectors: Matrix) -> Matrix:
        """A row for each vector, of the scores that the router would use."""


@dataclass(frozen=True)
class TrainingResult(Generic[Trained]):
    trained: Trained
    rows: int
    quality: QualityReport | None


def train_file(
    table: Path, out: Path, test_table: Path | None, trainer: Trainer[Trained], progress: Progress
) -> TrainingResult[Trained]:
    # Embedding can take minutes, so the inputs are validated first.
    outcomes = read_outcomes(table)
    test = read_outcomes(test_table, outcomes.columns) if test_table else None
    if test:
        compared_columns(outcomes.mean_scores, test)
    _check_destination(out, filter(None, (table, test_table)))

    def vectors(of: OutcomeTable) -> Matrix:
        rows = progress(trainer.vectors(of.prompts), len(of.prompts))
        return np.array([np.array(row) for row in rows])

    trained, quality = trainer.fit(outcomes, vectors(outcomes)), None
    _write(trained, out)
    if test:
        expected = trainer.expected_scores(trained, vectors(test))
        quality = measure(outcomes.mean_scores, test, expected)
    return TrainingResult(trained, len(outcomes.prompts), quality)


def _check_destination(out: Path, tables: Iterable[Path]) -> None:
    if not os.access(out.parent, os.W_OK) or (out.exists() and not out.is_file()):
        raise OutcomesError(f"cannot write {out}. Give --out a file in a folder you can write to.")
    if out.exists() and any(map(out.samefile, tables)):
        raise OutcomesError(f"{out} is one of the input tables. Give --out another name.")


def _write(trained: Trained, out: Path) -> None:
    # Renamed into place, so that a daemon that reloads never reads half a file.
    draft = out.with_name(f".{out.name}.{os.getpid()}")
    try:
        draft.write_bytes(msgspec.json.encode(trained) + b"\n")
        draft.replace(out)
    except OSError as error:
        raise OutcomesError(f"cannot write {out}: {error.strerror}. Change --out.") from error
