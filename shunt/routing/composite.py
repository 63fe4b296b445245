"""The composite router: a judge sets the default tier, and the signals may overrule it."""

from dataclasses import dataclass, replace
from functools import cached_property

from shunt.config.routers.stage import Composite, StageTier
from shunt.labels import Source
from shunt.routing import capability
from shunt.routing.classifier import keyed_by_first_prompt
from shunt.routing.decision import Decision
from shunt.routing.host import Host
from shunt.routing.router import Router
from shunt.routing.session import RouterState
from shunt.routing.signals import TierEstimate, estimate_tier, measure
from shunt.routing.stage import Move, Pin, decision_of, held_move
from shunt.routing.turn import Turn


@dataclass(frozen=True)
class CompositePin(Pin):
    # The judge's last verdict.
    retained: StageTier = "efficient"


class CompositeRouter(Router[Composite, CompositePin]):
    def identify(self, turn: Turn) -> Turn:
        turn = super().identify(turn)
        return keyed_by_first_prompt(turn) if self.config.classifier.message_hash_fallback else turn

    async def decide(self, turn: Turn, host: Host) -> Decision:
        stage, judge = self.config.stage, self.config.classifier
        signals = measure(turn.features, stage.recent_turn_window, self._categories)
        new_request = (
            judge.classify_trigger == "user_turn" and turn.features.human and not turn.passive
        )
        verdict: capability.CapabilityVerdict | None = None

        def step(before: CompositePin | None) -> tuple[TierEstimate, Move, CompositePin]:
            pin = before or CompositePin("efficient")
            # A new prompt voids the verdict. The first turn that the signals leave open asks again.
            pin = replace(
                pin,
                compacted=pin.compacted or turn.compacted,
                judged=bool(verdict) or (pin.judged and not new_request),
                retained=(verdict and verdict.tier) or pin.retained,
            )
            estimate = estimate_tier(signals, pin.compacted, stage, pin.retained)
            if pin.hold:
                return estimate, held_move(pin), replace(pin, hold=pin.hold - 1)
            rises = before and before.tier != estimate.tier == "capable" and estimate.is_evidence
            pin = replace(pin, tier=estimate.tier, hold=stage.capable_hold_turns if rises else 0)
            source, reason = _explain(estimate, pin, verdict)
            return estimate, Move(pin, source, reason, f"{source}: {pin.tier}"), pin

        def update(state: RouterState[CompositePin]) -> None:
            state.pin = step(state.pin)[2]

        before = self.recall(turn).pin
        estimate, move, _ = step(before)
        if move.source == Source.CLASSIFIER_FAIL_OPEN and not turn.passive:
            verdict = await capability.ask(self, turn, host, judge.target, judge.base_threshold)
            estimate, move, _ = step(before)
        decision = decision_of(stage, estimate, move, before, update)
        return verdict.noted_on(decision) if verdict else decision

    @cached_property
    def _categories(self) -> dict[str, str]:
        return self.config.stage.tool_semantics.categories()


def _explain(
    estimate: TierEstimate, pin: Pin, verdict: capability.CapabilityVerdict | None
) -> tuple[str, str]:
    if estimate.is_evidence:
        return estimate.source, estimate.reason
    if verdict:
        source = Source.LLM_CLASSIFIER if verdict.tier else Source.CLASSIFIER_FAIL_OPEN
        return source, verdict.reason
    if pin.judged:
        return Source.CLASSIFIER_RETAINED, "The judge's last choice still holds"
    return Source.CLASSIFIER_FAIL_OPEN, "There is no verdict yet"
