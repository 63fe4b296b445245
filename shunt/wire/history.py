"""A request's messages, with the changes that shunt has made to them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress, count
from typing import Any, Generic, Protocol, Self, TypeVar, overload

from msgspec import Raw

from shunt.wire import jsonio
from shunt.wire.message_array import MessageArray
from shunt.wire.outline import Outline, outline_of

T = TypeVar("T")
Stored = TypeVar("Stored")


class LazySequence(Sequence[T], Generic[Stored, T]):
    """A view of `stored` that converts an item each time it is read."""

    def __init__(self, stored: Sequence[Stored], convert: Callable[[Stored], T]) -> None:
        self._stored, self._convert = stored, convert

    def __len__(self) -> int:
        return len(self._stored)

    def __iter__(self) -> Iterator[T]:
        return map(self._convert, self._stored)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        if isinstance(index, slice):
            return list(map(self._convert, self._stored[index]))
        return self._convert(self._stored[index])


class Summary(Protocol):
    """Facts about a list of messages. Built with no arguments, it describes an empty list.

    It is kept for the conversation's next turn, so it must hold none of their text.
    """

    def extended(self, messages: Sequence[Outline]) -> Self:
        """A new summary that also covers these messages. This one must not change."""


S = TypeVar("S", bound=Summary)


class History:
    """Immutable. A changed one shares the bytes of every other message."""

    def __init__(self, source: MessageArray) -> None:
        self._source = source
        # Each message is an index into the source, or one that shunt has written.
        self._entries: Sequence[int | Raw] = range(len(source.ends))
        self._is_system = source.is_system
        self._first_change = len(self._entries)
        self._summaries: dict[type, Any] = {}

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def is_edited(self) -> bool:
        return not isinstance(self._entries, range)

    @property
    def raw(self) -> Sequence[Raw]:
        read = self._source.raw
        return LazySequence(self._entries, lambda at: read(at) if isinstance(at, int) else at)

    @property
    def outlines(self) -> Sequence[Outline]:
        read = self._source.outline
        return LazySequence(
            self._entries, lambda at: read(at) if isinstance(at, int) else outline_of(at)
        )

    @property
    def system_indexes(self) -> list[int]:
        return list(compress(count(), self._is_system))

    def size_from(self, index: int) -> int:
        """The bytes of the messages from this one on."""
        starts, ends, entries = self._source.starts, self._source.ends, self._entries[index:]
        return sum(ends[at] - starts[at] if isinstance(at, int) else len(at) for at in entries)

    def summary(self, kind: type[S]) -> S:
        """It reads only the messages that no earlier turn has summarised."""
        if kind not in self._summaries:
            settled, start, summary = self._source.settled, 0, kind()
            if 0 < len(settled) <= self._first_change:
                start, summary = settled.summaries.get(kind, (start, summary))
                if start < len(settled):
                    summary = summary.extended(self._source.outlines(start, len(settled)))
                    start, _ = settled.summaries[kind] = len(settled), summary
            unchanged = self._source.outlines(start, self._first_change)
            rest = [*unchanged, *self.outlines[self._first_change :]]
            self._summaries[kind] = summary.extended(rest)
        found: S = self._summaries[kind]
        return found

    def summarise(self, *kinds: type[Summary]) -> None:
        """Make these summaries now, and free the outlines, which take half as much as the text."""
        for kind in kinds:
            self.summary(kind)
        self._source.forget_settled_outlines()

    def keep_summaries(self, *kinds: type[Summary]) -> None:
        self._summaries = {kind: self.summary(kind) for kind in kinds}

    def spliced(self, changes: Mapping[int, Sequence[object]]) -> "History":
        """A copy with these messages in place of the one at each index, or after the last."""
        entries: list[int | Raw] = []
        is_system, start = bytearray(), 0
        for index in sorted(changes):
            written = [jsonio.raw(message) for message in changes[index]]
            entries += self._entries[start:index]
            entries += written
            is_system += self._is_system[start:index]
            is_system.extend(outline_of(message).role == "system" for message in written)
            start = index + 1
        entries += self._entries[start:]
        changed = History(self._source)
        changed._entries, changed._is_system = entries, bytes(is_system) + self._is_system[start:]
        changed._first_change = min(self._first_change, *changes)
        return changed

    def pieces(self) -> list[bytes | memoryview]:
        """As a JSON array. Each run of unchanged messages is one view of the client's bytes."""
        runs: list[list[int] | Raw] = []
        run = [-1, -2]
        for at in self._entries:
            if not isinstance(at, int):
                runs.append(at)
                run = [-1, -2]
            elif at == run[1] + 1:
                run[1] = at
            else:
                runs.append(run := [at, at])
        pieces: list[bytes | memoryview] = []
        for each in runs:
            piece = self._source.view(*each) if isinstance(each, list) else jsonio.encode(each)
            pieces += b",", piece
        return [b"[", *pieces[1:], b"]"]

    def release(self) -> None:
        """Let go of the text. The counts, the sizes and the summaries made so far remain."""
        self._source.release()
