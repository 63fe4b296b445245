"""A Responses client's request, such as Codex's."""

import re
from collections.abc import Sequence
from itertools import count
from typing import ClassVar

from msgspec import Raw

from shunt.wire import jsonio, sse
from shunt.wire.api import Destination, Kind, Outbound
from shunt.wire.bridge.adapt_request import edit_items, with_renamed_id
from shunt.wire.bridge.content import placeholder
from shunt.wire.bridge.function_tools import TOOL_SEARCH, ClientTool
from shunt.wire.bridge.inbound import BaseInbound, ConversationBuilder, RequestSettings
from shunt.wire.bridge.upstream import OrderedHistory, ThinkingStep
from shunt.wire.efforts import RequestedEfforts
from shunt.wire.errors import ApiError
from shunt.wire.json_values import object_at, objects_in, present, string_at, without
from shunt.wire.jsonio import Json
from shunt.wire.provider_errors import TOO_LONG_CODE, is_overflow, read_failure
from shunt.wire.reasoning_state import tag_signature, unpack_block, untag_signature
from shunt.wire.request import Request, blocks_of, text_block
from shunt.wire.responses.reader import ResponsesReader
from shunt.wire.responses.upstream import (
    adapt_request,
    get_reasoning_effort,
    reasoning_item,
    write_items,
)
from shunt.wire.responses.writer import SHUNT_ID_MARK, ResponsesWriter
from shunt.wire.tool_ids import CallIdMap

_STORED_STATE = ("previous_response_id", "conversation")
_CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_COMPACTION_ITEMS = ("compaction", "compaction_trigger")
_FAILED_OPENINGS = ("apply_patch verification failed", "Script failed")
_END_OF_HEADER = re.compile(r"^Output:", re.MULTILINE)
_OPENAI_CIPHERTEXT = re.compile(r"gAAAA[\w=-]+|[A-Za-z0-9_+/=-]{200,}")
_BAD_EXIT = re.compile(r"(?:Process exited with code|Exit code:) -?0*[1-9]")


