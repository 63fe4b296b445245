"""Asking a judge: one budget and one way to read a verdict, for every router."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any, Generic, TypeVar

from shunt.config.routers.base import JudgeBounds
from shunt.routing.decision import Decision
from shunt.routing.host import Host, JudgeOutcome, Question
from shunt.routing.router import Router
from shunt.routing.session import RouterState
from shunt.routing.turn import Turn
from shunt.wire import jsonio

V = TypeVar("V")
B = TypeVar("B", bound=JudgeBounds)

# Bounds on what a classifier is shown of one message, and of all of them.
MESSAGE_CHARS = 16_000
EXCERPT_CHARS = 200_000

_FAILURES: dict[JudgeOutcome | None, str] = {
    None: "A {model} would be asked",
    "timeout": "The {model} did not answer in time",
    "upstream_error": "The {model}'s upstream failed",
    "too_large": "The {model}'s answer was too large",
    "unparseable": "The {model} gave no valid {answer}",
    "budget_exhausted": "The session has used up max_judge_calls",
}
# Read at import, since file descriptors may have run out by the time of a turn.
_PROMPTS = {
    file.name: file.read_text(encoding="utf-8").strip()
    for file in files(__package__).joinpath("prompts").iterdir()
    if file.name.endswith(".txt")
}
_FENCED = re.compile(r"```[A-Za-z]*(.*)```", re.DOTALL)


@dataclass(frozen=True)
class JudgeResult(Generic[V]):
    # None where the host asks no judges.
    outcome: JudgeOutcome | None
    verdict: V | None = None

    @property
    def failure(self) -> str:
        return self.failure_of("judge", "verdict")

    def failure_of(self, model: str, answer: str) -> str:
        """Why there is no verdict, in these words for who was asked and for what."""
        return _FAILURES[self.outcome].format(model=model, answer=answer)

    def noted_on(self, decision: Decision) -> Decision:
        """The decision, saying how this call to the judge went."""
        return replace(decision, would_judge=self.outcome is None, judge_outcome=self.outcome)


def prompt(name: str) -> str:
    return _PROMPTS[f"{name}.txt"]


def framed(conversation: str, question: str) -> str:
    """The question comes last, where nothing in the conversation can follow it."""
    return prompt("frame").format(conversation=conversation, question=question)


def budget_spent(router: Router[B, Any], turn: Turn) -> bool:
    return router.recall(turn).judge_calls >= router.config.max_judge_calls


async def ask(
    router: Router[B, Any],
    turn: Turn,
    host: Host,
    question: Callable[[], Question],
    read: Callable[[str], V | None],
) -> JudgeResult[V]:
    if budget_spent(router, turn):
        return JudgeResult("budget_exhausted")
    if not host.live:
        return JudgeResult(None)
    # Charged before the first wait, so that overlapping turns cannot overspend.
    router.charge(turn, _count_call)
    answer = await host.ask(question(), router.config)
    if answer.outcome != "ok":
        return JudgeResult(answer.outcome)
    verdict = read(answer.text)
    return JudgeResult("unparseable") if verdict is None else JudgeResult("ok", verdict)


def _count_call(state: RouterState[Any]) -> None:
    state.judge_calls += 1


def read_json(text: str, shape: Any = Any) -> Any:
    """The verdict in a judge's text, bare or in a code fence; None if it is not a `shape`."""
    verdict = jsonio.decode_or(text.encode(), shape, None)
    if verdict is None and (fenced := _FENCED.search(text)):
        return jsonio.decode_or(fenced[1].encode(), shape, None)
    return verdict


def schema_of(**properties: jsonio.Json) -> jsonio.Json:
    return {"type": "object", "properties": properties, "required": list(properties)}
