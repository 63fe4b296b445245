"""Writing a Messages reply for a client: the part that Chat and Responses share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from shunt.wire import jsonio, provider_errors
from shunt.wire.bridge.function_tools import ClientTool, ClientTools
from shunt.wire.ids import unique_reply_id
from shunt.wire.json_values import json_text, object_at, string_at
from shunt.wire.jsonio import Json
from shunt.wire.message import DELTA_FIELDS, DELTA_TYPES, THINKING, SizeLimit, events_of
from shunt.wire.reasoning_state import pack_block

CUT_SHORT = ("max_tokens", "model_context_window_exceeded")

# The block types that a client can use, and the field that holds each one's content. The provider's
# own tool calls and their results have no equivalent.
_CONTENT_FIELDS = {block: DELTA_FIELDS[delta] for block, delta in DELTA_TYPES.items()}
_CONTENT_FIELDS["redacted_thinking"] = ""


@dataclass
class OpenBlock:
    kind: str
    start: Json
    # Meaningful for a `tool_use` block only.
    tool: ClientTool
    signature: str
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def is_thinking(self) -> bool:
        return self.kind in THINKING

    def packed(self) -> str:
        """A thinking block as one string, for the client to hand back."""
        if self.kind == "redacted_thinking":
            return pack_block(self.start)
        return pack_block({"type": "thinking", "thinking": self.text, "signature": self.signature})


class ReplyWriter(ABC):
    """Turns Messages events, even malformed ones, into ordered calls of its abstract methods."""

    def __init__(self, model: str, tools: ClientTools, created: int) -> None:
        self._model = model
        self._tools = tools
        self._created = created
        self._id = ""
        self._usage: Json = {}
        self._stop_reason = ""
        self._size_limit = SizeLimit()
        self._frames: list[bytes] = []
        self._block: OpenBlock | None = None
        self._block_index: object = None
        self._ended = False

    def feed(self, event: Json) -> bytes:
        if not self._ended and event.get("type") != "ping":
            self._read(event)
        frames, self._frames = self._frames, []
        return b"".join(frames)

    def whole(self, message: Json) -> bytes:
        for event in events_of(message):
            self.feed(event)
        return jsonio.encode(self._whole())

    def _read(self, event: Json) -> None:
        if not self._id:
            message = object_at(event, "message")
            self._id = unique_reply_id(message.get("id"))
            self._usage = dict(object_at(message, "usage"))
            self._begin()
        is_current = event.get("index") == self._block_index
        match event.get("type"):
            case "content_block_delta" if self._block and is_current:
                delta = object_at(event, "delta")
                if signature := string_at(delta, "signature"):
                    self._block.signature += self._size_limit.count_text(signature)
                self._add(self._block, string_at(delta, _CONTENT_FIELDS[self._block.kind]))
            case "content_block_start":
                self._end_block()
                self._block_index = event.get("index")
                self._start_block(object_at(event, "content_block"))
            case "content_block_stop" if is_current:
                self._end_block()
            case "message_delta":
                counts = object_at(event, "usage").items()
                self._usage |= {name: count for name, count in counts if count is not None}
                reason = string_at(object_at(event, "delta"), "stop_reason")
                self._stop_reason = reason or self._stop_reason
            case "message_stop":
                self._end_block()
                self._ended = True
                self._finish()
            case "error":
                self._ended = True
                self._fail(provider_errors.error_object(*provider_errors.read_failure(event)))

    def _start_block(self, start: Json) -> None:
        kind = string_at(start, "type")
        if kind in _CONTENT_FIELDS:
            self._size_limit.count_block()
            tool = self._tools.tool_named(string_at(start, "name"))
            self._block = OpenBlock(kind, start, tool, string_at(start, "signature"))
            self._open(self._block)
            self._add(self._block, string_at(start, _CONTENT_FIELDS[kind]))

    def _add(self, block: OpenBlock, piece: str) -> None:
        if piece:
            block.pieces.append(self._size_limit.count_text(piece))
            self._write(block, piece)

    def _end_block(self) -> None:
        block, self._block = self._block, None
        if block:
            # Clients parse the arguments, so a call without any still needs `{}`.
            if block.kind == "tool_use" and not block.pieces:
                self._add(block, json_text(object_at(block.start, "input")))
            self._close(block)

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _open(self, block: OpenBlock) -> None: ...

    @abstractmethod
    def _write(self, block: OpenBlock, piece: str) -> None: ...

    @abstractmethod
    def _close(self, block: OpenBlock) -> None: ...

    @abstractmethod
    def _finish(self) -> None: ...

    @abstractmethod
    def _fail(self, error: Json) -> None: ...

    @abstractmethod
    def _whole(self) -> Json:
        """The finished reply as one object."""
