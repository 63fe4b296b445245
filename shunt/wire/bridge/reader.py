"""Reading an upstream's reply as Messages events: the part that Chat and Responses share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shunt.wire import jsonio, provider_errors
from shunt.wire.api import Destination
from shunt.wire.bridge.text_filters import StopCutter, ThinkSplitter
from shunt.wire.errors import ApiError, UpstreamError
from shunt.wire.ids import unique_reply_id
from shunt.wire.json_values import parse_object, string_at
from shunt.wire.jsonio import Json
from shunt.wire.message import DELTA_FIELDS, DELTA_TYPES, Accumulator, SizeLimit, error_event
from shunt.wire.tool_ids import CallIds
from shunt.wire.usage import CHAT_COUNTS, Usage, usage_from_openai

_THINKING_START = {"type": "thinking", "thinking": "", "signature": ""}


@dataclass(eq=False)
class PendingBlock:
    """A content block whose pieces are buffered until the blocks before it are finished."""

    start: Json
    pieces: list[str] = field(default_factory=list)
    sent: int = 0
    started: bool = False
    closed: bool = False
    signature: str = ""

    @property
    def kind(self) -> str:
        return str(self.start["type"])

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def is_whole_call(self) -> bool:
        if self.kind != "tool_use" or not self.pieces or self.pieces[-1].rstrip()[-1:] != "}":
            return False
        return parse_object(self.text) is not None


class ReplyBuilder:
    """Builds Messages events, one block at a time, from pieces that arrive in any order."""

    def __init__(
        self,
        ids: CallIds | None = None,
        client_names: Mapping[str, str] | None = None,
        stop_sequences: Sequence[str] = (),
        think_tag_signature: str | None = None,
    ) -> None:
        """Given a `think_tag_signature`, text in `<think>` tags becomes thinking signed with it."""
        self._splitter = ThinkSplitter() if think_tag_signature else None
        self._think_tag_signature = think_tag_signature or ""
        self._tagged_thinking: PendingBlock | None = None
        self._ids = ids or CallIds()
        self._client_names = client_names or {}
        self._stop_sequences = stop_sequences
        self._cutter = StopCutter(stop_sequences)
        self._size_limit = SizeLimit()
        self._events: list[Json] = []
        self._pending: deque[PendingBlock] = deque()
        self._text_block: PendingBlock | None = None
        self._index = 0
        self.begun = False
        self.usage = self._usage_sent = usage_from_openai({}, CHAT_COUNTS)
        self.has_calls = False
        self.refused = False
        self.ended = False
        self.failure: tuple[int, str] | None = None

    def begin(self, upstream_id: str, model: str) -> None:
        if self.begun:
            return
        self.begun, self._usage_sent = True, self.usage
        message: Json = {
            "id": f"msg_{unique_reply_id(upstream_id)}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": self.usage,
        }
        self._events.append({"type": "message_start", "message": message})

    def add_usage(self, fields: Json) -> None:
        # A new object, since events that have not been taken yet refer to the old one.
        self.usage = self.usage | fields

    def add_text(self, piece: str) -> None:
        """Add to the current text block, or start one."""
        reasoning, text = self._splitter.feed(piece) if self._splitter else ("", piece)
        self._write_split(reasoning, text)

    def end_text(self) -> None:
        if self._splitter:
            self._write_split(*self._splitter.release())
        self._end_tagged_thinking()
        self._write_text(self._cutter.release())
        if self._text_block:
            self.close(self._text_block)
            self._text_block = None

    def open_thinking(self) -> PendingBlock:
        return self._open(_THINKING_START)

    def open_call(self, call_id: str, name: str) -> PendingBlock:
        self.has_calls = True
        name = self._client_names.get(name, name)
        call_id = self._ids.claim(call_id)
        return self._open({"type": "tool_use", "id": call_id, "name": name, "input": {}})

    def write(self, pending: PendingBlock, piece: str) -> None:
        if piece and not pending.closed:
            pending.pieces.append(self._size_limit.count_text(piece))

    def close(self, pending: PendingBlock, signature: str = "") -> None:
        if not pending.closed:
            pending.closed, pending.signature = True, signature

    def finish(self, reason: str | None = None, stopped_at: str | None = None) -> None:
        """End the reply. With no `reason`, its content decides the stop reason."""
        self.end_text()
        for pending in self._pending:
            self.close(pending)
        self._flush()
        sequence = self._cutter.found
        if sequence is None and stopped_at in self._stop_sequences:
            sequence = stopped_at
        if sequence is not None:
            reason = "stop_sequence"
        elif reason is None:
            reason = "tool_use" if self.has_calls else "refusal" if self.refused else "end_turn"
        self._send_usage({"stop_reason": reason, "stop_sequence": sequence})
        self._events.append({"type": "message_stop"})
        self.ended = True

    def flush_usage(self) -> None:
        """Pass on the usage reported so far: a reply that never finishes is billed all the same."""
        self._flush()
        if self.begun and self.usage != self._usage_sent:
            self._send_usage({"stop_reason": None, "stop_sequence": None})

    def fail(self, status: int, message: str) -> None:
        self.flush_usage()
        self._events.append(error_event(status, message))
        self.failure = (status, message)
        self.ended = True

    def take(self) -> list[Json]:
        if not self.ended:
            self._flush()
        events, self._events = self._events, []
        return events

    def _open(self, start: Json) -> PendingBlock:
        self.end_text()
        self._size_limit.count_block()
        pending = PendingBlock(start)
        if self._cutter.found is None:
            self._pending.append(pending)
        return pending

    def _write_split(self, reasoning: str, text: str) -> None:
        if reasoning:
            if self._tagged_thinking is None:
                self._size_limit.count_block()
                self._tagged_thinking = PendingBlock(_THINKING_START)
                self._pending.append(self._tagged_thinking)
            self.write(self._tagged_thinking, reasoning)
        if text and self._cutter.found is None:
            self._end_tagged_thinking()
            self._write_text(self._cutter.feed(text))

    def _end_tagged_thinking(self) -> None:
        if self._tagged_thinking:
            self.close(self._tagged_thinking, self._think_tag_signature)
            self._tagged_thinking = None

    def _write_text(self, piece: str) -> None:
        if not piece:
            return
        if self._text_block is None:
            self._text_block = PendingBlock({"type": "text", "text": ""})
            self._pending.append(self._text_block)
        self.write(self._text_block, piece)

    def _flush(self) -> None:
        while self._pending:
            pending = self._pending[0]
            self._send_pieces(pending)
            # Chat never marks the end of a call, but arguments that parse must be complete.
            if not (pending.closed or (len(self._pending) > 1 and pending.is_whole_call)):
                return
            if pending.signature:
                self._send_delta("signature_delta", pending.signature)
            self._send("stop")
            pending.closed = True
            self._pending.popleft()
            self._index += 1

    def _send_pieces(self, pending: PendingBlock) -> None:
        if not pending.started:
            pending.started = True
            self._send("start", content_block=pending.start)
        piece = "".join(pending.pieces[pending.sent :])
        # Input must be an object, and some servers write `null` for none.
        if pending.kind == "tool_use" and not pending.sent and not piece.lstrip().startswith("{"):
            return
        if piece:
            pending.sent = len(pending.pieces)
            self._send_delta(DELTA_TYPES[pending.kind], piece)

    def _send_delta(self, kind: str, piece: str) -> None:
        self._send("delta", delta={"type": kind, DELTA_FIELDS[kind]: piece})

    def _send_usage(self, ending: Json) -> None:
        self._usage_sent = self.usage
        self._events.append({"type": "message_delta", "delta": ending, "usage": self.usage})

    def _send(self, step: str, **fields: Json) -> None:
        self._events.append({"type": f"content_block_{step}", "index": self._index, **fields})


class ReplyReader(ABC):
    def __init__(self, dest: Destination, reply: ReplyBuilder | None = None) -> None:
        """Without a `reply` to build, it only observes a stream that is relayed untranslated."""
        self._dest = dest
        self._reply = reply or ReplyBuilder()
        self._observe_only = reply is None

    def feed(self, data: bytes) -> list[Json]:
        data = data.strip()
        if self._reply.ended or not data:
            return []
        if data == b"[DONE]":
            self._read_end(announced=True)
        elif (event := jsonio.decode_or(data, Json, None)) is not None:
            self._read_event(event)
        elif not self._observe_only:
            # Skipping it could leave a hole in a call's arguments.
            self._reply.fail(502, "the upstream sent an event that is not a JSON object")
        return self._reply.take()

    def end(self) -> list[Json]:
        if not self._reply.ended:
            self._read_end(announced=False)
        if not self._reply.ended:
            self._reply.flush_usage()
        return self._reply.take()

    def whole(self, body: bytes) -> Json:
        self._read_whole(jsonio.decode_or(body, Json, {}))
        if self._reply.failure:
            raise UpstreamError(*self._reply.failure)
        if not self._reply.ended:
            raise ApiError(502, "sent a response with no finished reply in it")
        message = Accumulator()
        for event in self._reply.take():
            message.feed(event)
        return message.message()

    def _begin(self, head: Json) -> None:
        self._reply.begin(string_at(head, "id"), self._dest.model)

    def _fail(self, head: Json, error: Json) -> None:
        # Usage can be reported only inside a message, so a billed failure must begin one.
        if Usage.read(self._reply.usage) != Usage():
            self._begin(head)
        self._reply.fail(*provider_errors.read_failure(error))

    @abstractmethod
    def _read_event(self, event: Json) -> None: ...

    @abstractmethod
    def _read_end(self, announced: bool) -> None:
        """Handle the end of the stream. `announced` is true if it ended with `[DONE]`."""

    @abstractmethod
    def _read_whole(self, body: Json) -> None: ...