class ResponsesInbound(BaseInbound):
    kind: ClassVar[Kind] = "responses"

    def __init__(self, body: Request) -> None:
        # What the history's `configuration_update` items set.
        self._effort_updates: list[str] = []
        self._updated_text: Json = {}
        super().__init__(body)
        self.continues |= any(self._body.get(name) for name in _STORED_STATE)
        if self.continues or self._body.get("prompt"):
            self._translation_error = (
                "this request refers to content that a Responses server stores, and its upstream "
                "is of another kind; send the whole history in `input`"
            )

    def read_efforts(self) -> RequestedEfforts:
        return RequestedEfforts(get_reasoning_effort(self._body), self._effort_updates)

    def writer(self, created: int = 0) -> ResponsesWriter:
        defaults = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        given = present(**{name: self._body.get(name) for name in defaults})
        return ResponsesWriter(self._model, self._conversation.tools, created, defaults | given)

    def ping(self) -> bytes:
        # Codex's idle timer ignores comments.
        return sse.event({"type": "keepalive"})

    def relay(self, dest: Destination, appended: Sequence[Json] = ()) -> Outbound:
        original = self._body
        if original.get("background") is True and original.get("stream") is not True:
            raise ApiError(400, "shunt cannot fetch a `background` reply later; set `stream` too")
        changes: Json = {"model": dest.model}
        given = original.get("input", list[Raw])
        if given is None:
            given = [jsonio.raw(item) for item in _items_in(original.get("input", str))]
        ids, reasoning = CallIdMap.valid(dest.dialect.max_call_id_length), ReasoningFilter(dest)
        updates, update_indexes = self._effort_updates, count()
        # Move effort to the top level if the config overrides it or the model takes no updates.
        moves_effort = bool(dest.effort) or dest.dialect.configuration_updates is False
        removed_count = len(updates) if moves_effort else dest.removed_update_count

        def edit(item: Json) -> Json | None:
            if _get_updated_effort(item) and next(update_indexes) < removed_count:
                return _without_effort(item)
            return reasoning.edit(_with_valid_id(item, ids))

        items = edit_items(given, dest, edit)
        items += write_items(OrderedHistory(appended, dest.dialect).entries, dest)
        if items != given:
            changes["input"] = items
        if moves_effort and updates:
            changes["reasoning"] = self._reasoning
        elif dest.initial_effort:
            changes["reasoning"] = self._reasoning | {"effort": dest.initial_effort}
        body = adapt_request(original.replace(**changes), dest, translated=False)
        effort = updates[-1] if removed_count < len(updates) else get_reasoning_effort(body)
        return Outbound(body.pieces(), ResponsesReader(dest), effort=effort)

    def restore(self, data: bytes, dest: Destination) -> bytes:
        # Most events are deltas, and need no decoding.
        if not any(key in data for key in (b'"model"', b'"reasoning"', b'"error"', b'"headers"')):
            return data
        event = jsonio.decode_or(data, Json, {})
        response = object_at(event, "response") or event
        items = [object_at(event, "item"), *objects_in(response.get("output"))]
        changed = sum(_tag_reasoning(item, dest) for item in items) > 0
        if response.get("model", self._model) != self._model:
            response["model"], changed = self._model, True
        # Codex takes another id than its own here for a sign that the account is flagged.
        for headers in (object_at(event, "headers"), object_at(response, "headers")):
            for name, value in headers.items():
                if name.lower().endswith("openai-model") and value == dest.model != self._model:
                    headers[name], changed = self._model, True
        error = object_at(response, "error")
        if error and error.get("code") != TOO_LONG_CODE and is_overflow(*read_failure(response)):
            error["code"], changed = TOO_LONG_CODE, True
        return jsonio.encode(event) if changed else data

    @property
    def _reasoning(self) -> Json:
        last_update = self._effort_updates[-1] if self._effort_updates else None
        return (self._body.get("reasoning", Json) or {}) | present(effort=last_update)

    def _read_settings(self) -> RequestSettings:
        text = self._updated_text or self._body.get("text", Json) or {}
        return RequestSettings(
            max_tokens=self._body.get("max_output_tokens", int),
            reasoning=self._reasoning,
            output_format=object_at(text, "format"),
        )

    def _read_history(self) -> None:
        self._conversation.add_message("system", self._body.get("instructions"))
        for item in _items_in(jsonio.decode(self._body.fields.get("input", b"[]"))):
            read_item(item, self._conversation)
            kind = string_at(item, "type")
            if kind == "configuration_update":
                self._effort_updates += filter(None, [_get_updated_effort(item)])
                self._updated_text = object_at(item, "text") or self._updated_text
            elif kind in _COMPACTION_ITEMS:
                self._translation_error = (
                    "this conversation uses OpenAI's remote compaction, whose encrypted summary "
                    "no other API can read; use an OpenAI model, or start a new session"
                )
            elif kind == "item_reference" or not (kind or "content" in item):
                self.continues |= "id" in item


def read_item(item: Json, conversation: ConversationBuilder) -> None:
    """Add one input item to `conversation`. Replay reads Codex's logs through this too."""
    call_id, by_client = string_at(item, "call_id"), item.get("execution") != "server"
    match kind := string_at(item, "type"):
        case "message" | "" if "content" in item:
            conversation.add_message(item.get("role"), item["content"])
        case "agent_message":
            conversation.add_message("user", _agent_message_parts(item))
        case "reasoning":
            # Reasoning that shunt did not pack is a Responses server's, and only it can read that.
            conversation.add_thinking(unpack_block(item.get("encrypted_content")))
        case "function_call":
            conversation.add_call(call_id, ClientTool.named_in(item), item.get("arguments"))
        case "custom_tool_call":
            conversation.add_call(call_id, ClientTool.named_in(item), item.get("input"))
        case "function_call_output" | "custom_tool_call_output":
            blocks = conversation.convert_content(item.get("output"))
            conversation.add_result(call_id, blocks, output_failed(item.get("output")))
        case "tool_search_call" if by_client:
            conversation.add_call(call_id, TOOL_SEARCH, item.get("arguments"))
        case "tool_search_output" if by_client:
            # Deferred tools are outside the prefix that Claude caches and binds its thinking to.
            found = conversation.tools.declare(item.get("tools"), found_by_search=True)
            blocks = [{"type": "tool_reference", "tool_name": name} for name in found]
            conversation.add_result(call_id, blocks or [text_block("No tools found.")])
        case "additional_tools":
            conversation.tools.declare(item.get("tools"))
        case "configuration_update":
            conversation.tools.update(object_at(item, "tools"))
        case _ if kind not in ("item_reference", ""):
            conversation.dropped.append(f"{kind} item")


