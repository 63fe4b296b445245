"""Reading a client's request as Messages: the part that Chat and Responses share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shunt.wire import jsonio, provider_errors, schemas
from shunt.wire.bridge.content import document_block, image_block, image_url_of, placeholder
from shunt.wire.bridge.function_tools import ClientTool, ClientTools, flattened, unavailable_tool
from shunt.wire.efforts import RequestedEfforts
from shunt.wire.errors import ApiError
from shunt.wire.json_values import object_at, objects_in, present, string_at
from shunt.wire.jsonio import MAX_VALUES, Json
from shunt.wire.message import FIRST_MESSAGE, NO_RESULT, THINKING
from shunt.wire.request import Request, blocks_of, text_block

# Each part takes about a kilobyte of memory to translate.
_MAX_PARTS = 100_000
_EFFORTS = {"minimal": "low"} | {name: name for name in ("low", "medium", "high", "xhigh", "max")}
_MODES = {"auto": "auto", "required": "any", "none": "none"}
_SERVICE_TIERS = {"auto": "auto", "priority": "auto", "default": "standard_only"}
_ANY_JSON = "Answer with one JSON object and nothing else."


class ConversationBuilder:
    """Collects an OpenAI client's history as Messages that Claude accepts and can cache."""

    def __init__(self) -> None:
        self.tools = ClientTools()
        self.system: list[Json] = []
        self.messages: list[Json] = []
        self.dropped: list[str] = []
        self._awaiting_result: Counter[str] = Counter()
        self._values_left = MAX_VALUES
        self._parts_left = _MAX_PARTS

    def convert_content(self, content: object) -> list[Json]:
        """The blocks for the content of a message or a tool's output, in either API."""
        self._count(len(given := blocks_of(content)))
        blocks = map(self._convert_part, given)
        return [block for block in blocks if block["type"] != "text" or block["text"].strip()]

    def add_message(self, role: object, content: object) -> None:
        blocks = self.convert_content(content)
        texts = [block for block in blocks if block["type"] == "text"]
        if role == "assistant":
            self._add("assistant", texts)
        elif role in ("system", "developer") and not self.messages:
            self.system += texts
        else:
            # Later instructions stay in place. Moving them would change the cached prefix.
            self._add("user", blocks)

    def add_thinking(self, block: Json | None) -> None:
        self._add("assistant", [block] if block else [])

    def add_call(self, call_id: str, tool: ClientTool, given: object) -> None:
        self._count(1)
        # Arguments are JSON in a string, so the request's limit on values did not count them.
        if tool.kind != "custom" and isinstance(given, str):
            self._values_left -= sum(map(given.count, ",[{"))
            if self._values_left < 0:
                raise ApiError(400, f"the tool calls' arguments have over {MAX_VALUES:,} values")
        name, arguments = self.tools.name_of(tool), tool.input_of(given)
        call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        self._add("assistant", [call])
        self._awaiting_result[call_id] += 1

    def add_result(self, call_id: str, blocks: list[Json], failed: bool = False) -> None:
        if not self._awaiting_result[call_id]:
            self._add("user", [block for block in blocks if block["type"] != "tool_reference"])
            return
        self._awaiting_result[call_id] -= 1
        fields = present(content=blocks or None, is_error=failed or None)
        self._add("user", [{"type": "tool_result", "tool_use_id": call_id} | fields])

    def start_reply(self) -> None:
        """Add what must precede an assistant message: a user message, and every call's result."""
        if not self.messages:
            self._add("user", [text_block(FIRST_MESSAGE)])
        for call_id in list(self._awaiting_result.elements()):
            self.add_result(call_id, [text_block(NO_RESULT)])
        self._awaiting_result.clear()

    def drain(self) -> list[Json]:
        """Remove and return the messages so far, and reset the limits. The first may be empty."""
        drained = self.messages
        # The last role stays, because it decides how the next item is read.
        self.messages = [{"role": drained[-1]["role"], "content": []}] if drained else []
        self.system, self.dropped = [], []
        self._values_left, self._parts_left = MAX_VALUES, _MAX_PARTS
        return drained

    def finish(self) -> None:
        if self.messages:
            self.start_reply()
        # Claude refuses a message that ends in thinking, as a reply that was cut off can.
        for message in self.messages:
            while message["content"] and message["content"][-1]["type"] in THINKING:
                message["content"].pop()
        messages, self.messages = self.messages, []
        for message in messages:
            self._add(message["role"], message["content"])
        user_turns = [message["content"] for message in self.messages if message["role"] == "user"]
        for blocks in user_turns:
            blocks.sort(key=lambda block: block["type"] != "tool_result")
        # Mark the last two user messages, because Claude searches only twenty blocks back from a
        # marker for the previous request's cache entry.
        for blocks in filter(None, [self.system, *user_turns[-2:]]):
            blocks[-1]["cache_control"] = {"type": "ephemeral"}

    def _count(self, parts: int) -> None:
        self._parts_left -= parts
        if self._parts_left < 0:
            raise ApiError(400, f"a history of over {_MAX_PARTS:,} parts cannot be translated")

    def _add(self, role: str, blocks: list[Json]) -> None:
        if not blocks:
            return
        if not self.messages or self.messages[-1]["role"] != role:
            if role == "assistant":
                self.start_reply()
            self.messages.append({"role": role, "content": []})
        self.messages[-1]["content"] += blocks

    def _convert_part(self, part: Json) -> Json:
        block = None
        match kind := string_at(part, "type"):
            case "text" | "input_text" | "output_text" | "refusal":
                block = text_block(string_at(part, "text") or string_at(part, "refusal"))
            case "image_url" | "input_image":
                block = image_block(image_url_of(part))
            case "file" | "input_file":
                block = document_block(object_at(part, "file") or part)
        if block is None:
            self.dropped.append(f"{kind} part")
        return block or text_block(placeholder(kind))


