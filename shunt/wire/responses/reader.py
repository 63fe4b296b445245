"""A Responses reply, read as Messages."""

from dataclasses import dataclass

from shunt.wire.api import Destination
from shunt.wire.bridge.reader import PendingBlock, ReplyBuilder, ReplyReader
from shunt.wire.json_values import arguments_text, object_at, objects_in, present, string_at
from shunt.wire.jsonio import Json
from shunt.wire.reasoning_state import pack_state
from shunt.wire.usage import is_billed_search, search_usage, usage_of_response

_ITEM_OF_DELTA = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
# Calls that the client runs, and the field that holds each one's input.
_CALL_INPUTS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "tool_search_call": "arguments",
    "apply_patch_call": "operation",
    "local_shell_call": "action",
}
_PARAGRAPH = "\n\n"


@dataclass(eq=False)
class _OutputItem:
    kind: str
    id: str
    pending: PendingBlock | None = None
    # The text received so far.
    text: str = ""
    summary_index: object = 0
    # Whether its reasoning is the model's own text, rather than a summary.
    raw: bool = False
    done: bool = False


class ResponsesReader(ReplyReader):
    def __init__(self, dest: Destination, reply: ReplyBuilder | None = None) -> None:
        super().__init__(dest, reply)
        self._items: list[_OutputItem] = []
        self._by_index: dict[int, _OutputItem] = {}
        self._late_signatures: list[str] = []
        self._searches = 0

    def _read_event(self, event: Json) -> None:
        kind, response = string_at(event, "type"), object_at(event, "response")
        if kind in _ITEM_OF_DELTA:
            item_kind = _ITEM_OF_DELTA[kind]
            self._read_delta(self._find(event, item_kind, string_at(event, "item_id")), event)
        elif kind in ("error", "response.failed") or event.get("error"):
            self._reply.add_usage(usage_of_response(response))
            self._fail(response, response or event)
        elif kind in ("response.output_item.added", "response.output_item.done"):
            fields = object_at(event, "item")
            item = self._find(event, string_at(fields, "type"), string_at(fields, "id"))
            if kind.endswith("done"):
                self._complete(item, fields)
            elif item.kind == "function_call" and fields.get("name"):
                self._open_call(item, fields)
        elif kind in ("response.completed", "response.incomplete"):
            self._read_whole({"status": kind.removeprefix("response.")} | response)
        elif response:
            # Its usage is not read: until it ends, its tier is only the one that was requested.
            self._begin(response)

    def _read_end(self, announced: bool) -> None:
        """Only a closing event ends a response. Without one it was cut off, even after `[DONE]`."""

    def _read_whole(self, body: Json) -> None:
        status = body.get("status")
        if body.get("error") or status in ("failed", "cancelled"):
            self._reply.add_usage(usage_of_response(body))
            self._fail(body, body)
            return
        if status not in ("completed", "incomplete") and (status or "output" not in body):
            return
        self._begin(body)
        self._read_output(objects_in(body.get("output")))
        for item in self._items:
            self._sign(item, "")
        # Only calls need these, and clients treat the last block of other replies as the answer.
        for signature in self._late_signatures if self._reply.has_calls else ():
            self._reply.close(self._reply.open_thinking(), signature)
        self._reply.add_usage(usage_of_response(body))
        filtered = object_at(body, "incomplete_details").get("reason") == "content_filter"
        incomplete_reason = "refusal" if filtered else "max_tokens"
        self._reply.finish(incomplete_reason if status == "incomplete" else None)

    def _read_output(self, output: list[Json]) -> None:
        """Add what the stream omitted. Items are matched by order, as some servers change ids."""
        streamed = list(self._items)
        for fields in output:
            kind = string_at(fields, "type")
            item = next((item for item in streamed if item.kind == kind), None)
            if item:
                streamed.remove(item)
            self._complete(item or self._add(kind, string_at(fields, "id")), fields)

    def _find(self, event: Json, kind: str, item_id: str) -> _OutputItem:
        index = event.get("output_index")
        if isinstance(index, int):
            if index not in self._by_index or self._by_index[index].kind != kind:
                self._by_index[index] = self._add(kind, item_id)
            return self._by_index[index]
        # llama.cpp sends no `output_index`.
        candidates = (item for item in reversed(self._items) if item.kind == kind)
        found = next((item for item in candidates if item_id in ("", item.id)), None)
        return found or self._add(kind, item_id)

    def _add(self, kind: str, item_id: str) -> _OutputItem:
        self._begin({"id": item_id})
        # Some servers close raw reasoning last of all. The answer should not wait for that.
        if self._items and self._items[-1].raw:
            self._sign(self._items[-1], "")
        self._items.append(_OutputItem(kind, item_id))
        return self._items[-1]

    def _read_delta(self, item: _OutputItem, event: Json) -> None:
        if item.done:
            return
        piece = string_at(event, "delta")
        item.raw |= event["type"] == "response.reasoning_text.delta"
        self._reply.refused |= event["type"] == "response.refusal.delta"
        if event.get("summary_index", 0) != item.summary_index:
            item.summary_index = event.get("summary_index", 0)
            piece = _PARAGRAPH + piece if item.text else piece
        self._write(item, piece)

    def _write(self, item: _OutputItem, piece: str) -> None:
        item.text += piece
        if item.kind == "message":
            self._reply.add_text(piece)
            return
        if item.kind == "reasoning" and piece and not item.pending:
            item.pending = self._reply.open_thinking()
        if item.pending:
            self._reply.write(item.pending, piece)

    def _write_rest(self, item: _OutputItem, whole_text: str) -> None:
        if whole_text.startswith(item.text):
            self._write(item, whole_text[len(item.text) :])

    def _open_call(self, item: _OutputItem, fields: Json) -> PendingBlock:
        if item.pending is None:
            name = string_at(fields, "name") or item.kind.removesuffix("_call")
            item.pending = self._reply.open_call(string_at(fields, "call_id"), name)
            self._reply.write(item.pending, item.text)
        return item.pending

    def _complete(self, item: _OutputItem, fields: Json) -> None:
        if item.done:
            return
        content = objects_in(fields.get("content"))
        text = "".join(string_at(part, "text") or string_at(part, "refusal") for part in content)
        if item.kind == "message":
            self._reply.refused |= any(part.get("type") == "refusal" for part in content)
            self._write_rest(item, text)
            self._reply.end_text()
        elif item.kind == "reasoning":
            summaries = (string_at(part, "text") for part in objects_in(fields.get("summary")))
            item.id = string_at(fields, "id") or item.id
            item.raw |= bool(text) and not item.text
            self._write_rest(item, text or _PARAGRAPH.join(filter(None, summaries)))
            self._sign(item, string_at(fields, "encrypted_content"))
        elif item.kind in _CALL_INPUTS and fields.get("execution") != "server":
            given = fields.get(_CALL_INPUTS[item.kind])
            given = {"input": given} if item.kind == "custom_tool_call" else given
            pending = self._open_call(item, fields)
            self._write_rest(item, arguments_text(given))
            self._reply.close(pending)
        elif item.kind == "web_search_call" and is_billed_search(fields):
            self._searches += 1
            self._reply.add_usage(search_usage(self._searches))
        item.done = True

    def _sign(self, item: _OutputItem, encrypted: str) -> None:
        if item.kind != "reasoning" or not (item.pending or encrypted):
            return
        state = present(id=item.id or None, encrypted_content=encrypted or None, raw=item.raw)
        signature = pack_state(self._dest.account_id, state)
        item.pending = item.pending or self._reply.open_thinking()
        if item.pending.closed and encrypted:
            self._late_signatures.append(signature)
        self._reply.close(item.pending, signature)
