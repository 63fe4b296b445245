"""What a router may ask of whoever runs it: the daemon, a preview or a replay."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from shunt.config.routers.base import JudgeBounds
from shunt.wire.jsonio import Json

JudgeOutcome = Literal[
    "ok", "timeout", "upstream_error", "too_large", "unparseable", "budget_exhausted"
]


@dataclass(frozen=True)
class Question:
    judge: str
    system: str
    text: str
    max_tokens: int
    schema: Json | None = None
    temperature: float | None = None


@dataclass(frozen=True)
class Answer:
    outcome: JudgeOutcome
    # A judge's reply, or how an encoder's upstream failed.
    text: str = ""
    # From an encoder, at unit length.
    vector: Sequence[float] = ()


@dataclass(frozen=True)
class Held:
    """A reply that was kept from the client.

    `error` is a non-2xx answer, and `overflow` one that says the prompt is too long.
    """

    outcome: Literal["ok", "error", "overflow", "broken"]
    message: Json = field(default_factory=dict)
    # How it broke, as the rest of a sentence that starts "The held turn".
    cause: str = ""


class Embeds(Protocol):
    async def embed(self, embedder: str, texts: Sequence[str]) -> list[list[float]] | None:
        """A unit vector for each text; None if the embedder fails."""


class Host(Embeds, Protocol):
    @property
    def live(self) -> bool:
        """Whether `ask`, `encode` and `hold` may be called. If not, a router gives its fallback."""

    async def ask(self, question: Question, bounds: JudgeBounds) -> Answer: ...

    async def encode(self, encoder: str, text: str, timeout_ms: int) -> Answer:
        """Ask this model's upstream for the text's vector."""

    async def hold(self, target: str, bounds: JudgeBounds) -> Held:
        """Send the client's request to `target`, and keep the reply from the client."""
