"""`llm_classifier` in its capability and custom modes: a judge picks the target."""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from shunt.config.routers.classifier import Capability, Custom, Triggered
from shunt.labels import Source
from shunt.routing import capability, judging
from shunt.routing.decision import Decision
from shunt.routing.host import Embeds, Host, Question
from shunt.routing.router import Router
from shunt.routing.turn import Turn
from shunt.wire import jsonio
from shunt.wire.ids import hashed

T = TypeVar("T", bound=Triggered)


def keyed_by_first_prompt(turn: Turn) -> Turn:
    """For a client that sends no session id, a hash of its first prompt serves as one."""
    if turn.session or turn.passive or (turn.delegated and not turn.agent):
        return turn
    return replace(turn, session=hashed(turn.features.first_prompt.text))


class _Classifier(Router[T, None]):
    def identify(self, turn: Turn) -> Turn:
        turn = super().identify(turn)
        return keyed_by_first_prompt(turn) if self.config.message_hash_fallback else turn

    async def decide(self, turn: Turn, host: Host) -> Decision:
        trigger = self.config.classify_trigger
        last = self.recall(turn).target
        asks_again = trigger == "user_turn" and turn.features.human and not turn.passive
        if last and trigger != "every_request" and not asks_again:
            return Decision(last, Source.CLASSIFIER_RETAINED, "The judge's last choice still holds")
        if turn.passive:
            return self._fail_open("No judge is asked about a housekeeping call or a token count")
        decision = await self._judge(turn, host)
        return replace(decision, flip=last not in (None, decision.target))

    async def _judge(self, turn: Turn, host: Host) -> Decision:
        raise NotImplementedError

    def _fail_open(self, reason: str) -> Decision:
        return Decision(self.config.default()[0], Source.CLASSIFIER_FAIL_OPEN, reason)


class CapabilityRouter(_Classifier[Capability]):
    async def _judge(self, turn: Turn, host: Host) -> Decision:
        config = self.config
        verdict = await capability.ask(
            self,
            turn,
            host,
            config.classifier_target,
            config.base_threshold,
            step=config.threshold_step,
            prompt=config.prompt,
            window=config.recent_turn_window,
            max_tokens=config.max_output_tokens,
        )
        if not verdict.tier:
            return verdict.noted_on(self._fail_open(verdict.reason))
        target = config.weak_target if verdict.tier == "efficient" else config.strong_target
        return verdict.noted_on(Decision(target, Source.LLM_CLASSIFIER, verdict.reason))


class CustomRouter(_Classifier[Custom]):
    async def _judge(self, turn: Turn, host: Host) -> Decision:
        config = self.config

        def question() -> Question:
            # Some servers ignore a schema, and others enforce one without showing it to the model.
            asking = judging.prompt("custom_question").format(
                prompt=config.prompt, schema=config.response_schema.strip()
            )
            text = capability.framed_excerpt(turn, config.recent_turn_window, asking)
            judge, schema = config.models["judge"][0], self._validator.schema
            return Question(judge, config.prompt, text, config.max_output_tokens, schema)

        result = await judging.ask(self, turn, host, question, self._group_in)
        if result.verdict is None:
            return result.noted_on(self._fail_open(result.failure))
        reason = f'The judge chose the group "{result.verdict}"'
        return result.noted_on(
            Decision(config.groups[result.verdict][0], Source.LLM_CLASSIFIER, reason)
        )

    async def warm_up(self, host: Embeds) -> None:
        self._group_in("{}")

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import validators  # Slow, and only this mode needs it.
        from referencing import Registry

        schema = jsonio.decode(self.config.response_schema.encode())
        # An empty registry, so that no reference is ever fetched.
        return validators.validator_for(schema)(schema, registry=Registry())

    def _group_in(self, text: str) -> str | None:
        from referencing.exceptions import Unresolvable

        value = judging.read_json(text)
        try:
            if not self._validator.is_valid(value):
                return None
            for step in self.config.policy.selector.split("/")[1:]:
                name = step.replace("~1", "/").replace("~0", "~")
                value = value[int(name) if isinstance(value, list) else name]
        except (LookupError, TypeError, ValueError, RecursionError, Unresolvable):
            return None
        return value if isinstance(value, str) and value in self.config.groups else None
