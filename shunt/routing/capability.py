"""The capability verdict: how likely the cheaper model is to solve the task."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from shunt.config.routers.stage import StageTier
from shunt.routing import judging, quoting
from shunt.routing.host import Host, Question
from shunt.routing.judging import B, JudgeResult
from shunt.routing.router import Router
from shunt.routing.turn import Turn

# How many steps each boundary raises the threshold.
_STEPS = {"supported": 0, "uncertain": 1, "unmatched": 1, "unsupported": 2}

_SCHEMA = judging.schema_of(
    crux={"type": "string"},
    capability_boundary={"type": "string", "enum": list(_STEPS)},
    p_solve={"type": "number", "minimum": 0, "maximum": 1},
)


class CapabilityEstimate(Struct):
    crux: str
    capability_boundary: Literal["supported", "uncertain", "unmatched", "unsupported"]
    p_solve: Annotated[float, Meta(ge=0, le=1)]


@dataclass(frozen=True)
class CapabilityVerdict(JudgeResult[CapabilityEstimate]):
    # The chance of success from which the cheaper model serves.
    threshold: float = 0

    @property
    def tier(self) -> StageTier | None:
        if not self.verdict:
            return None
        return "efficient" if self.verdict.p_solve >= self.threshold else "capable"

    @property
    def reason(self) -> str:
        # The `crux` is left out: it retells the prompt, and reasons go into the ledger.
        if not self.verdict:
            return self.failure
        return (
            f"The judge gave the cheaper model a chance of {self.verdict.p_solve:.0%} "
            f"({self.verdict.capability_boundary}), against a threshold of {self.threshold:.0%}"
        )


def framed_excerpt(turn: Turn, window: int | None, question: str) -> str:
    """What a classifier is sent: a bounded excerpt of the conversation, and the question."""
    excerpt = quoting.excerpt(turn, window, judging.MESSAGE_CHARS)
    return judging.framed(quoting.clip(excerpt, judging.EXCERPT_CHARS), question)


async def ask(
    router: Router[B, Any],
    turn: Turn,
    host: Host,
    judge: str,
    base: float,
    *,
    step: float = 0,
    prompt: str | None = None,
    window: int | None = None,
    max_tokens: int = 4096,
) -> CapabilityVerdict:
    def question() -> Question:
        text = framed_excerpt(turn, window, judging.prompt("capability_question"))
        return Question(judge, prompt or judging.prompt("capability"), text, max_tokens, _SCHEMA)

    result: JudgeResult[CapabilityEstimate] = await judging.ask(
        router, turn, host, question, lambda text: judging.read_json(text, CapabilityEstimate)
    )
    steps = _STEPS[result.verdict.capability_boundary] if result.verdict else 0
    return CapabilityVerdict(result.outcome, result.verdict, round(base + steps * step, 9))
