"""A session for a ladder's client that sends no session id."""

from dataclasses import replace

from shunt.config.routers.ladder import Ladder
from shunt.config.table import RouteTable
from shunt.features.opening import opening_digest
from shunt.routing.turn import Turn
from shunt.wire.ids import hashed


def with_inferred_session(table: RouteTable, turn: Turn, caller: str) -> Turn:
    """For a ladder, a turn with no session id gets one from its `caller` and its opening."""
    entry = table.entries.get(turn.model)
    if turn.session or not (turn.request and entry and isinstance(entry.router, Ladder)):
        return turn
    if turn.delegated or (turn.passive and not turn.token_count):
        return turn
    opening = opening_digest(turn.request)
    return replace(turn, session=opening and hashed(f"{opening} {caller}"))
