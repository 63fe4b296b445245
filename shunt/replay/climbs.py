"""Finding the turns at which a conversation moves to a stronger tier, under any router."""

from typing import NamedTuple

from shunt.config.routers.ladder import Ladder
from shunt.routing.decision import RoutedTurn


class Level(NamedTuple):
    """A tier and its place in the router's order, or else a target and its price."""

    name: str
    rank: float


class ClimbTracker:
    """Follows the conversations of one file."""

    def __init__(self) -> None:
        # Some conversation has been above the level of its first turn.
        self.escalated = False
        # The first and the latest level, by session, agent and router.
        self._levels: dict[tuple[str | None, str | None, str], tuple[Level, Level]] = {}

    def copy(self) -> "ClimbTracker":
        copied = ClimbTracker()
        copied.escalated, copied._levels = self.escalated, dict(self._levels)
        return copied

    def follow(self, routed: RoutedTurn) -> tuple[str, str] | None:
        """If the turn is a climb, the names of the levels that it leaves and reaches."""
        if not (level := _level_of(routed)):
            return None
        key = (routed.turn.session, routed.turn.agent, routed.turn.model)
        first, previous = self._levels.get(key) or (level, _start_of(routed) or level)
        self._levels[key] = (first, level)
        self.escalated |= level.rank > first.rank
        return (previous.name, level.name) if level.rank > previous.rank else None


def _level_of(routed: RoutedTurn) -> Level | None:
    if not (routed.is_conversation and routed.section and routed.route):
        return None
    if names := [tier.name for tier in routed.section.ordered_tiers()]:
        name = routed.decision.tier
        # A turn can be forced to a model outside the tiers.
        return Level(name, names.index(name)) if name and name in names else None
    return Level(routed.route.id, routed.route.blended_price(routed.turn.time))


def _start_of(routed: RoutedTurn) -> Level | None:
    """A ladder can climb on a session's first turn, as when that is in plan mode."""
    ladder = routed.section
    return Level(ladder.start_tier.name, ladder.start_level) if isinstance(ladder, Ladder) else None
