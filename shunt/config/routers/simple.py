"""The routers that read nothing of the conversation."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from shunt.config.problems import Problem, error
from shunt.config.routers.base import RouterSection
from shunt.config.section import Amount, Name
from shunt.labels import Source


class Random(RouterSection):
    """Draws a target by chance, for experiments."""

    type: Literal["random"]
    targets: Annotated[list[Name], Field(min_length=1)]
    """The model ids to draw from."""
    weights: list[Amount] | None = None
    """One for each target; by default they are equal."""
    seed: int = 0
    """The same seed gives the same draws."""
    affinity: Literal["session", "request"] = "session"
    """Draw once for a session, or for each turn."""

    def target_keys(self) -> dict[str, str]:
        return {f"targets[{index}]": target for index, target in enumerate(self.targets)}

    def default(self) -> tuple[str, str]:
        weighted = zip(self.targets, self.weights or (), strict=False)
        first = next((target for target, weight in weighted if weight), self.targets[0])
        return first, Source.RANDOM

    def problems(self) -> Iterator[Problem]:
        if self.weights is None:
            return
        if len(self.weights) != len(self.targets):
            yield error("weights", f"needs {len(self.targets)} numbers, one for each target")
        elif not 0 < sum(self.weights) < float("inf"):
            yield error("weights", "must add up to a finite number above 0")


class Noop(RouterSection):
    """Calls no model, and answers with an empty message."""

    type: Literal["noop"]

    def default(self) -> tuple[None, str]:
        return None, Source.NOOP


class PassthroughOverlay(RouterSection):
    """Sends subagents to a fixed model."""

    is_overlay: ClassVar[bool] = True

    type: Literal["passthrough"]
    target: Name
    """The model for subagents."""
    by_type: dict[str, Name] = Field(default_factory=dict)
    """A model for each type of agent, in place of target."""

    def target_keys(self) -> dict[str, str]:
        return {"target": self.target} | {f"by_type.{k}": v for k, v in self.by_type.items()}

    def default(self) -> tuple[str, str]:
        return self.target, Source.SUBAGENT