def _agent_message_parts(item: Json) -> list[Json]:
    """What one of Codex's agents says to another. The tags show that no person typed it."""
    texts = (
        string_at(part, "text") or _readable(string_at(part, "encrypted_content"))
        for part in blocks_of(item.get("content"))
    )
    return [text_block(f"<agent_message>\n{''.join(texts)}\n</agent_message>")]


def _readable(encrypted: str) -> str:
    """OpenAI encrypts such a message. One by any other model is in the same field, as text."""
    return (
        placeholder("encrypted message") if _OPENAI_CIPHERTEXT.fullmatch(encrypted) else encrypted
    )


def output_failed(output: object) -> bool:
    """Whether a Codex tool failed. Outputs have no error flag, so this goes by their wording."""
    text = "\n".join(string_at(part, "text") for part in blocks_of(output))
    # The text after the header is the command's output, which may quote any exit code.
    header = _END_OF_HEADER.split(text, maxsplit=1)[0]
    return text.startswith(_FAILED_OPENINGS) or bool(_BAD_EXIT.search(header))


def _get_updated_effort(item: Json) -> str:
    """The effort that a `configuration_update` item sets. Empty for any other item."""
    is_update = item.get("type") == "configuration_update"
    return string_at(object_at(item, "reasoning"), "effort") if is_update else ""


def _without_effort(update: Json) -> Json | None:
    """The update without its effort, or None if it changes nothing else."""
    reasoning = without(object_at(update, "reasoning"), "effort")
    rest = present(**update | {"reasoning": reasoning or None})
    return rest if rest.keys() & {"reasoning", "text", "tools"} else None


def _with_valid_id(item: Json, ids: CallIdMap) -> Json:
    match item.get("type"):
        case "function_call" | "custom_tool_call":
            return with_renamed_id(item, "call_id", ids.call)
        case "function_call_output" | "custom_tool_call_output":
            return with_renamed_id(item, "call_id", ids.result)
    return item


def _items_in(given: object) -> list[Json]:
    return [{"role": "user", "content": given}] if isinstance(given, str) else objects_in(given)


def _tag_reasoning(item: Json, dest: Destination) -> bool:
    """Tag a reasoning item in place, so that it returns only to `dest`. False for other items."""
    if item.get("type") != "reasoning":
        return False
    item["encrypted_content"] = tag_signature(dest.account_id, string_at(item, "encrypted_content"))
    return True


class ReasoningFilter:
    """Drops the reasoning items that `dest` cannot read, and the ids that depend on them."""

    def __init__(self, dest: Destination) -> None:
        self._dest = dest
        self._dropped_reasoning = False

    def edit(self, item: Json) -> Json | None:
        if item.get("type") == "reasoning":
            readable = self._readable_reasoning(item)
            self._dropped_reasoning = readable is None
            return readable
        if item.get("role") != "assistant" and item.get("type") not in _CALLS:
            return item
        # If an item has an id, OpenAI requires the reasoning item that preceded it.
        if self._dropped_reasoning or SHUNT_ID_MARK in string_at(item, "id"):
            return without(item, "id")
        return item

    def _readable_reasoning(self, item: Json) -> Json | None:
        tagged = item.get("encrypted_content")
        if not tagged:
            # A reference to what the provider stores, unless shunt wrote the item.
            return None if SHUNT_ID_MARK in string_at(item, "id") else item
        if block := unpack_block(tagged):
            step = ThinkingStep(string_at(block, "thinking"), string_at(block, "signature"))
            return reasoning_item(step, self._dest)
        encrypted = untag_signature(tagged, self._dest.account_id)
        if encrypted is None:
            return None
        if encrypted:
            return item | {"encrypted_content": encrypted}
        return without(item, "encrypted_content")
