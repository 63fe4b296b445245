"""A Messages request, decoded no further than routing needs."""

import secrets
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Raw, Struct

from shunt.wire import jsonio
from shunt.wire.history import History, LazySequence
from shunt.wire.json_values import objects_in
from shunt.wire.jsonio import Fields, Json
from shunt.wire.message_array import MessageArray
from shunt.wire.outline import Block, Outline, blocks_in

Pieces = Sequence[bytes | memoryview]

# Marks the place of the messages while the other fields are encoded.
_PLACEHOLDER = secrets.token_hex(8).encode()
_KEPT_AFTER_RELEASE = ("model", "stream")


class Tool(Struct, gc=False):
    name: Any = None
    type: Any = None
    cache_control: Any = None


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def blocks_of(content: object) -> list[Json]:
    """Decoded `content` or `system` as a list of blocks, whichever way it was written."""
    if isinstance(content, str):
        return [text_block(content)] if content else []
    return objects_in(content)


def raw_blocks(content: Raw | None) -> list[Raw]:
    """Undecoded `content` or `system` as a list of blocks, each byte for byte."""
    if content and memoryview(content)[0] == ord('"'):
        return [jsonio.raw({"type": "text", "text": content})] if len(content) > 2 else []
    return list(jsonio.decode_or(content, list[Raw], []))


class Request:
    """Immutable until `release`. A change makes a new request that shares the other bytes."""

    def __init__(
        self, fields: Fields, history: History | None = None, *, is_verbatim: bool = False
    ) -> None:
        """A `history` is that of the field `messages`, or stands in for it if there is none.

        `is_verbatim` says that its bytes hold no placeholder of `jsonio`, and can go as they are.
        """
        self.fields = fields
        self._history = history
        self._is_verbatim = is_verbatim

    def get(self, name: str, shape: Any = Any) -> Any:
        """One field, decoded; None if it is absent or of another shape."""
        return jsonio.decode_or(self.fields.get(name), shape, None)

    def replace(self, **changes: object) -> "Request":
        """A copy with these fields set. None removes a field."""
        fields = dict(self.fields)
        for name, value in changes.items():
            if value is None:
                fields.pop(name, None)
            else:
                fields[name] = jsonio.raw(value)
        if "messages" in changes:
            return Request(fields)
        return Request(fields, self._history, is_verbatim=self._is_verbatim)

    def spliced(self, changes: Mapping[int, Sequence[object]]) -> "Request":
        """A copy with these messages in place of the one at each index, or after the last."""
        if not changes:
            return self
        fields = self.replace(messages=None).fields
        return Request(fields, self.history.spliced(changes), is_verbatim=self._is_verbatim)

    def encode(self) -> bytes:
        edited = {"messages": list(self.raw_messages)} if self._is_edited else {}
        return jsonio.encode({**self.fields, **edited})

    def pieces(self) -> Pieces:
        """What `encode` gives, in pieces, so that the client's messages need not be copied."""
        if not self._is_verbatim:
            return [self.encode()]
        around = jsonio.encode(self.fields | {"messages": Raw(_PLACEHOLDER)})
        head, _, tail = around.partition(_PLACEHOLDER)
        if self._is_edited:
            return [head, *self.history.pieces(), tail]
        return [head, memoryview(self.fields["messages"]), tail]

    def decode_messages(self) -> object:
        """Decode all messages. Unlike `get`, this raises `BadJson` if they cannot be read."""
        if self._is_edited:
            return jsonio.decode(jsonio.raw(list(self.raw_messages)))
        return jsonio.decode(self.fields.get("messages", b"[]"))

    def release(self) -> None:
        """Let go of the prompt, here and wherever `fields` is shared. Its sizes remain."""
        # Cached now, while the fields are there to measure.
        self.sizes = self.sizes
        kept = {name: self.fields[name].copy() for name in self.fields.keys() & _KEPT_AFTER_RELEASE}
        self.fields.clear()
        self.fields.update(kept)
        if self._history is not None:
            self._history.release()

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The size of each field, in bytes."""
        return {name: len(value) for name, value in self.fields.items()}

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    @property
    def history(self) -> History:
        if self._history is None:
            self._history = History(MessageArray(self.fields.get("messages", Raw(b"[]"))))
        return self._history

    @property
    def raw_messages(self) -> Sequence[Raw]:
        return self.history.raw

    @property
    def outline(self) -> Sequence[Outline]:
        """One outline per message, at the same index."""
        return self.history.outlines

    @property
    def blocks(self) -> list[Block]:
        return blocks_in(self.outline)

    @cached_property
    def tools(self) -> list[Tool]:
        return self.get("tools", list[Tool]) or []

    @property
    def messages(self) -> Sequence[Json]:
        """The messages, each decoded when it is looked at."""
        return LazySequence(self.raw_messages, lambda raw: jsonio.decode_or(raw, Json, {}))

    @property
    def _is_edited(self) -> bool:
        return self._history is not None and self._history.is_edited
