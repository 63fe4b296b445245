"""Which arm of a live experiment a session is in, and how a turn departs from its arm."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

from shunt.config.table import RouteTable
from shunt.labels import Deviation, Source
from shunt.routing.decision import RoutedTurn
from shunt.routing.turn import Turn

_DEVIATIONS: dict[str | None, Deviation] = {
    Source.FORCED: Deviation.FORCED,
    Source.BUDGET: Deviation.CAPPED,
    Source.FALLBACK: Deviation.FALLBACK,
}


class Assignment(NamedTuple):
    experiment: str
    # The id of the entry that has the experiment.
    tested: str
    # That id, or the control's.
    arm: str

    @property
    def is_control(self) -> bool:
        return self.arm != self.tested


def assign(table: RouteTable, model: str, session: str | None) -> Assignment | None:
    """The session's arm in the experiment of this id, if it has one.

    It depends on no state, so every daemon agrees. Raising the share only adds control sessions.
    """
    entry = table.entries.get(model)
    if not (session and entry and (experiment := entry.experiment)):
        return None
    digest = hashlib.sha256(f"{session} {experiment.name}".encode()).digest()
    is_control = int.from_bytes(digest[:8]) < experiment.share * 2**64
    return Assignment(experiment.name, model, experiment.control if is_control else model)


def assign_by_name(table: RouteTable, name: str | None, session: str | None) -> Assignment | None:
    """None once the experiment has left the config."""
    entry = table.experiments.get(name or "")
    return assign(table, entry.id, session) if entry else None


def with_control(table: RouteTable, turn: Turn) -> Turn:
    """The turn with its `control` set, if its session is in the control group."""
    assignment = assign(table, turn.model, turn.session)
    return replace(turn, control=assignment.arm) if assignment and assignment.is_control else turn


def deviation_of(
    routed: RoutedTurn, assignment: Assignment, *, housekeeping: bool
) -> Deviation | None:
    turn = routed.turn
    if found := _DEVIATIONS.get(routed.decision.source):
        return found
    # Clients choose other ids for subagents and housekeeping, in both arms alike.
    chosen = turn.model != assignment.tested and not (turn.delegated or housekeeping)
    return Deviation.OTHER_MODEL if chosen else None
