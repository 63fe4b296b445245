"""Server-sent events. A frame is one event's bytes, its closing blank line included."""

import re

from shunt.wire import jsonio
from shunt.wire.errors import ApiError

MAX_FRAME_BYTES = 32 * 1024 * 1024

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
# Equivalent if there is no CR, and several times faster.
_TWO_LFS = re.compile(rb"\n\n")


class Splitter:
    """Splits a byte stream into frames, wherever its chunks end."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        unsearched = max(len(self._buffer) - 2, 0)
        self._buffer += chunk
        large = len(self._buffer) > jsonio.FEW_VALUES_BYTES
        frames, start = [], 0
        blank_line = _TWO_LFS if self._buffer.find(b"\r", unsearched) < 0 else _BLANK_LINE
        for blank in blank_line.finditer(self._buffer, unsearched):
            frames.append(bytes(self._buffer[start : blank.end()]))
            start = blank.end()
        del self._buffer[:start]
        if len(self._buffer) > MAX_FRAME_BYTES or (large and any(map(_too_many_values, frames))):
            self._buffer.clear()
            raise ApiError(502, "sent an event that is too large")
        return frames

    def end(self) -> list[bytes]:
        """The last frame, if the stream stopped with only its blank line missing."""
        rest = bytes(self._buffer).rstrip(b"\r\n")
        if _too_many_values(rest):
            return []
        data = payload(rest)
        whole = data == b"[DONE]" or jsonio.decode_or(data, jsonio.Fields, None) is not None
        return [rest + b"\n\n"] if whole else []


def payload(frame: bytes) -> bytes | None:
    """The frame's data; None if it has none, as with a comment."""
    lines = [line[5:].removeprefix(b" ") for line in frame.splitlines() if line[:5] == b"data:"]
    return b"\n".join(lines) if lines else None


def with_payload(frame: bytes, data: bytes) -> bytes:
    """The same frame with other data."""
    others = [line for line in frame.splitlines() if line and line[:5] != b"data:"]
    return b"\n".join([*others, *(b"data: " + line for line in data.splitlines())]) + b"\n\n"


def event(data: jsonio.Json) -> bytes:
    """A frame named after its data's `type`, as Messages and Responses write them."""
    return b"event: %s\ndata: %s\n\n" % (data["type"].encode(), jsonio.encode(data))


def _too_many_values(frame: bytes) -> bool:
    lines = frame.count(b"\n") + frame.count(b"\r")
    return lines > jsonio.MAX_VALUES or jsonio.too_many_values(frame)
