"""`llm_classifier` in its escalation mode: the weak model serves until a judge escalates."""

from dataclasses import dataclass, replace
from functools import partial

from msgspec import Struct

from shunt.config.routers.held import Escalation
from shunt.labels import Source
from shunt.routing import judging, quoting
from shunt.routing.decision import Decision
from shunt.routing.host import Host, Question
from shunt.routing.judging import JudgeResult
from shunt.routing.router import Router
from shunt.routing.session import RouterState
from shunt.routing.turn import Turn
from shunt.wire.jsonio import Json

_SCHEMA = judging.schema_of(escalate={"type": "boolean"}, reason={"type": "string"})


class EscalationVerdict(Struct):
    escalate: bool
    reason: str


@dataclass(frozen=True)
class EscalationPin:
    # How many verdicts in a row have asked to escalate.
    streak: int = 0
    # Set on the main agent's pin, and holds for its subagents too.
    latched: bool = False


def _latch(state: RouterState[EscalationPin]) -> None:
    state.pin = EscalationPin(latched=True)


class EscalationRouter(Router[Escalation, EscalationPin]):
    def identify(self, turn: Turn) -> Turn:
        """Subagents with no id share one pin, and keep their session so as to see its latch."""
        return replace(turn, agent="unnamed") if turn.delegated and not turn.agent else turn

    async def decide(self, turn: Turn, host: Host) -> Decision:
        weak = partial(Decision, self.config.weak_target)
        strong = partial(Decision, self.config.strong_target)
        if (pin := self.recall(replace(turn, agent=None)).pin) and pin.latched:
            reason = "The session has escalated"
            return strong(Source.ESCALATION_LATCH, reason, update_parent=_latch)
        if turn.passive:
            return weak(Source.ESCALATION_WEAK, "The session has not escalated")
        if judging.budget_spent(self, turn):
            spent = JudgeResult[EscalationVerdict]("budget_exhausted")
            return spent.noted_on(weak(Source.CLASSIFIER_FAIL_OPEN, spent.failure))
        if not host.live:
            reason = "The turn would be held for a judge"
            return weak(Source.ESCALATION_WEAK, reason, would_judge=True)

        held = await host.hold(self.config.weak_target, self.config)
        if held.outcome == "error":
            return weak(Source.GATED_ERROR, "The weak model's upstream refused", release=True)
        if held.outcome != "ok":
            return strong(Source.ESCALATION_FALLBACK, f"The held turn {held.cause}")
        question = partial(self._question, turn, held.message)
        read = partial(judging.read_json, shape=EscalationVerdict)
        result: JudgeResult[EscalationVerdict] = await judging.ask(self, turn, host, question, read)
        if not (verdict := result.verdict):
            return result.noted_on(weak(Source.CLASSIFIER_FAIL_OPEN, result.failure, release=True))

        def after(pin: EscalationPin | None) -> EscalationPin:
            pin = pin or EscalationPin()
            return replace(pin, streak=pin.streak + 1 if verdict.escalate else 0)

        def count(state: RouterState[EscalationPin]) -> None:
            state.pin = after(state.pin)

        streak, needed = after(self.recall(turn).pin).streak, self.config.escalation.confirmations
        reason = f"The judge's calls to escalate stand at {streak} of {needed}"
        if streak < needed:
            return result.noted_on(weak(Source.ESCALATION_WEAK, reason, release=True, update=count))
        latched = strong(Source.ESCALATION_LATCH, reason, flip=True, update_parent=_latch)
        return result.noted_on(latched)

    def _question(self, turn: Turn, held: Json) -> Question:
        config, window = self.config, self.config.escalation
        chars = window.window_message_chars
        excerpt = quoting.excerpt(turn, window.recent_turn_window, chars)
        conversation = "\n".join([excerpt, *quoting.quote([held | {"role": "assistant"}], chars)])
        text = judging.framed(conversation, judging.prompt("escalation_question"))
        system = config.prompt or judging.prompt("escalation")
        return Question(config.classifier_target, system, text, config.max_output_tokens, _SCHEMA)
