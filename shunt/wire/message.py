"""A Messages reply in its two forms, one object or a stream of events, and its size limit."""

from collections.abc import Iterator

from shunt.wire.errors import ApiError, error_type
from shunt.wire.json_values import json_text, object_at, parse_object
from shunt.wire.jsonio import Json
from shunt.wire.request import blocks_of

THINKING = ("thinking", "redacted_thinking")
# The user message that shunt puts before a history which begins with an assistant's.
FIRST_MESSAGE = "[The conversation begins.]"
# The result that shunt gives a tool call which the client left unanswered.
NO_RESULT = "[This call has no result.]"

# Delta type -> its field. The block has a field of the same name, except for tool input.
DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
# Block type -> the type of the deltas that carry its content.
DELTA_TYPES = {"text": "text_delta", "thinking": "thinking_delta", "tool_use": "input_json_delta"}

# About ten times the longest output of any model.
_MAX_CHARS = 16 * 1024 * 1024
# Added for each piece and each block, so that many tiny ones also reach the limit.
_PIECE_OVERHEAD, _BLOCK_OVERHEAD = 16, 256


def error_event(status: int, message: str) -> Json:
    """Anthropic's error object, which is both an error reply's body and a stream event."""
    return {"type": "error", "error": {"type": error_type(status), "message": message}}


def text_of(content: object) -> str:
    """The text blocks of decoded `content`, joined."""
    texts = (block.get("text") for block in blocks_of(content) if block.get("type") == "text")
    return "\n".join(text for text in texts if isinstance(text, str))


class Accumulator:
    """Builds the message that a stream's events add up to."""

    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, tuple[Json, dict[str, list[str]]]] = {}

    def feed(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": dict(message)}:
                self._message = dict(message)
            case {"type": "content_block_start", "index": int(at), "content_block": dict(block)}:
                self._blocks[at] = (block, {})
            case {"type": "content_block_delta", "index": int(at), "delta": {"type": str(kind)}}:
                field = DELTA_FIELDS.get(kind, "")
                if at in self._blocks and isinstance(piece := event["delta"].get(field), str):
                    self._blocks[at][1].setdefault(field, []).append(piece)
            case {"type": "message_delta"}:
                counts = {k: v for k, v in object_at(event, "usage").items() if v is not None}
                self._message |= object_at(event, "delta")
                self._message["usage"] = object_at(self._message, "usage") | counts

    def message(self) -> Json:
        content = []
        for start, pieces in self._blocks.values():
            block = start | {field: "".join(parts) for field, parts in pieces.items()}
            if "partial_json" in block:
                block["input"] = parse_object(str(block.pop("partial_json"))) or {}
            content.append(block)
        return self._message | {"content": content}


def events_of(message: Json) -> Iterator[Json]:
    """The stream that adds up to `message`."""
    ending = {name: message.get(name) for name in ("stop_reason", "stop_sequence")}
    yield {"type": "message_start", "message": message | dict.fromkeys(ending) | {"content": []}}
    for index, block in enumerate(blocks_of(message.get("content"))):
        start, deltas = dict(block), list[Json]()
        for kind, field in DELTA_FIELDS.items():
            if field in block:
                start[field] = ""
                deltas.append({"type": kind, field: block[field]})
        if "input" in block:
            start["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": json_text(block["input"])})
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": object_at(message, "usage")}
    yield {"type": "message_stop"}


class SizeLimit:
    """Raises `ApiError` once a reply is too long, so an endless stream cannot fill the memory."""

    def __init__(self) -> None:
        self._left = _MAX_CHARS

    def count_text(self, piece: str) -> str:
        self._left -= len(piece) + _PIECE_OVERHEAD
        if self._left < 0:
            raise ApiError(502, "sent a reply that is too long")
        return piece

    def count_block(self) -> None:
        self._left -= _BLOCK_OVERHEAD
        self.count_text("")
