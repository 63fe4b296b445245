"""Deciding between a tier's effort and the effort that the client requests.

A tier's effort replaces the client's default effort, and never one that the user selected.

Claude Code and Codex also write their effort into the history, as updates that override the
top-level value. The first updates often only repeat the default. They are removed, so that the
top-level value can carry the tier's effort, and can change in the middle of a tool loop. All later
updates are the user's changes. They are retained, so a change of effort keeps the prompt cache.

A Claude thinking block is valid only while the messages before it are unchanged. So the removal
applies to all requests of a conversation or to none: a conversation that an upstream has already
seen with its updates, such as one that started without shunt, keeps them.
"""

import re
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from shunt.catalog.claude import DEFAULT_CLIENT_EFFORT
from shunt.config.table import RouteTable
from shunt.routing.session import EffortState
from shunt.wire.ids import plain_id

if TYPE_CHECKING:
    from shunt.routing.turn import Turn

# Earlier releases of Claude Code default to `high` for a model id that they do not recognise.
_MEDIUM_DEFAULT_SINCE = (2, 1, 359)
# Claude Code names the requested model id in one of the first `system` messages.
_MAX_SEARCHED_MESSAGES = 16
_MODEL_STATEMENT = re.compile(rb"The exact model ID is (\S{1,200}?)\.(?: |\\n|\")")


class EffortPlan(NamedTuple):
    """How one turn's efforts are sent."""

    # Becomes the conversation's state when the turn is committed.
    state: EffortState = EffortState()
    # The number of leading updates to remove, and the level that they all set.
    removed_count: int = 0
    removed_level: str | None = None
    # The last retained update, which is the effort in force.
    retained_level: str | None = None
    # Removing any update would invalidate the history's thinking blocks.
    must_retain_updates: bool = False


def plan_effort(
    turn: "Turn", table: RouteTable, state: EffortState, main_state: EffortState
) -> EffortPlan:
    """`state` is that of the turn's agent, and `main_state` that of its session's main agent."""
    requested, updates = turn.efforts, turn.efforts.updates
    removable_levels = state.removable_levels
    if updates and not removable_levels:
        model = _find_original_model(turn) if requested.has_bound_thinking else turn.model
        if model and any(map(table.has_configured_effort, (model, turn.control or model))):
            removable_levels = _get_default_levels(turn, table, model)
    must_retain = requested.has_bound_thinking and not removable_levels

    removed_level = updates[0] if updates and updates[0] in removable_levels else None
    removed_count = len(list(takewhile(lambda level: level == removed_level, updates)))
    retained_level = updates[-1] if removed_count < len(updates) else None

    command_level = requested.command_level or main_state.command_level
    initial_level = removed_level or requested.top_level
    if must_retain or initial_level not in (None, *_get_default_levels(turn, table, turn.model)):
        overrides_tier = True
    elif retained_level:
        # The top-level value no longer sets the effort. Changing it would only lose the cache.
        overrides_tier = state.overrides_tier
    else:
        selected_level = command_level or turn.selected_effort
        overrides_tier = initial_level is not None and initial_level == selected_level

    new_state = EffortState(removable_levels, command_level, overrides_tier)
    return EffortPlan(new_state, removed_count, removed_level, retained_level, must_retain)


def _get_default_levels(turn: "Turn", table: RouteTable, model: str) -> tuple[str, ...]:
    """The levels that the client may send for `model` when the user has selected none."""
    levels = {DEFAULT_CLIENT_EFFORT}
    if version := turn.claude_code_version:
        if version < _MEDIUM_DEFAULT_SINCE:
            levels.add("high")
        # The launcher has Claude Code treat a router's id as its start model.
        if capabilities := table.resolve_start_model(model).chain[0].facts:
            levels.add(capabilities.client_effort)
    return tuple(sorted(levels))


def _find_original_model(turn: "Turn") -> str | None:
    """The id that a conversation with no saved state started on, as after a fork or a resume."""
    if not turn.request:
        return None
    for index in turn.request.history.system_indexes[:_MAX_SEARCHED_MESSAGES]:
        if match := _MODEL_STATEMENT.search(memoryview(turn.request.raw_messages[index])):
            return plain_id(match[1].decode(errors="replace"))
    return None
