"""The router that goes by a language model's hidden state for what the user asked."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from shunt.catalog.prices import Price
from shunt.config.problems import Problem, error
from shunt.config.routers.base import JUDGE_TIMEOUT_MS
from shunt.config.routers.scoring import ScoringSection, costs_of, read_trained
from shunt.config.section import Name, Positive, Text
from shunt.config.trained import Checkpoint
from shunt.labels import Source


class Prefill(ScoringSection):
    """Picks by a language model's hidden state for the human's message."""

    type: Literal["prefill_router"]
    targets: Annotated[list[Name], Field(min_length=2)]
    """A model id for each column of the training table, in the same order."""
    checkpoint: Text
    """A file that `shunt train --encoder` wrote."""
    encoder: Name
    """A model id whose upstream answers /v1/embeddings, with its own key or none."""
    default_target: Name | None = None
    """Serves when a turn has no text or the encoder fails; by default the last target."""
    judge_timeout_ms: Positive = JUDGE_TIMEOUT_MS
    """The longest that one call to the encoder may take."""

    _trained: Checkpoint | None = None
    _cheapest: str | None = None

    @property
    def trained(self) -> Checkpoint | None:
        return self._trained

    def with_files(self, folder: Path) -> tuple[Self, list[Problem]]:
        loaded = self.model_copy()
        try:
            trained = read_trained(folder, self.checkpoint, Checkpoint)
        except ValueError as failure:
            fix = f"write it with `shunt train --encoder {self.encoder}`"
            return loaded, [error("checkpoint", f"{failure}; {fix}")]
        problems = list(self._mismatches(trained))
        loaded._trained = None if problems else trained
        return loaded, problems

    def target_keys(self) -> dict[str, str]:
        keys = {f"targets[{index}]": target for index, target in enumerate(self.targets)}
        return keys | ({"default_target": self.default_target} if self.default_target else {})

    def judge_keys(self) -> dict[str, str]:
        return {"encoder": self.encoder}

    def default(self) -> tuple[str, str]:
        return self.default_target or self.targets[-1], Source.PREFILL_FAIL_OPEN

    def note_prices(self, price_of: Callable[[str], Price | None]) -> None:
        if self._trained:
            means = dict(zip(self.targets, self._trained.mean_scores, strict=True))
            costs = costs_of({target: price_of(target) for target in self.targets}, means)
            self._cheapest = min(costs, key=costs.__getitem__)

    @property
    def cheap_target(self) -> str | None:
        """Not the default, which is often the costliest and would defeat a cap."""
        return self._cheapest or self.targets[0]

    def problems(self) -> Iterator[Problem]:
        for index, target in enumerate(self.targets):
            if target in self.targets[:index]:
                yield error(f"targets[{index}]", f'"{target}" is listed twice; name another model')

    def _mismatches(self, trained: Checkpoint) -> Iterator[Problem]:
        """Where this table and its checkpoint disagree."""
        if trained.encoder != self.encoder:
            yield error(
                "encoder",
                f'the checkpoint was trained with "{trained.encoder}"; name that here, or run '
                f"`shunt train --encoder {self.encoder}`",
            )
        columns = trained.columns
        fix = f"list a model id for each of the checkpoint's columns: {', '.join(columns)}"
        if len(self.targets) != len(columns):
            yield error("targets", f"has {len(self.targets)} ids; {fix}")
        elif any(t in columns and t != c for t, c in zip(self.targets, columns, strict=True)):
            yield error("targets", f"is in another order than in training; {fix}")
