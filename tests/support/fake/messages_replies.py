"""A Reply as Anthropic's Messages API sends it."""

import json
from collections.abc import Iterator

from tests.support.fake.exchange import (
    Json,
    Reply,
    Request,
    argument_text,
    named_frame,
    new_id,
    pieces,
)
from tests.support.fake.seals import sign_thinking


def error(status: int, message: str) -> Json:
    kind = "not_found_error" if status == 404 else "invalid_request_error"
    return {"type": "error", "error": {"type": kind, "message": message}}


def _parsed(arguments: Json | str) -> Json:
    try:
        return json.loads(argument_text(arguments))
    except ValueError:
        return {}


def whole(request: Request, reply: Reply) -> Json:
    content: list[Json] = []
    if reply.thinking:
        signature = sign_thinking(request, reply.thinking)
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [
        {"type": "tool_use", "id": new_id("toolu_01"), "name": name, "input": _parsed(arguments)}
        for name, arguments in reply.calls
    ]
    stops = request.json.get("stop_sequences") or [None]
    return {
        "id": new_id("msg_01"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": reply.stop_reason,
        "stop_sequence": stops[0] if reply.stop == "stop_sequence" else None,
        "usage": {
            "input_tokens": reply.usage.input,
            "cache_creation_input_tokens": reply.usage.cache_write,
            "cache_read_input_tokens": reply.usage.cache_read,
            "output_tokens": reply.usage.output,
        },
    }


def frames(request: Request, reply: Reply) -> list[bytes]:
    return [named_frame(event) for event in _events(whole(request, reply), reply)]


def _events(message: Json, reply: Reply) -> Iterator[Json]:
    ending = {key: message[key] for key in ("stop_reason", "stop_sequence")}
    opening = dict.fromkeys(ending) | {
        "content": [],
        "usage": message["usage"] | {"output_tokens": 1},
    }
    yield {"type": "message_start", "message": message | opening}
    yield {"type": "ping"}
    arguments = (argument_text(arguments) for _, arguments in reply.calls)
    for index, block in enumerate(message["content"]):
        if block["type"] == "thinking":
            empty: Json = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        else:
            empty = {"input": {}}
            parts = ["", *pieces(next(arguments))]
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}
