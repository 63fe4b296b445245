"""A Messages reply, written for a Chat Completions client."""

from shunt.wire import jsonio
from shunt.wire.bridge.function_tools import ClientTools, free_form_text
from shunt.wire.bridge.writer import CUT_SHORT, OpenBlock, ReplyWriter
from shunt.wire.json_values import present, string_at
from shunt.wire.jsonio import Json
from shunt.wire.usage import CHAT_COUNTS, usage_to_openai

_FINISH_REASONS = dict.fromkeys(CUT_SHORT, "length") | {
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}


class ChatWriter(ReplyWriter):
    def __init__(self, model: str, tools: ClientTools, created: int, streams_usage: bool) -> None:
        super().__init__(model, tools, created)
        self._streams_usage = streams_usage
        self._text = ""
        self._reasoning = ""
        self._details: list[Json] = []
        self._calls: list[Json] = []

    def _begin(self) -> None:
        self._send_delta({"role": "assistant"})

    def _open(self, block: OpenBlock) -> None:
        if block.kind == "tool_use" and block.tool.kind != "custom":
            self._send_call(_call(block, ""))

    def _write(self, block: OpenBlock, piece: str) -> None:
        if block.kind == "text":
            self._send_delta({"content": piece})
        elif block.is_thinking:
            self._send_delta({"reasoning_content": piece})
        elif block.tool.kind != "custom":
            self._send_call({"function": {"arguments": piece}})

    def _close(self, block: OpenBlock) -> None:
        if block.kind == "text":
            self._text += block.text
        elif block.is_thinking:
            self._reasoning += block.text
            # OpenRouter's field: clients that keep reasoning know to send it back.
            index = len(self._details)
            detail = {"type": "reasoning.encrypted", "data": block.packed(), "index": index}
            self._send_delta({"reasoning_details": [detail]})
            self._details.append(detail)
        else:
            call = _call(block, block.text)
            if block.tool.kind == "custom":
                self._send_call(call)
            self._calls.append(call)

    def _finish(self) -> None:
        self._send_delta({}, self._finish_reason())
        if self._streams_usage:
            self._send_chunk(choices=[], usage=usage_to_openai(self._usage, CHAT_COUNTS))
        self._send(b"[DONE]")

    def _fail(self, error: Json) -> None:
        self._send(jsonio.encode({"error": error}))

    def _whole(self) -> Json:
        message = {"role": "assistant", "content": self._text or None, "refusal": None} | present(
            reasoning_content=self._reasoning or None,
            reasoning_details=self._details or None,
            tool_calls=self._calls or None,
        )
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason()}
        usage = usage_to_openai(self._usage, CHAT_COUNTS)
        return self._head("chat.completion") | {"choices": [choice], "usage": usage}

    def _finish_reason(self) -> str:
        return _FINISH_REASONS.get(self._stop_reason, "stop")

    def _head(self, kind: str) -> Json:
        reply_id = f"chatcmpl-{self._id}"
        return {"id": reply_id, "object": kind, "created": self._created, "model": self._model}

    def _send_call(self, call: Json) -> None:
        self._send_delta({"tool_calls": [{"index": len(self._calls), **call}]})

    def _send_delta(self, delta: Json, finish_reason: str | None = None) -> None:
        self._send_chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _send_chunk(self, **fields: object) -> None:
        self._send(jsonio.encode(self._head("chat.completion.chunk") | fields))

    def _send(self, data: bytes) -> None:
        self._frames.append(b"data: %s\n\n" % data)


def _call(block: OpenBlock, arguments: str) -> Json:
    kind, given = "function", {"arguments": arguments}
    if block.tool.kind == "custom":
        kind, given = "custom", {"input": free_form_text(arguments)}
    call_id = string_at(block.start, "id")
    return {"id": call_id, "type": kind, kind: {"name": block.tool.name} | given}
