"""Writing a Messages request for an upstream: the part that Chat and Responses share."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

from shunt.wire import edits, schemas
from shunt.wire.api import Destination
from shunt.wire.bridge.content import CacheMarker, ContentPart, cache_marker_of, read_block
from shunt.wire.bridge.function_tools import FunctionTools
from shunt.wire.bridge.reader import ReplyBuilder
from shunt.wire.dialect import Dialect
from shunt.wire.json_values import count_at, json_text, object_at, objects_in, string_at, strings_in
from shunt.wire.jsonio import Json
from shunt.wire.message import NO_RESULT
from shunt.wire.reasoning_state import pack_state
from shunt.wire.request import Request, blocks_of
from shunt.wire.thinking import THINKING_OFF
from shunt.wire.tool_ids import CallIds, valid_name

# Put before a failed call's result, because neither API has `is_error`.
TOOL_FAILED = "[The tool call failed.]"
_SERVICE_TIERS = {"auto": "auto", "standard_only": "default"}
# Thinking budgets up to these sizes count as these efforts.
_BUDGETS = ((4096, "low"), (16384, "medium"))
# Fields that ask Anthropic's servers to do something, which no other server will.
_SERVER_FEATURES = ("mcp_servers", "container", "safeguards")


class CallStep(NamedTuple):
    id: str
    name: str
    arguments: str
    client_id: str


class ThinkingStep(NamedTuple):
    text: str
    signature: str


class HistoryEntry(Struct):
    """One message, or one tool result. An assistant's has `steps`, and the others have `parts`."""

    role: Literal["user", "system", "assistant", "tool"]
    parts: list[ContentPart] = []
    steps: list[str | ThinkingStep | CallStep | CacheMarker] = []
    call_id: str = ""


class OrderedHistory:
    """A Messages history in the order that OpenAI requires: each call followed by its result.

    It is read in one pass, so that a longer history only adds entries at the end.
    """

    def __init__(self, messages: Iterable[Json], dialect: Dialect) -> None:
        self.entries: list[HistoryEntry] = []
        self.ids = CallIds()
        # Tools that the history has called or loaded, in the order that it did.
        self.loaded_tools: list[str] = []
        # Tools that a message defines in place.
        self.added_tools: list[Json] = []
        self.dropped: list[str] = []
        # The last effort that a system message set.
        self.effort = ""
        self._dialect = dialect
        # Keyed by the client's call id. The values are the ids sent to the upstream.
        self._awaiting_result: dict[str, list[str]] = {}
        self._after_results: list[HistoryEntry] = []
        for message in messages:
            blocks = blocks_of(message.get("content"))
            self.effort = string_at(object_at(message, "output_config"), "effort") or self.effort
            if message.get("role") == "assistant":
                self._read_assistant(blocks)
            else:
                self._read_input(blocks, from_system=message.get("role") == "system")
        self._close_calls()

    def _read_assistant(self, blocks: list[Json]) -> None:
        steps = [
            step
            for block in blocks
            for step in (self._read_step(block), *cache_marker_of(block, self._dialect))
            if step
        ]
        if self.entries and self.entries[-1].role == "assistant" and not self._after_results:
            self.entries[-1].steps.extend(steps)
        else:
            self._close_calls()
            self.entries.append(HistoryEntry("assistant", steps=steps))
        for step in steps:
            if isinstance(step, CallStep):
                self._awaiting_result.setdefault(step.client_id, []).append(step.id)

    def _read_step(self, block: Json) -> str | ThinkingStep | CallStep | None:
        match kind := string_at(block, "type"):
            case "text":
                return string_at(block, "text")
            case "thinking" | "redacted_thinking":
                return ThinkingStep(string_at(block, "thinking"), string_at(block, "signature"))
            case "tool_use":
                name, client_id = string_at(block, "name"), string_at(block, "id")
                self.loaded_tools.append(name)
                call_id = self.ids.claim(client_id, self._dialect.max_call_id_length)
                arguments = json_text(object_at(block, "input"))
                return CallStep(call_id, valid_name(name), arguments, client_id)
            case "compaction":
                return string_at(block, "content")
        self.dropped.append(f"{kind} block")
        return None

    def _read_input(self, blocks: list[Json], from_system: bool) -> None:
        parts: list[ContentPart] = []
        for block in blocks:
            is_result = block.get("type") == "tool_result"
            parts += self._read_result(block) if is_result else self._read_content(block)
        if parts:
            self._after_results.append(HistoryEntry("system" if from_system else "user", parts))

    def _read_result(self, block: Json) -> list[ContentPart]:
        """Pair a result with its call. A result with no call is returned, to become user text."""
        parts: list[ContentPart] = [TOOL_FAILED] if block.get("is_error") is True else []
        for inner in blocks_of(block.get("content")):
            parts += self._read_content(inner)
        parts += cache_marker_of(block, self._dialect)
        if waiting := self._awaiting_result.get(string_at(block, "tool_use_id")):
            self.entries.append(HistoryEntry("tool", parts, call_id=waiting.pop(0)))
            return []
        return parts

    def _read_content(self, block: Json) -> list[ContentPart]:
        kind, marker = block.get("type"), cache_marker_of(block, self._dialect)
        if kind not in ("tool_reference", "tool_addition", "tool_removal"):
            return [*read_block(block, self._dialect, self.dropped), *marker]
        tool = object_at(block, "tool")
        if definition := object_at(tool, "definition"):
            self.added_tools.append(definition | {"defer_loading": True})
        name = string_at(block, "tool_name") or string_at(definition or tool, "name")
        if kind == "tool_removal":
            return [f"The tool {valid_name(name)} is no longer available.", *marker]
        self.loaded_tools.append(name)
        return [f"The tool {valid_name(name)} is now available.", *marker]

    def _close_calls(self) -> None:
        for waiting in self._awaiting_result.values():
            self.entries += [HistoryEntry("tool", [NO_RESULT], call_id=each) for each in waiting]
        self.entries += self._after_results
        self._awaiting_result, self._after_results = {}, []


