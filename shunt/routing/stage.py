"""The stage router: up at once when the agent is in trouble, and down only with care."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

from msgspec import Meta

from shunt.config.routers.stage import Auto, Signals, Stage, StageTier
from shunt.config.table import RouteTable
from shunt.labels import Source
from shunt.routing import capability
from shunt.routing.decision import Decision, StateChange
from shunt.routing.host import Host
from shunt.routing.payback import Payback, payback
from shunt.routing.router import Router
from shunt.routing.session import RouterState, SessionStore
from shunt.routing.signals import StageSignals, TierEstimate, estimate_tier, measure
from shunt.routing.turn import Turn

# The share of edits from which an agent counts as mostly editing.
_PRODUCTIVE = 0.5


@dataclass(frozen=True)
class Pin:
    tier: StageTier
    # How many turns in a row it has been on the tier.
    dwell: int = 1
    # How many more turns must stay on capable, after a flip upward.
    hold: int = 0
    compacted: bool = False
    judged: bool = False
    # How often `cache_aware` has brought it down. Each time doubles the dwell needed for the next.
    descents: Annotated[int, Meta(ge=0, le=64)] = 0


class Move(NamedTuple):
    """The pin after a turn, and why. `rule` is the line that `replay --explain` shows."""

    pin: Pin
    source: str
    reason: str
    rule: str


def decision_of(
    config: Signals, estimate: TierEstimate, move: Move, before: Pin | None, update: StateChange
) -> Decision:
    return Decision(
        config.target_of(move.pin.tier),
        move.source,
        move.reason,
        tier=move.pin.tier,
        flip=before is not None and before.tier != move.pin.tier,
        score=estimate.score,
        confidence=estimate.confidence,
        signals=estimate.signals.as_json() if estimate.signals else None,
        steps=[*estimate.steps, move.rule],
        update=update,
    )


def held_move(pin: Pin) -> Move:
    left = pin.hold - 1
    reason = f"Held on capable after its flip, for {left} more after this turn"
    return Move(
        replace(pin, dwell=pin.dwell + 1, hold=left), Source.CAPABLE_HOLD, reason, "hold: capable"
    )


class StageRouter(Router[Stage, Pin]):
    def __init__(
        self, model: str, config: Stage | Auto, table: RouteTable, sessions: SessionStore
    ) -> None:
        stage = config.as_stage() if isinstance(config, Auto) else config
        super().__init__(model, stage, table, sessions)
        self.ttl_seconds = stage.session_ttl_seconds

    def prefers_warm_compaction(self) -> bool:
        return self.config.deescalate == "cache_aware"

    async def decide(self, turn: Turn, host: Host) -> Decision:
        signals = measure(turn.features, self.config.recent_turn_window, self._categories)
        verdict: capability.CapabilityVerdict | None = None

        def step(state: RouterState[Pin]) -> tuple[TierEstimate, Move]:
            return _step(self.config, self.table, turn, state, signals, verdict)

        state = self.recall(turn)
        estimate, move = step(state)
        if (
            move.source == Source.FALL_OPEN
            and (judge := self.config.classifier)
            and self._judge_is_due(turn, state)
        ):
            verdict = await capability.ask(self, turn, host, judge.target, judge.base_threshold)
            state = self.recall(turn)
            estimate, move = step(state)
        before = state.pin

        def update(state: RouterState[Pin]) -> None:
            # Another turn of the session may have been served in the meantime.
            pin = move.pin if state.pin == before else step(state)[1].pin
            state.pin = replace(pin, judged=True) if verdict else pin

        decision = decision_of(self.config, estimate, move, before, update)
        if note := self._note(decision):
            decision = replace(decision, note=note)
        return verdict.noted_on(decision) if verdict else decision

    def pins_under(self, configs: Sequence[Stage], turn: Turn) -> Sequence[Pin] | None:
        if self.config.classifier:
            return None
        state, windows = self.recall(turn), {config.recent_turn_window for config in configs}
        signals = {window: measure(turn.features, window, self._categories) for window in windows}
        return [
            _step(config, self.table, turn, state, signals[config.recent_turn_window])[1].pin
            for config in configs
        ]

    @cached_property
    def _categories(self) -> dict[str, str]:
        return self.config.tool_semantics.categories()

    def _judge_is_due(self, turn: Turn, state: RouterState[Pin]) -> bool:
        match self.config.classifier and self.config.classifier.classify_trigger:
            case _ if turn.passive:
                return False
            case "user_turn":
                return turn.features.human
            case "new_session":
                return not (state.pin and state.pin.judged)
        return True

    def _note(self, decision: Decision) -> str | None:
        if not (decision.flip and (notes := self.config.handoff_notes)):
            return None
        if decision.tier == "efficient":
            return notes.deescalation_note
        by_signal = decision.source in (Source.OVERRIDE, Source.DIMENSIONS)
        wanted = by_signal or not notes.only_on_wrong_signal_escalation
        return notes.escalation_note if wanted else None


def _step(
    config: Stage,
    table: RouteTable,
    turn: Turn,
    state: RouterState[Pin],
    signals: StageSignals | None,
    verdict: capability.CapabilityVerdict | None = None,
) -> tuple[TierEstimate, Move]:
    compacted = turn.compacted or bool(state.pin and state.pin.compacted)
    estimate = estimate_tier(signals, compacted, config, config.default_tier)
    if verdict and verdict.tier and not estimate.is_evidence:
        estimate = replace(
            estimate, tier=verdict.tier, source=Source.LLM_CLASSIFIER, reason=verdict.reason
        )
    pin = state.pin
    if pin and turn.compacted:
        pin = replace(pin, compacted=True)
    move = _move(config, pin, estimate) if pin else _first_move(estimate, compacted)
    if pin and config.deescalate == "cache_aware":
        move = _come_down(config, table, turn, state, pin, estimate, move)
    return estimate, move


def _move(config: Stage, pin: Pin, estimate: TierEstimate) -> Move:
    kept = replace(pin, dwell=pin.dwell + 1)
    judged = estimate.source == Source.LLM_CLASSIFIER
    if pin.hold:
        return held_move(pin)
    if estimate.tier == pin.tier:
        return Move(kept, estimate.source, estimate.reason, f"already on {pin.tier}: stay")
    if not (estimate.is_evidence or judged):
        against = "that is no evidence for a flip"
    elif estimate.tier == "capable":
        up = replace(pin, tier="capable", dwell=1, hold=config.capable_hold_turns)
        return Move(up, estimate.source, estimate.reason, "evidence for capable: flip now")
    elif pin.dwell < config.min_dwell_turns:
        against = f"dwell {pin.dwell} is under min_dwell_turns {config.min_dwell_turns}"
    elif not judged and (estimate.confidence or 0) < config.deescalate_threshold:
        against = f"confidence is under deescalate_threshold {config.deescalate_threshold:g}"
    else:
        down, rule = replace(pin, tier="efficient", dwell=1), f"dwell {pin.dwell} is enough"
        return Move(down, estimate.source, estimate.reason, f"{rule}: flip")
    reason = f"{estimate.reason}; staying on {pin.tier}"
    return Move(kept, Source.STICKY, reason, f"{against}: stay on {pin.tier}")


def _come_down(
    config: Stage,
    table: RouteTable,
    turn: Turn,
    state: RouterState[Pin],
    pin: Pin,
    estimate: TierEstimate,
    move: Move,
) -> Move:
    """`move`, unless the trouble is over and the efficient tier now pays."""
    if not (pin.tier == move.pin.tier == "capable") or pin.hold or turn.compacted:
        return move
    signals, scored = estimate.signals, (Source.DIMENSIONS, Source.LLM_CLASSIFIER)
    wants_capable = estimate.tier == "capable" and estimate.source in scored
    if wants_capable or (signals and signals.severity):
        return move
    dwell = config.min_dwell_turns
    dwell = max(dwell, 1) << pin.descents if pin.descents else dwell
    if pin.dwell < dwell:
        waiting = f"after {dwell - pin.dwell} more turns there"
    elif not (turn.features.human or (signals and signals.production_intensity >= _PRODUCTIVE)):
        waiting = "at the next human turn, or once it mostly edits"
    elif (cost := _payback(config, table, state, turn)).source:
        down = Pin("efficient", judged=pin.judged, descents=pin.descents + 1)
        reason = f"The trouble is over, and {cost.reason}"
        return Move(down, cost.source, reason, "it pays: flip")
    else:
        waiting = f"when that pays: {cost.reason}"
    return move._replace(reason=f"{move.reason}. It can come down {waiting}")


def _payback(config: Stage, table: RouteTable, state: RouterState[Pin], turn: Turn) -> Payback:
    efficient, capable = config.ordered_tiers()
    return payback(state.cache, table, capable, efficient, config.payback_turns, turn)


def _first_move(estimate: TierEstimate, compacted: bool) -> Move:
    pin = Pin(estimate.tier, compacted=compacted)
    return Move(pin, estimate.source, estimate.reason, f"no pin yet: pin {estimate.tier}")
