"""Finding the type of a subagent that the user has defined.

Claude Code's header says only `custom` for such an agent. The parent's `Agent` call has the type,
and its prompt becomes the subagent's first message. So each call is stored under a hash of its
prompt until a subagent starts with that prompt.
"""

from dataclasses import replace

from msgspec import structs

from shunt.routing.session import AgentCall, SessionState, SessionStore
from shunt.routing.turn import Turn
from shunt.wire.ids import hashed
from shunt.wire.json_values import string_at
from shunt.wire.request import blocks_of

_MAX_PENDING_CALLS = 64
_MAX_TYPE_CHARS = 200
# The header names these itself, so their calls need not be stored.
_BUILT_IN_TYPES = ("Explore", "Plan", "general-purpose", "fork")
# The header's values that name no type. It is absent if the client's hint headers are off.
_UNNAMED_TYPES = ("custom", "teammate", None)


def record_agent_call(
    sessions: SessionStore, session_key: str, now: float, agent_type: str, prompt: str
) -> None:
    prompt_hash = hashed(prompt.strip())
    if agent_type in _BUILT_IN_TYPES or not prompt_hash:
        return
    call = AgentCall(prompt_hash, agent_type[:_MAX_TYPE_CHARS])

    def add_call(state: SessionState) -> SessionState:
        pending_calls = (*state.agent_calls, call)[-_MAX_PENDING_CALLS:]
        return structs.replace(state, agent_calls=pending_calls)

    sessions.update(session_key, now, add_call)


def resolve_agent_type(sessions: SessionStore, turn: Turn) -> Turn:
    """The turn with `agent_name` set. Its first turn consumes the matching call."""
    if not turn.agent or turn.agent_type not in _UNNAMED_TYPES:
        return turn
    agent_name = sessions.get(turn.agent_key).agent_name or _consume_agent_call(sessions, turn)
    return replace(turn, agent_name=agent_name) if agent_name else turn


def _consume_agent_call(sessions: SessionStore, turn: Turn) -> str | None:
    pending_calls = list(sessions.get(turn.session_key).agent_calls)
    if not (pending_calls and turn.messages):
        return None
    blocks = blocks_of(turn.messages[0].get("content"))
    text_hashes = {hashed(string_at(block, "text").strip()) for block in blocks}
    call = next((call for call in pending_calls if call.prompt_hash in text_hashes), None)
    if not call:
        return None
    pending_calls.remove(call)
    sessions.update(
        turn.session_key, turn.time, lambda s: structs.replace(s, agent_calls=tuple(pending_calls))
    )
    sessions.update(
        turn.agent_key, turn.time, lambda s: structs.replace(s, agent_name=call.agent_type)
    )
    return call.agent_type
