"""The advisor: a second model reviews a closing turn before the client sees it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from shunt.config.routers.held import Advisor
from shunt.labels import Source
from shunt.routing import judging, quoting
from shunt.routing.decision import Decision
from shunt.routing.host import Host, Question
from shunt.routing.router import Router
from shunt.routing.session import RouterState
from shunt.routing.turn import Turn
from shunt.wire import jsonio
from shunt.wire.jsonio import Json
from shunt.wire.message import THINKING, text_of
from shunt.wire.request import blocks_of, text_block

_MAX_FAILED_REVIEWS = 3
_VERDICT = re.compile(
    r"(?:[\W_]|(?<=<)\w++(?=>))*+(?:verdict[\W_]++)?(approve|redo)(?![^\W_])[*_`:.\s-]*+(.*)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Reviews:
    """The review budget. It is charged before the turn is served, unlike other routers' pins."""

    used: int = 0
    failed: int = 0
    checkpointed: bool = False


class Review(NamedTuple):
    redo: bool
    plan: str


def read_verdict(text: str) -> Review | None:
    found = _VERDICT.match(text)
    return Review(found[1].lower() == "redo", found[2].strip()) if found else None


class AdvisorRouter(Router[Advisor, Reviews]):
    async def decide(self, turn: Turn, host: Host) -> Decision:
        executor = partial(Decision, self.config.executor_target)
        passed = executor(Source.ADVISOR_PASS, "The turn needs no review")
        exhausted = executor(Source.ADVISOR_EXHAUSTED, "No reviews are left")
        if self._exhausted(turn):
            return exhausted
        if turn.passive:
            return passed
        if not host.live:
            return replace(passed, reason="The turn would be held for review", would_judge=True)

        held = await host.hold(self.config.executor_target, self.config)
        if held.outcome == "broken":
            reason = f"The held turn {held.cause}"
            return executor(Source.GATED_ERROR, reason, failure=reason)
        if held.outcome != "ok":
            return executor(Source.GATED_ERROR, "The executor's upstream refused", release=True)
        closing = self._closes(turn, held.message)
        # A paused turn waits on a provider-side tool, and only the provider can continue it.
        paused = held.message.get("stop_reason") == "pause_turn"
        if paused or not (closing or self._checkpoint_due(turn)):
            return replace(passed, release=True)
        if self._exhausted(turn):
            return replace(exhausted, release=True)
        return await self._review(turn, host, held.message, closing)

    async def _review(self, turn: Turn, host: Host, held: Json, closing: bool) -> Decision:
        checkpoint = self._checkpoint_due(turn)
        self._count(turn, used=1, checkpointed=True if checkpoint else None)
        verdict = None
        try:
            result = await judging.ask(
                self, turn, host, lambda: self._question(turn, held, closing), read_verdict
            )
            verdict = result.verdict
        finally:
            # A review with no verdict is refunded, also when the client has left.
            if not verdict:
                self._count(turn, used=-1, checkpointed=False if checkpoint else None)
        executor = partial(Decision, self.config.executor_target)
        if not verdict:
            self._count(turn, failed=1)
            decision = executor(Source.ADVISOR_FAIL_OPEN, result.failure, release=True)
            if not self.config.fail_open:
                failure = f'the review by "{self.config.advisor_target}" failed: {result.failure}'
                decision = executor(Source.GATED_ERROR, result.failure, failure=failure)
        elif verdict.redo:
            redo = self._redo_exchange(held, verdict.plan)
            decision = executor(Source.ADVISOR_REDO, "The advisor sent it back", appended=redo)
        else:
            decision = executor(Source.ADVISOR_APPROVE, "The advisor approved", release=True)
        return result.noted_on(decision)

    def _count(
        self, turn: Turn, *, used: int = 0, failed: int = 0, checkpointed: bool | None = None
    ) -> None:
        def spend(state: RouterState[Reviews]) -> None:
            before = state.pin or Reviews()
            done = before.checkpointed if checkpointed is None else checkpointed
            state.pin = Reviews(max(before.used + used, 0), before.failed + failed, done)

        self.charge(turn, spend)

    def _exhausted(self, turn: Turn) -> bool:
        reviews = self.recall(turn).pin or Reviews()
        return reviews.used >= self.config.max_reviews or reviews.failed >= _MAX_FAILED_REVIEWS

    def _checkpoint_due(self, turn: Turn) -> bool:
        done = (self.recall(turn).pin or Reviews()).checkpointed
        return not done and 0 < self.config.gate_stall_turns <= turn.features.assistant_messages

    def _closes(self, turn: Turn, held: Json) -> bool:
        content = held.get("content")
        if self.config.gate_trigger == "pattern":
            return bool(self._pattern.search(text_of(content)))
        calls = any(block.get("type") == "tool_use" for block in blocks_of(content))
        return not calls and turn.features.results >= self.config.gate_min_tool_results

    @cached_property
    def _pattern(self) -> Any:
        return self.config.compiled_pattern()

    def _question(self, turn: Turn, held: Json, closing: bool) -> Question:
        config = self.config
        history = quoting.clip(quoting.transcript(turn), config.transcript_max_chars)
        conversation = "\n".join([history, *quoting.quote([_as_message(held)])])
        question = judging.prompt("advisor_question" if closing else "checkpoint_question")
        return Question(
            config.advisor_target,
            config.reviewer_system_prompt or judging.prompt("advisor"),
            judging.framed(conversation, question),
            config.advisor_max_tokens,
            temperature=config.advisor_temperature,
        )

    def _redo_exchange(self, held: Json, plan: str) -> list[Json]:
        blocks = _as_message(held)["content"]
        not_run = {"type": "tool_result", "content": judging.prompt("not_run"), "is_error": True}
        results = [
            not_run | {"tool_use_id": b.get("id")} for b in blocks if b["type"] == "tool_use"
        ]
        prefix = self.config.redo_feedback_prefix or judging.prompt("redo")
        feedback = text_block(jsonio.printable(f"{prefix.rstrip()}\n\n{plan}".strip()))
        return [
            {"role": "assistant", "content": blocks},
            {"role": "user", "content": [*results, feedback]},
        ]


def _as_message(held: Json) -> Json:
    """The held turn as a message that can be sent back: nothing blank, and more than thinking."""
    blocks = [
        block
        for block in blocks_of(held.get("content"))
        if block.get("type") and (block["type"] != "text" or text_of([block]).strip())
    ]
    if not blocks or blocks[-1]["type"] in THINKING:
        blocks.append(text_block("(no reply)"))
    return {"role": "assistant", "content": blocks}
