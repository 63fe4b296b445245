"""A router's answer for a turn, and the routing core's record of that turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from msgspec import Struct, structs

from shunt.catalog.cache import BlockPosition
from shunt.config.routers.base import RouterSection, Tier
from shunt.config.table import Route
from shunt.labels import TurnKind
from shunt.routing.session import RouterState, StateRef
from shunt.routing.turn import Turn
from shunt.wire.jsonio import Json

# Sets fields on a copy of the router's state, which then takes the place of the stored one.
StateChange = Callable[[RouterState[Any]], None]


@dataclass(frozen=True)
class _Choice:
    """Where a router sends a turn, and why."""

    # None only where shunt answers by itself.
    target: str | None
    # The rule that decided, such as a `Source`. None for a model id that is not routed.
    source: str | None
    reason: str
    # The tier's name. It is needed only where several tiers share the target.
    tier: str | None = None
    flip: bool = False
    score: float | None = None
    confidence: float | None = None
    signals: Json | None = None
    # The arithmetic and the rules behind it, a line each.
    steps: Sequence[str] = ()
    # The first words of the prompt or command that caused it. Users' text, so never stored.
    excerpt: str | None = None

    # This is provisional: a host that can ask judges and hold replies should decide again.
    would_judge: bool = False
    judge_outcome: str | None = None


@dataclass(frozen=True)
class Decision(_Choice):
    """A choice, with instructions that hold only for its own target."""

    # The client gets the held reply. Otherwise that is discarded, and `target` is called.
    release: bool = False
    # The turn ends in a 502 with this message.
    failure: str | None = None

    # Added to this request only: a handoff note, and messages to follow the client's.
    note: str | None = None
    appended: Sequence[Json] = ()

    # Run when an upstream accepts the turn, on the router's state as it is by then.
    update: StateChange | None = None
    # The same for the session's main agent, whether the turn is its own or a subagent's.
    update_parent: StateChange | None = None

    def redirected(self, to: Tier, source: str, reason: str) -> "Decision":
        """For another target: the same evidence, and none of the instructions above."""
        choice = Decision(**{each.name: getattr(self, each.name) for each in fields(_Choice)})
        choice = replace(choice, target=to.target, tier=to.name or None, flip=False, excerpt=None)
        return replace(choice, source=source, reason=reason)


class RoutedTurn(Struct, frozen=True):
    """A turn, its decision, and what the core worked out in order to serve and record it."""

    turn: Turn
    decision: Decision
    # The decision's target at its tier's effort. None where shunt answers by itself.
    route: Route | None
    kind: TurnKind = TurnKind.MAIN
    # The config of the router or subagent overlay whose turn this is.
    section: RouterSection | None = None
    state_ref: StateRef | None = None
    # The core overruled the router for this turn, so the router's pin stays as it is.
    overruled: bool = False
    # What would have served without a router, and so what a saving is measured against.
    baseline: Route | None = None
    # The cheap tier, whose cost alone is shown beside a saving.
    cheapest: Route | None = None
    # What to try, in order, if the route's whole chain is down or its model is out of quota.
    alternates: Sequence[Tier] = ()
    # Where the target's cached prefix ends, if the session is coming back to it.
    return_to: BlockPosition | None = None
    # Set when a flip is committed.
    previous_tier: str | None = None

    @property
    def is_conversation(self) -> bool:
        """Whether the turn moves the conversation on, as housekeeping and token counts do not."""
        return not (self.turn.passive or self.kind.is_auxiliary)

    def unjudged(self, source: str, reason: str) -> "RoutedTurn":
        """A provisional decision made final, with no effect on the router's pin."""
        decision = Decision(self.decision.target, source, reason, self.decision.tier)
        return structs.replace(self, decision=decision, overruled=True)

    @property
    def outage_alternates(self) -> Sequence[Tier]:
        return self.alternates if self.section and self.section.fallback else ()

    @property
    def algorithm(self) -> str | None:
        if self.section:
            return self.section.type
        if self.turn.control and not self.kind.is_auxiliary:
            return "experiment"
        return "auxiliary" if self.decision.source else None

    @property
    def tier_class(self) -> str | None:
        """The field `tier`: capable or efficient, whatever a ladder calls its tiers."""
        name = self.decision.tier
        return self.section.class_of(name) if self.section else name

    def as_json(self) -> Json:
        decision = self.decision
        return {
            "kind": self.kind,
            "model": self.turn.model,
            "target": decision.target,
            "tier": self.tier_class,
            "tier_name": decision.tier,
            "source": decision.source,
            "flip": decision.flip,
            "would_judge": decision.would_judge,
            "score": _rounded(decision.score),
            "confidence": _rounded(decision.confidence),
            "signals": decision.signals,
            "reason": decision.reason,
        }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
