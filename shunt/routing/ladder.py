"""The ladder router: up for planning, corrections and struggle, and down when that pays."""

from collections.abc import Sequence
from dataclasses import replace

from shunt.config.routers.ladder import Ladder
from shunt.config.table import RouteTable
from shunt.features.struggle import Struggle
from shunt.labels import Source
from shunt.routing import ladder_reasons
from shunt.routing.decision import Decision
from shunt.routing.host import Host
from shunt.routing.ladder_progress import Changes, advance
from shunt.routing.ladder_rules import Move, Pin, Situation, next_move
from shunt.routing.router import Router
from shunt.routing.session import RouterState, SessionStore
from shunt.routing.signals import NO_SIGNALS, measure
from shunt.routing.turn import Turn
from shunt.wire.jsonio import Json

# The stage router's default, so that its four signals mean the same here.
_SIGNAL_WINDOW = 3


class LadderRouter(Router[Ladder, Pin]):
    def __init__(
        self, model: str, config: Ladder, table: RouteTable, sessions: SessionStore
    ) -> None:
        super().__init__(model, config, table, sessions)
        self.ttl_seconds = config.session_ttl_seconds
        self._categories = config.tool_semantics.categories()
        # The step that `pins_under` last computed for all its configs, which `decide` reuses.
        self._known_step: tuple[Turn, tuple[Move, Changes]] | None = None

    def prefers_warm_compaction(self) -> bool:
        return True

    async def decide(self, turn: Turn, host: Host) -> Decision:
        config, state = self.config, self.recall(turn)
        before = state.pin
        if turn.passive:
            tier = config.tiers[before.serving if before else config.start_level]
            reason = "It is outside the conversation, and shares its cache"
            return Decision(tier.target, Source.SIDE_REQUEST, reason, tier.name)
        known = self._known_step
        move, changes = known[1] if known and known[0] is turn else self._step(config, turn, state)
        # A climb resets the struggle, so this reports its value just before that.
        struggle = changes.crossings[-1] if changes.crossings else move.pin.progress.struggle

        def update(state: RouterState[Pin]) -> None:
            # Another turn of the session may have been served in the meantime.
            state.pin = move.pin if state.pin == before else self._step(config, turn, state)[0].pin

        tier = config.tiers[move.pin.serving]
        return Decision(
            tier.target,
            move.source,
            move.reason,
            tier.name,
            flip=before is not None and before.serving != move.pin.serving,
            score=struggle.score / config.patience,
            signals=self._signals(turn, move.pin, struggle),
            steps=[ladder_reasons.arithmetic(struggle, config.patience)],
            excerpt=move.excerpt,
            update=update,
        )

    def pins_under(self, configs: Sequence[Ladder], turn: Turn) -> Sequence[Pin]:
        state, least_patient = self.recall(turn), min(configs, key=lambda config: config.patience)
        move, changes = self._step(least_patient, turn, state)
        # On most turns no patience runs out and no payback is weighed, so one step does for all.
        if not (changes.crossings or move.weighed_payback):
            self._known_step = turn, (move, changes)
            return [move.pin] * len(configs)
        return [self._step(config, turn, state)[0].pin for config in configs]

    def _step(self, config: Ladder, turn: Turn, state: RouterState[Pin]) -> tuple[Move, Changes]:
        pin = state.pin
        before = pin.progress if pin else None
        plan_mode = turn.features.plan_mode or self._plans_with_parent(turn, pin)
        progress, changes = advance(
            before, turn, self._categories, config.patience, plan_mode=plan_mode
        )
        now = Situation(config, self.table, turn, changes, state.cache)
        return next_move(pin or Pin(config.start_level), progress, now), changes

    def _plans_with_parent(self, turn: Turn, pin: Pin | None) -> bool:
        """Claude Code tells a subagent of plan mode only on its second turn."""
        if not turn.agent or (pin and not pin.progress.planning):
            return False
        parent = self.recall(replace(turn, agent=None)).pin
        return bool(parent and parent.progress.planning)

    def _signals(self, turn: Turn, pin: Pin, struggle: Struggle) -> Json:
        stage = measure(turn.features, _SIGNAL_WINDOW, self._categories) or NO_SIGNALS
        return stage.as_json() | {
            "struggle": round(struggle.score, 4),
            "failures": struggle.failures,
            "failures_in_a_row": struggle.failures_in_a_row,
            "same_errors": struggle.same_errors,
            "failing_checks": len(struggle.failing),
            "written_bytes": struggle.written,
            "plan_mode": pin.progress.planning,
        }