class OpenAiPrompt:
    """A Messages request, read into the terms that both of OpenAI's APIs use."""

    def __init__(self, request: Request, dest: Destination) -> None:
        self._request = request
        self._dest = dest
        self.history = OrderedHistory(objects_in(request.decode_messages()), dest.dialect)
        self.tools = FunctionTools(request, self.history.added_tools, self.history.loaded_tools)
        self.stream = request.get("stream") is True
        self.stop_sequences = strings_in(request.get("stop_sequences"))
        self.max_tokens = max(request.get("max_tokens", int) or 0, 0) or None
        self.thinking: Json = request.get("thinking", Json) or {}
        self._output: Json = request.get("output_config", Json) or {}

    @property
    def system(self) -> list[ContentPart]:
        parts: list[ContentPart] = []
        for block in blocks_of(edits.without_attribution(self._request).get("system")):
            if text := string_at(block, "text"):
                parts += [text, *cache_marker_of(block, self._dest.dialect)]
        return parts

    @property
    def effort(self) -> str | None:
        """The effort that the client asks for. `choose_reasoning` adapts it to the server."""
        can_switch = self._dest.dialect.thinking_switch != "none"
        if can_switch and self.thinking.get("type") in THINKING_OFF:
            return "none"
        asked = self.history.effort or string_at(self._output, "effort")
        if not asked and (budget := count_at(self.thinking, "budget_tokens")):
            asked = next((effort for most, effort in _BUDGETS if budget <= most), "high")
        return asked or None

    @property
    def output_format(self) -> Json | None:
        """The name, schema and strictness of a structured reply."""
        wanted = object_at(self._output, "format") or self._request.get("output_format", Json) or {}
        if not (schema := schemas.for_openai(object_at(wanted, "schema"))):
            return None
        return {"name": "output", "schema": schema, "strict": schemas.is_strict(schema)}

    @property
    def dropped(self) -> list[str]:
        features = [name for name in _SERVER_FEATURES if self._request.get(name)]
        return list(dict.fromkeys([*self.tools.dropped, *self.history.dropped, *features]))

    def reply_builder(self) -> ReplyBuilder:
        dest, names = self._dest, self.tools.client_names
        tagged = pack_state(dest.account_id, {"in_tags": True}) if dest.dialect.think_tags else None
        return ReplyBuilder(self.history.ids, names, self.stop_sequences, tagged)

    def body(self, **fields: object) -> Request:
        """A request with `fields` and the fields that both APIs share, not yet adapted."""
        request, dest = self._request, self._dest
        return Request({}).replace(
            model=dest.model,
            **fields,
            parallel_tool_calls=self.tools.parallel,
            temperature=request.get("temperature", float),
            top_p=request.get("top_p", float),
            service_tier=_SERVICE_TIERS.get(request.get("service_tier", str)),
            prompt_cache_key=dest.cache_key,
            stream=self.stream or None,
        )
