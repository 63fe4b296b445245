"""A Messages reply, written for a Responses client."""

from shunt.wire import sse
from shunt.wire.bridge.function_tools import ClientTools, free_form_text
from shunt.wire.bridge.writer import CUT_SHORT, OpenBlock, ReplyWriter
from shunt.wire.json_values import parse_object, present, string_at
from shunt.wire.jsonio import Json
from shunt.wire.tool_ids import short_hash
from shunt.wire.usage import RESPONSES_COUNTS, usage_to_openai

# Marks the ids of items that shunt wrote, which no provider has stored.
SHUNT_ID_MARK = "_shunt"

_INCOMPLETE = dict.fromkeys(CUT_SHORT, "max_output_tokens") | {"refusal": "content_filter"}
_CALL_ITEMS = {
    "function": ("function_call", "fc"),
    "custom": ("custom_tool_call", "ctc"),
    "tool_search": ("tool_search_call", "tsc"),
}


class ResponsesWriter(ReplyWriter):
    def __init__(self, model: str, tools: ClientTools, created: int, echoed: Json) -> None:
        super().__init__(model, tools, created)
        self._echoed = echoed
        self._sequence = 0
        self._output: list[Json] = []
        self._item: Json = {}
        # Finished text whose item stays open, because citations split an answer into blocks.
        self._held_text: str | None = None

    def _begin(self) -> None:
        for step in ("created", "in_progress"):
            self._send(f"response.{step}", response=self._response("in_progress"))

    def _open(self, block: OpenBlock) -> None:
        if block.kind == "text":
            return
        self._end_message("commentary" if block.kind == "tool_use" else None)
        if block.is_thinking:
            self._add_item("reasoning", "rs", summary=[])
            return
        tool = block.tool
        fields: Json = {"execution": "client", "arguments": {}}
        if tool.kind != "tool_search":
            fields = present(name=tool.name, namespace=tool.namespace or None)
            fields["input" if tool.kind == "custom" else "arguments"] = ""
        self._add_item(*_CALL_ITEMS[tool.kind], call_id=string_at(block.start, "id"), **fields)

    def _write(self, block: OpenBlock, piece: str) -> None:
        if block.kind == "text":
            if self._held_text is None:
                self._held_text = ""
                self._add_item("message", "msg", role="assistant", content=[])
                self._item_event("content_part.added", content_index=0, part=_output_text(""))
            self._item_event("output_text.delta", content_index=0, delta=piece, logprobs=[])
        elif block.is_thinking:
            if len(block.pieces) == 1:
                self._item_event("reasoning_summary_part.added", summary_index=0, part=_summary(""))
            self._item_event("reasoning_summary_text.delta", summary_index=0, delta=piece)
        elif block.tool.kind == "function":
            self._item_event("function_call_arguments.delta", delta=piece)

    def _close(self, block: OpenBlock) -> None:
        text = block.text
        if block.kind == "text":
            if self._held_text is not None:
                self._held_text += text
        elif block.is_thinking:
            summary = [_summary(text)] if text else []
            for part in summary:
                self._item_event("reasoning_summary_text.done", summary_index=0, text=text)
                self._item_event("reasoning_summary_part.done", summary_index=0, part=part)
            self._end_item(summary=summary, encrypted_content=block.packed())
        else:
            self._end_call(block)

    def _end_call(self, block: OpenBlock) -> None:
        arguments = parse_object(block.text)
        status = "incomplete" if arguments is None else "completed"
        if block.tool.kind == "function":
            self._item_event("function_call_arguments.done", arguments=block.text)
            self._end_item(arguments=block.text, status=status)
        elif block.tool.kind == "custom":
            text = free_form_text(block.text)
            self._item_event("custom_tool_call_input.delta", delta=text)
            self._item_event("custom_tool_call_input.done", input=text)
            self._end_item(input=text, status=status)
        else:
            self._end_item(arguments=arguments or {}, status=status)

    def _end_message(self, phase: str | None) -> None:
        text, self._held_text = self._held_text, None
        if text is not None:
            self._item_event("output_text.done", content_index=0, text=text, logprobs=[])
            self._item_event("content_part.done", content_index=0, part=_output_text(text))
            self._end_item(**present(content=[_output_text(text)], phase=phase))

    def _finish(self) -> None:
        self._end_message(None)
        response = self._whole()
        self._send(f"response.{response['status']}", response=response)

    def _fail(self, error: Json) -> None:
        # The SDKs raise on the first event, and Codex reads only the second.
        brief = {"code": error["code"] or "server_error", "message": error["message"]}
        if error["type"] == "invalid_request_error" and not error["code"]:
            brief["code"] = "invalid_prompt"
        self._send("error", **brief, param=None, error=error)
        self._send("response.failed", response=self._response("failed") | {"error": brief})

    def _whole(self) -> Json:
        reason = _INCOMPLETE.get(self._stop_reason)
        return self._response("incomplete" if reason else "completed") | {
            "incomplete_details": reason and {"reason": reason},
            "usage": usage_to_openai(self._usage, RESPONSES_COUNTS),
        }

    def _response(self, status: str) -> Json:
        return {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": self._created,
            "status": status,
            "model": self._model,
            "output": self._output,
            "error": None,
            "incomplete_details": None,
            "usage": None,
            **self._echoed,
        }

    def _add_item(self, kind: str, id_prefix: str, **fields: object) -> None:
        index = len(self._output)
        item_id = f"{id_prefix}{SHUNT_ID_MARK}{short_hash(f'{self._id} {index}', 32)}"
        self._item = {"type": kind, "id": item_id, "status": "in_progress", **fields}
        self._send("response.output_item.added", output_index=index, item=self._item)

    def _end_item(self, **fields: object) -> None:
        item = self._item | {"status": "completed"} | fields
        self._send("response.output_item.done", output_index=len(self._output), item=item)
        self._output.append(item)

    def _item_event(self, step: str, **fields: object) -> None:
        place = {"item_id": self._item["id"], "output_index": len(self._output)}
        self._send(f"response.{step}", **place, **fields)

    def _send(self, kind: str, **fields: object) -> None:
        self._frames.append(sse.event({"type": kind, "sequence_number": self._sequence, **fields}))
        self._sequence += 1


def _output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _summary(text: str) -> Json:
    return {"type": "summary_text", "text": text}
