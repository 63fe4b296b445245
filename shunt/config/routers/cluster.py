"""The router that embeds what the user asked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from shunt.config.extra import DEFAULT_EMBEDDER, missing_extra
from shunt.config.problems import Problem, error, suggest, warning
from shunt.config.routers.scoring import ScoringSection, read_trained
from shunt.config.section import Name, Text
from shunt.config.trained import TrainedModel
from shunt.labels import Source


class Cluster(ScoringSection):
    """Picks by the meaning of the human's message. Needs the cluster extra."""

    type: Literal["cluster"]
    default_target: Name
    """Serves when a turn has no text, no example is close, or embedding fails."""
    examples: dict[Name, Annotated[list[Text], Field(min_length=1)]] = Field(default_factory=dict)
    """Prompts, by target. The target with the closest one serves."""
    min_similarity: Annotated[float, Field(ge=-1, le=1)] = 0.3
    """The lowest cosine at which an example counts as close."""
    model_file: Text | None = None
    """A file that `shunt train` wrote, in place of examples."""
    targets: dict[str, Name] = Field(default_factory=dict)
    """The model id for each column of model_file."""
    embedder: Text = DEFAULT_EMBEDDER
    """A Hugging Face id, or a folder with tokenizer.json and model.onnx."""

    _trained: TrainedModel | None = None

    @property
    def trained(self) -> TrainedModel | None:
        return self._trained

    def with_files(self, folder: Path) -> tuple[Self, list[Problem]]:
        local = folder / self.embedder
        changes = {"embedder": str(local.resolve())} if local.is_dir() else {}
        loaded = self.model_copy(update=changes)
        if not self.model_file:
            return loaded, []
        try:
            loaded._trained = read_trained(folder, self.model_file, TrainedModel)
        except ValueError as failure:
            return loaded, [error("model_file", f"{failure}; write it with `shunt train`")]
        return loaded, list(self._mismatches(loaded._trained))

    def target_keys(self) -> dict[str, str]:
        return (
            {"default_target": self.default_target}
            | {f"examples.{target}": target for target in self.examples}
            | {f"targets.{column}": target for column, target in self.targets.items()}
        )

    def default(self) -> tuple[str, str]:
        return self.default_target, Source.CLUSTER_FAIL_OPEN

    def problems(self) -> Iterator[Problem]:
        if self.examples and self.model_file:
            yield error("model_file", "excludes `examples`; keep one of them")
        elif not (self.examples or self.model_file):
            yield error("examples", "is required; add it, or a `model_file` from `shunt train`")
        elif bool(self.targets) != bool(self.model_file):
            yield error("targets", "goes with `model_file`, and maps each trained column to an id")
        if missing := missing_extra():
            yield error("type", missing)

    def _mismatches(self, trained: TrainedModel) -> Iterator[Problem]:
        """Where this table and its `model_file` disagree."""
        for column in self.targets:
            if column not in trained.columns:
                fix = suggest(column, trained.columns)
                yield error(f"targets.{column}", f"is not a column of the model file; {fix}")
        if "embedder" in self.model_fields_set and self.embedder != trained.embedder:
            yield warning(
                "embedder",
                f'the model file was trained with "{trained.embedder}"; unless this is a copy of '
                "that model, remove this key",
            )
