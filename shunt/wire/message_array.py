"""A request's `messages` as the client wrote them, and what is known of the first ones."""

import re
from array import array
from dataclasses import dataclass, field
from itertools import accumulate
from operator import add
from typing import Any

from msgspec import Raw

from shunt.wire import jsonio
from shunt.wire.errors import ApiError
from shunt.wire.outline import Outline, outline_of

# Anthropic's own limit.
MAX_MESSAGES = 100_000

# Clients move cache markers among the last few messages, so the next turn may not repeat those.
_UNSETTLED = 6
_SEPARATOR = re.compile(rb"[\s,]*+")


@dataclass
class ParsedPrefix:
    """What parsing has shown of a history's first messages. It holds none of their text."""

    # Each message's offsets in the array.
    starts: "array[int]" = field(default_factory=lambda: array("Q"))
    ends: "array[int]" = field(default_factory=lambda: array("Q"))
    # 1 for each message whose role is `system`, and 0 for the others.
    is_system: bytes = b""
    # By type: the number of messages that a summary covers, and the summary.
    summaries: dict[type, tuple[int, Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def size(self) -> int:
        """Its bytes, from the array's opening bracket on."""
        return self.ends[-1] if self.ends else 1


class MessageArray:
    """Parses the messages that follow a known prefix, and the others when they are looked at."""

    def __init__(self, written: Raw, known: ParsedPrefix | None = None) -> None:
        """`written` is valid JSON. Anything but an array counts as an empty one."""
        known = known or ParsedPrefix()
        self._data = data = memoryview(written)
        rest: Raw | bytes = written
        if known:
            rest = b"[" + data[_after_separator(data, known.size) :]
        messages: list[Raw] = jsonio.decode_or(rest, list[Raw], [])
        if len(known) + len(messages) > MAX_MESSAGES:
            raise ApiError(413, f"the request has over {MAX_MESSAGES:,} messages")
        regular: list[Outline] = jsonio.decode_or(rest, list[Outline], [])
        outlines = regular or list(map(outline_of, messages))
        # The known messages' outlines are made on demand, and kept in `_earlier`.
        self._known, self._earlier, self._outlines = len(known), dict[int, Outline](), outlines
        self.is_system = known.is_system + bytes([each.role == "system" for each in outlines])
        starts, ends = _offsets(data, known.size, list(map(len, messages)))
        self.starts, self.ends = known.starts + array("Q", starts), known.ends + array("Q", ends)
        # The messages that the next turn is likely to repeat byte for byte.
        self.settled, count = known, len(self.ends) - _UNSETTLED
        if count > len(known):
            parts = self.starts[:count], self.ends[:count], self.is_system[:count]
            self.settled = ParsedPrefix(*parts, dict(known.summaries))

    def view(self, first: int, last: int) -> memoryview:
        """These two messages and all that is between them."""
        return self._data[self.starts[first] : self.ends[last]]

    def raw(self, index: int) -> Raw:
        return Raw(self.view(index, index))

    def outline(self, index: int) -> Outline:
        if index >= self._known:
            return self._outlines[index - self._known]
        if not (outline := self._earlier.get(index)):
            outline = self._earlier[index] = outline_of(self.raw(index))
        return outline

    def outlines(self, start: int, stop: int) -> list[Outline]:
        earlier = list(map(self.outline, range(start, min(stop, self._known))))
        return earlier + self._outlines[max(start - self._known, 0) : max(stop - self._known, 0)]

    def forget_settled_outlines(self) -> None:
        del self._outlines[: len(self.settled) - self._known]
        self._known = len(self.settled)

    def release(self) -> None:
        """Let go of the text. Reading a message is an error from here on."""
        del self._data, self._earlier, self._outlines, self.settled


def _offsets(data: memoryview, after: int, sizes: list[int]) -> tuple[list[int], list[int]]:
    """Where the array's last items start and end, given their sizes."""
    starts = list(accumulate([size + 1 for size in sizes], initial=_after_separator(data, after)))
    # The sum is right unless the client puts spaces between the items.
    if starts.pop() != len(data):
        for index, size in enumerate(sizes):
            starts[index] = _after_separator(data, after)
            after = starts[index] + size
    return starts, list(map(add, starts, sizes))


def _after_separator(data: memoryview, offset: int) -> int:
    found = _SEPARATOR.match(data, offset)
    return found.end() if found else offset
