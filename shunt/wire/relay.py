"""Passing one upstream reply on to the client, translated or as it is."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from shunt.wire import jsonio, sse
from shunt.wire.agent_calls import AgentCallListener, AgentCallReader
from shunt.wire.api import Reader, Writer
from shunt.wire.errors import ApiError
from shunt.wire.json_values import count_at, object_at
from shunt.wire.jsonio import Json
from shunt.wire.message import Accumulator, error_event, events_of
from shunt.wire.provider_errors import read_failure
from shunt.wire.thinking import ThinkingFilter
from shunt.wire.usage import Usage

# Most of a Messages stream is these events, which an untranslated relay need not fully decode.
_CONTENT_DELTA = b"event: content_block_delta\n"
_CONTENT_DELTA_DATA = len(_CONTENT_DELTA + b"data:")
_WITH_USAGE = ("message_start", "message_delta")
_OUTPUT_FIELDS = ("text", "thinking", "partial_json")


class _Output(Struct, gc=False):
    text: str = ""
    thinking: str = ""
    partial_json: str = ""


class _ContentDelta(Struct, gc=False):
    delta: _Output


_NO_OUTPUT = _ContentDelta(_Output())


class Relay:
    """Converts a reply, and tracks its usage and whether it finished.

    With `restore`, both sides use the same API: the upstream's bytes pass through that function,
    and the reader only observes. Without it, the reply is read as Messages and rewritten.
    """

    def __init__(
        self,
        reader: Reader,
        writer: Writer,
        *,
        restore: Callable[[bytes], bytes] | None = None,
        thinking: ThinkingFilter | None = None,
        keep_content: bool = False,
        on_agent_call: AgentCallListener | None = None,
    ) -> None:
        self._agent_calls = AgentCallReader(on_agent_call) if on_agent_call else None
        self._reader = reader
        self._writer = writer
        self._restore = restore
        self._thinking = thinking
        self._keep_content = keep_content
        self._splitter = sse.Splitter()
        self._accumulator = Accumulator()
        self._whole: Json | None = None
        self._stopped = False
        self._closed = False
        self._has_output_count = False
        self.failed = False
        # The status and message of an error that the upstream itself reported.
        self.error: tuple[int, str] | None = None
        # `began`: an event other than a ping has arrived. `has_content`: a content block has.
        self.began = self.has_content = False
        # The size of the output so far, to estimate its tokens if the upstream reports none.
        self.output_bytes = 0

    @property
    def message(self) -> Json:
        """The reply so far. A stream's has content only with `keep_content`."""
        return self._accumulator.message() if self._whole is None else self._whole

    @property
    def client_message(self) -> Json:
        """`message` with its thinking as the client sees it, so that it can go in a history."""
        return self._thinking.whole(self.message) if self._thinking else self.message

    @property
    def usage(self) -> Usage:
        return Usage.read(object_at(self.message, "usage"))

    @property
    def finished(self) -> bool:
        """Whether the model has stopped."""
        return self._stopped or self._whole is not None

    @property
    def has_final_usage(self) -> bool:
        failed_whole = self.error and not self.failed
        has_ended = self.finished or bool(failed_whole)
        return self._has_output_count or (has_ended and not self.usage.is_empty)

    @property
    def over(self) -> bool:
        """Whether the stream has had its last event."""
        return self._closed or self.failed

    def whole(self, body: bytes, *, as_stream: bool = False) -> bytes:
        """Convert a JSON reply."""
        if jsonio.too_many_values(body):
            raise ApiError(502, f"sent a reply of over {jsonio.MAX_VALUES:,} values")
        self._whole = self._reader.whole(body)
        self.began, self.has_content = True, "content" in self._whole
        if not self.has_content:
            self.error = read_failure(self._whole)
        elif not self.usage.output:
            self.output_bytes = sum(_output_bytes(event) for event in events_of(self._whole))
        if self._agent_calls and self.has_content:
            for event in events_of(self._whole):
                self._agent_calls.feed(event)
        message = self.client_message
        if as_stream:
            return b"".join(map(self._writer.feed, events_of(message)))
        return self._restore(body) if self._restore else self._writer.whole(message)

    def as_whole(self) -> bytes:
        """The stream that was fed, as one JSON reply. Needs `keep_content`."""
        return self._writer.whole(self.client_message)

    def feed(self, chunk: bytes) -> bytes:
        """The client's frames for the events that `chunk` completes."""
        return b"".join(map(self._convert, self._splitter.feed(chunk)))

    def abandon(self) -> None:
        """Stop reading the stream, but collect the usage that the reader was holding back."""
        with suppress(ApiError):
            self._observe([e for e in self._reader.end() if e["type"] in _WITH_USAGE])

    def end(self, cause: str) -> bytes:
        """The client's last frames. If the reply did not finish, they are an error with `cause`."""
        try:
            return self._final_frames(cause)
        except ApiError:
            return self._fail(cause)

    def _final_frames(self, cause: str) -> bytes:
        frames = b"".join(map(self._convert, self._splitter.end()))
        remaining = self._observe(self._reader.end())
        if not self._restore:
            frames += self._write(remaining)
        if self.over:
            # The reader may report the cut-off itself. A relayed stream has not sent that yet.
            errors = [event for event in remaining if event["type"] == "error"]
            return frames + self._write(errors) if self._restore else frames
        if self._stopped:
            return frames + self._write([{"type": "message_stop"}])
        return frames + self._fail(cause)

    def _fail(self, cause: str) -> bytes:
        self.failed = True
        return self._writer.feed(error_event(502, cause))

    def _convert(self, frame: bytes) -> bytes:
        needs_deltas = self._keep_content or (self._agent_calls and self._agent_calls.needs_deltas)
        if self._restore and not needs_deltas and frame.startswith(_CONTENT_DELTA):
            self.began = self.has_content = True
            delta = jsonio.decode_or(frame[_CONTENT_DELTA_DATA:], _ContentDelta, _NO_OUTPUT).delta
            self.output_bytes += len((delta.text or delta.thinking or delta.partial_json).encode())
            return frame
        data = sse.payload(frame)
        if data is None:
            return frame if self._restore else b""
        events = self._observe(self._reader.feed(data))
        if self.failed and not self.error:
            self.error = next((read_failure(e) for e in events if e["type"] == "error"), None)
        if not self._restore:
            return self._write(events)
        restored = self._restore(data)
        if restored is data:
            return frame
        return sse.with_payload(frame, restored) if restored else b""

    def _observe(self, events: list[Json]) -> list[Json]:
        for event in events:
            kind = event["type"]
            self.began |= kind != "ping"
            if is_content := kind.startswith("content_block"):
                self.has_content = True
                self.output_bytes += _output_bytes(event)
                if self._agent_calls:
                    self._agent_calls.feed(event)
            if self._keep_content or not is_content:
                self._accumulator.feed(event)
                self._stopped |= bool(object_at(event, "delta").get("stop_reason"))
                self._has_output_count |= count_at(event.get("usage"), "output_tokens") > 0
                self._closed |= kind == "message_stop"
                self.failed |= kind == "error"
        return events

    def _write(self, events: list[Json]) -> bytes:
        if self._thinking:
            events = [filtered for event in events for filtered in self._thinking.feed(event)]
        return b"".join(map(self._writer.feed, events))


def _output_bytes(event: Json) -> int:
    pieces = map(object_at(event, "delta").get, _OUTPUT_FIELDS)
    return sum(len(piece.encode()) for piece in pieces if isinstance(piece, str))
