"""Reading the calls with which a reply starts Claude Code's subagents."""

from collections.abc import Callable

from shunt.wire import jsonio
from shunt.wire.json_values import object_at, string_at
from shunt.wire.jsonio import Json

# "Task" is the tool's name in earlier releases.
_TOOL_NAMES = ("Agent", "Task")
_MAX_INPUT_CHARS = 1024 * 1024

# Called with a call's agent type and prompt.
AgentCallListener = Callable[[str, str], None]


class AgentCallReader:
    """Reports each call when its block ends, which is before the client can start the subagent."""

    def __init__(self, listener: AgentCallListener) -> None:
        self._listener = listener
        self._block: Json | None = None
        self._input_parts: list[str] = []
        self._input_length = 0

    @property
    def needs_deltas(self) -> bool:
        return self._block is not None

    def feed(self, event: Json) -> None:
        """Reads one Messages event."""
        if event["type"] == "content_block_start":
            block = object_at(event, "content_block")
            is_agent_call = block.get("type") == "tool_use" and block.get("name") in _TOOL_NAMES
            self._block = block if is_agent_call else None
            self._input_parts, self._input_length = [], 0
        elif self._block is None:
            return
        elif event["type"] == "content_block_delta":
            self._input_parts.append(string_at(object_at(event, "delta"), "partial_json"))
            self._input_length += len(self._input_parts[-1])
            if self._input_length > _MAX_INPUT_CHARS:
                self._block = None
        elif event["type"] == "content_block_stop":
            streamed_input = "".join(self._input_parts).encode(errors="replace")
            arguments = jsonio.decode_or(streamed_input, Json, object_at(self._block, "input"))
            self._block = None
            if agent_type := string_at(arguments, "subagent_type"):
                self._listener(agent_type, string_at(arguments, "prompt"))
