"""Reading a transcript as lines of JSON, within limits."""

import codecs
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, BinaryIO

from msgspec import Raw

from shunt.failure import Failure
from shunt.wire import jsonio

# The limit for one line, and for a file that is a single JSON document.
MAX_BYTES = 64 * 1024 * 1024
_LIMIT = f"the limit of {MAX_BYTES >> 20} MiB"
_YEAR_2200 = 7_258_118_400


class UnreadableTranscript(Failure):
    """A file holds no conversation that can be replayed. The text says what it holds."""


class DamagedTranscript(UnreadableTranscript):
    """A file is meant to be a transcript, so even in a folder the user is told of its fault."""


class LineReader:
    """Yields the non-blank lines with their numbers, including those that `head` has peeked at."""

    def __init__(self, file: BinaryIO, on_damage: Callable[[int, str], None]) -> None:
        self.report_damage = on_damage
        self._file = file
        self._number = 0
        self._head: list[bytes] = []

    def head(self, most: int) -> Iterator[bytes]:
        size = 0
        while len(self._head) < most and size <= MAX_BYTES and (line := self._next()):
            self._head.append(line)
            size += len(line)
            yield line

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        head, self._head = self._head, []
        yield from ((number, line) for number, line in enumerate(head, 1) if line.strip())
        while line := self._next():
            if not line.isspace():
                yield self._number, line

    def decoded(self, shape: Any) -> Iterator[tuple[int, Any]]:
        for number, line in self:
            if (value := self.decode(number, line, shape)) is not None:
                yield number, value

    def decode(self, number: int, data: bytes | Raw, shape: Any, where: str = "") -> Any:
        """Decode all or part of line `number`, or report it as damaged and return None."""
        try:
            return jsonio.decode(data, shape)
        except jsonio.BadJson as error:
            self.report_damage(number, f"{where}{error}")
            return None

    def document(self) -> bytes:
        head = b"".join(self._head)
        data = head + self._file.read(max(MAX_BYTES + 1 - len(head), 0))
        if len(data) > MAX_BYTES:
            raise UnreadableTranscript(
                f"it is not a session log, and is over {_LIMIT} for one JSON document"
            )
        return data

    def _next(self) -> bytes:
        line = self._file.readline(MAX_BYTES + 1)
        self._number += 1
        if len(line) > MAX_BYTES:
            raise UnreadableTranscript(f"line {self._number} is over {_LIMIT}")
        if self._number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UnreadableTranscript("it is UTF-16 text; save it as UTF-8")
        return line.removeprefix(codecs.BOM_UTF8)


def unix_time(stamp: object) -> float | None:
    """Parse an ISO 8601 time, as UTC if it has no zone. None for anything else."""
    try:
        moment = datetime.fromisoformat(str(stamp))
    except ValueError:
        return None
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return seconds if 0 <= seconds < _YEAR_2200 else None