class RequestSettings(NamedTuple):
    """The settings that the two APIs spell differently."""

    max_tokens: int | None
    reasoning: Json
    output_format: Json
    stop_sequences: Sequence[str] = ()


class BaseInbound(ABC):
    def __init__(self, body: Request) -> None:
        self._body = body
        self._model: str = self._body.get("model", str) or ""
        self._conversation = conversation = ConversationBuilder()
        self._translation_error: str | None = None
        self.continues = False
        conversation.tools.declare(self._body.get("tools"))
        try:
            self._read_history()
        except ApiError as error:
            self._translation_error = error.message
        self.request = self._as_messages(self._read_settings())
        self.dropped = list(dict.fromkeys(conversation.tools.dropped + conversation.dropped))
        # Only its tools are needed from here on.
        conversation.messages, conversation.system = [], []

    def release(self) -> None:
        self._body.release()
        self.request.release()

    def read_efforts(self) -> RequestedEfforts:
        return RequestedEfforts(string_at(self._read_settings().reasoning, "effort") or None)

    def check_translatable(self) -> None:
        if self._translation_error:
            raise ApiError(400, self._translation_error)

    @staticmethod
    def identify(headers: Mapping[str, str]) -> tuple[str | None, str | None]:
        session = headers.get("session-id") or headers.get("session_id") or None
        thread = headers.get("thread-id") or None
        if session is None or thread == session:
            return session or thread, None
        return session, thread

    @staticmethod
    def error_body(status: int, message: str) -> bytes:
        return jsonio.encode({"error": provider_errors.error_object(status, message)})

    @abstractmethod
    def _read_history(self) -> None: ...

    @abstractmethod
    def _read_settings(self) -> RequestSettings: ...

    def _as_messages(self, settings: RequestSettings) -> Request:
        original, conversation = self._body, self._conversation
        if settings.output_format.get("type") == "json_object":
            conversation.system.append(text_block(_ANY_JSON))
        conversation.finish()
        tools, tool_choice = self._read_tools()
        schema = schemas.for_claude_output(object_at(flattened(settings.output_format), "schema"))
        output = present(
            effort=_EFFORTS.get(string_at(settings.reasoning, "effort")),
            format={"type": "json_schema", "schema": schema} if schema else None,
        )
        temperature = original.get("temperature", float)
        return Request({}).replace(
            model=self._model,
            max_tokens=settings.max_tokens,
            system=conversation.system or None,
            messages=conversation.messages,
            tools=tools or None,
            tool_choice=tool_choice,
            thinking=_thinking(settings.reasoning),
            output_config=output or None,
            stop_sequences=settings.stop_sequences or None,
            # Claude's temperature is at most 1, and it refuses `top_p` alongside it.
            temperature=temperature and min(temperature, 1),
            top_p=original.get("top_p", float) if temperature is None else None,
            service_tier=_SERVICE_TIERS.get(original.get("service_tier", str)),
            stream=original.get("stream") is True or None,
        )

    def _read_tools(self) -> tuple[list[Json], Json | None]:
        declared = self._conversation.tools
        tools = {n: tool for n, tool in declared.definitions.items() if n not in declared.removed}
        mode = self._body.get("tool_choice", str) or "auto"
        wanted = flattened(self._body.get("tool_choice", Json) or {})
        if wanted.get("type") == "allowed_tools":
            allowed = {self._chosen_name(flattened(t)) for t in objects_in(wanted.get("tools"))}
            tools = {name: tool for name, tool in tools.items() if name in allowed}
            mode, wanted = string_at(wanted, "mode"), {}
        choice: Json = {"type": _MODES.get(mode, "auto")}
        if wanted:
            choice = {"type": "tool", "name": self._chosen_name(wanted)}
            if choice["name"] not in tools:
                self._translation_error = unavailable_tool(f"the tool {choice['name']!r}")
        elif not tools:
            if mode == "required":
                self._translation_error = unavailable_tool("a provider's own tool")
            return [], None
        if self._body.get("parallel_tool_calls") is False and choice["type"] != "none":
            choice["disable_parallel_tool_use"] = True
        return list(tools.values()), None if choice == {"type": "auto"} else choice

    def _chosen_name(self, choice: Json) -> str:
        tool = ClientTool.named_in(choice)
        return self._conversation.tools.name_of(tool) if tool.name else string_at(choice, "type")


def _thinking(reasoning: Json) -> Json | None:
    if reasoning.get("effort") == "none":
        return {"type": "disabled"}
    if reasoning.get("summary"):
        return {"type": "adaptive", "display": "summarized"}
    return {"type": "adaptive"} if reasoning.get("effort") else None
