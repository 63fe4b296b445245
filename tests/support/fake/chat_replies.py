"""A Reply as a Chat Completions API sends it."""

from collections.abc import Iterator

from tests.support.fake.exchange import Json, Reply, Request, argument_text, encode, new_id, pieces

_FINISH_REASONS = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


def error(status: int, message: str) -> Json:
    kind = "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def whole(request: Request, reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None, "refusal": None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": new_id("call_"),
                "type": "function",
                "function": {"name": name, "arguments": argument_text(arguments)},
            }
            for name, arguments in reply.calls
        ]
    finish_reason = _FINISH_REASONS.get(reply.stop_reason, "stop")
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": reply.usage.prompt,
            "completion_tokens": reply.usage.output,
            "total_tokens": reply.usage.prompt + reply.usage.output,
            "prompt_tokens_details": {"cached_tokens": reply.usage.cache_read},
            "completion_tokens_details": {"reasoning_tokens": 0},
        },
    }


def frames(request: Request, reply: Reply) -> list[bytes]:
    completion = whole(request, reply)
    (choice,) = completion["choices"]

    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return completion | {"object": "chat.completion.chunk", "choices": choices, "usage": None}

    chunks = [*map(chunk, _deltas(choice["message"])), chunk({}, choice["finish_reason"])]
    if (request.json.get("stream_options") or {}).get("include_usage"):
        chunks.append(chunk({}) | {"choices": [], "usage": completion["usage"]})
    return [b"data: %b\n\n" % data for data in [*map(encode, chunks), b"[DONE]"]]


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    for key in ("reasoning_content", "content"):
        for piece in pieces(message.get(key) or ""):
            yield {key: piece}
    for index, call in enumerate(message.get("tool_calls", [])):
        function = call["function"]
        yield {"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]}
        for piece in pieces(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
