"""A Chat Completions client's request."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from msgspec import Raw

from shunt.wire import jsonio
from shunt.wire.api import Destination, Kind, Outbound
from shunt.wire.bridge.adapt_request import edit_items, with_renamed_id
from shunt.wire.bridge.function_tools import ClientTool, flattened
from shunt.wire.bridge.inbound import BaseInbound, RequestSettings
from shunt.wire.bridge.upstream import OrderedHistory
from shunt.wire.chat.reader import ChatReader
from shunt.wire.chat.upstream import LIMIT_FIELDS, adapt_assistant, adapt_request, write_messages
from shunt.wire.chat.writer import ChatWriter
from shunt.wire.json_values import objects_in, string_at, strings_in, without
from shunt.wire.jsonio import Fields, Json
from shunt.wire.reasoning_state import unpack_block
from shunt.wire.request import Request
from shunt.wire.tool_ids import CallIdMap

# Messages has no equivalent of these, and a reply that ignored one would be useless.
_CHAT_ONLY_FIELDS = ("functions", "audio")


class ChatInbound(BaseInbound):
    kind: ClassVar[Kind] = "chat"

    def __init__(self, body: Request) -> None:
        super().__init__(body)
        self._stream_options: Json = self._body.get("stream_options", Json) or {}
        self._wants_usage = self._stream_options.get("include_usage") is True
        # shunt always requests usage, and removes it from the stream if the client did not.
        self._hides_usage = self._body.get("stream") is True and not self._wants_usage
        unsupported = [name for name in _CHAT_ONLY_FIELDS if self._body.get(name)]
        if (self._body.get("n", int) or 1) > 1:
            unsupported.append("n")
        if unsupported:
            name = unsupported[0]
            self._translation_error = f"`{name}` works only with a Chat Completions upstream"
        if "web_search_options" in body.fields:
            self.dropped.append("web_search_options")

    def writer(self, created: int = 0) -> ChatWriter:
        return ChatWriter(self._model, self._conversation.tools, created, self._wants_usage)

    def ping(self) -> bytes:
        return b": ping\n\n"

    def relay(self, dest: Destination, appended: Sequence[Json] = ()) -> Outbound:
        changes: Json = {"model": dest.model}
        if self._hides_usage:
            changes["stream_options"] = self._stream_options | {"include_usage": True}
        if (original := self._body.get("messages", list[Raw])) is not None:
            ids = CallIdMap.valid(dest.dialect.max_call_id_length)
            messages = edit_items(original, dest, partial(_adapt_message, dest=dest, ids=ids))
            messages += write_messages(OrderedHistory(appended, dest.dialect).entries, dest)
            if messages != original:
                changes["messages"] = messages
        body = adapt_request(self._body.replace(**changes), dest, translated=False)
        return Outbound(body.pieces(), ChatReader(dest), effort=body.get("reasoning_effort", str))

    def restore(self, data: bytes, dest: Destination) -> bytes:
        original = jsonio.decode_or(data, Fields, {})
        reply = dict(original)
        if self._hides_usage and "usage" in reply and "error" not in reply:
            if not jsonio.decode_or(reply["usage"], object, None):
                del reply["usage"]
            elif not jsonio.decode_or(reply.get("choices"), list[Raw], None):
                return b""
        if jsonio.decode_or(reply.get("model"), str, self._model) != self._model:
            reply["model"] = jsonio.raw(self._model)
        return data if reply == original else jsonio.encode(reply)

    def _read_settings(self) -> RequestSettings:
        original = self._body
        return RequestSettings(
            max_tokens=next(filter(None, (original.get(name, int) for name in LIMIT_FIELDS)), None),
            reasoning={"effort": original.get("reasoning_effort")},
            output_format=original.get("response_format", Json) or {},
            stop_sequences=strings_in(original.get("stop")),
        )

    def _read_history(self) -> None:
        conversation = self._conversation
        for message in objects_in(self._body.decode_messages()):
            role, content = message.get("role"), message.get("content")
            if role == "tool":
                blocks = conversation.convert_content(content)
                conversation.add_result(string_at(message, "tool_call_id"), blocks)
                continue
            for block in _thinking_in(message):
                conversation.add_thinking(block)
            conversation.add_message(role, content or message.get("refusal"))
            for call in map(flattened, objects_in(message.get("tool_calls"))):
                is_custom = call.get("type") == "custom"
                tool = ClientTool("custom" if is_custom else "function", string_at(call, "name"))
                given = call.get("input" if is_custom else "arguments")
                conversation.add_call(string_at(call, "id"), tool, given)


def _thinking_in(message: Json) -> list[Json]:
    details = objects_in(message.get("reasoning_details"))
    return [block for detail in details if (block := unpack_block(detail.get("data")))]


def _adapt_message(message: Json, dest: Destination, ids: CallIdMap) -> Json:
    if message.get("role") == "tool":
        return with_renamed_id(message, "tool_call_id", ids.result)
    if message.get("role") == "developer" and dest.dialect.developer_role is False:
        return message | {"role": "system"}
    if calls := objects_in(message.get("tool_calls")):
        message = message | {"tool_calls": [with_renamed_id(c, "id", ids.call) for c in calls]}
    # Reasoning that shunt packed came from another API, so this server cannot read it.
    if _thinking_in(message):
        message = without(message, "reasoning_details", "reasoning_content")
    return adapt_assistant(message, dest) if message.get("role") == "assistant" else message
