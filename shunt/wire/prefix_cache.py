"""Parsing a Messages body no further than it differs from its conversation's last one.

A history mostly grows at its end. So a hash of its settled messages is kept, with what parsing
them showed. A body that does not match, as after a rewind or a compaction, is parsed in full.
"""

import re
import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache
from msgspec import Raw
from xxhash import xxh3_128, xxh3_128_intdigest

from shunt.wire import jsonio
from shunt.wire.errors import ApiError
from shunt.wire.history import History
from shunt.wire.jsonio import Bytes, Fields
from shunt.wire.message_array import MessageArray, ParsedPrefix
from shunt.wire.outline import Outline, blocks_in
from shunt.wire.request import Request

# Enough for about 45,000 messages.
_MAX_MEMORY = 12 * 1024 * 1024
# What a prefix and its summaries take, apart from the calls' ids and names.
_ENTRY_MEMORY, _MESSAGE_MEMORY, _BLOCK_MEMORY = 4096, 60, 100
# These tell a conversation from the side requests that its session also makes.
_OPENING_BYTES = 256
_MESSAGES_KEY = re.compile(rb'"messages"\s*+:\s*+(?=\[)')
# Takes the place of the known messages, while the rest of a body is parsed.
_PLACEHOLDER = b'["%s"' % secrets.token_hex(8).encode()


class _Entry(NamedTuple):
    prefix: ParsedPrefix
    # Of the prefix's bytes. It is never updated, only copied.
    hash: xxh3_128
    # An upper bound on the prefix's JSON values.
    values: int
    memory: int


class _Parsed(NamedTuple):
    fields: Fields
    # Its `values` cover this whole body.
    known: _Entry


class PrefixCache:
    """Threads may share it."""

    def __init__(self) -> None:
        self._entries: LRUCache[int, _Entry] = LRUCache(_MAX_MEMORY, lambda e: e.memory)
        self._lock = threading.Lock()
        # A secret seed, so that no client can work out two histories with one hash.
        self._seed = secrets.randbits(64)

    def parse(self, body: Bytes, conversation: str) -> Request:
        """The same as `Request(jsonio.split_object(body))`, and raises what that does."""
        if not (found := _MESSAGES_KEY.search(body)):
            return Request(jsonio.split_object(body))
        start = found.end()
        key = xxh3_128_intdigest(
            conversation.encode() + body[start : start + _OPENING_BYTES], self._seed
        )
        with self._lock:
            earlier = self._entries.get(key)
        fields, known = (earlier and self._parse_rest(body, start, earlier)) or self._parse(body)
        written = fields.get("messages", Raw(b""))
        # The key was a nested one, or the messages have lone surrogates and so were rewritten.
        if not (known.prefix or (len(written) > 1 and body.startswith(written, start))):
            return Request(fields)
        messages = MessageArray(written, known.prefix)
        if len(settled := messages.settled) > len(known.prefix):
            hashed, unhashed = known.hash.copy(), known.prefix.size if known.prefix else 0
            hashed.update(memoryview(written)[unhashed : settled.size])
            added = _memory_for(messages.outlines(len(known.prefix), len(settled)))
            # The cache refuses an entry that is larger than all of it.
            with self._lock, suppress(ValueError):
                self._entries[key] = _Entry(settled, hashed, known.values, known.memory + added)
        return Request(fields, History(messages), is_verbatim=True)

    def _parse(self, body: Bytes) -> _Parsed:
        values = jsonio.count_values(body)
        nothing = _Entry(ParsedPrefix(), xxh3_128(seed=self._seed), values, _ENTRY_MEMORY)
        return _Parsed(jsonio.decode(body, Fields), nothing)

    def _parse_rest(self, body: Bytes, start: int, earlier: _Entry) -> _Parsed | None:
        """None if the body does not match or is invalid. It is then parsed in full."""
        view, end = memoryview(body), start + earlier.prefix.size
        if xxh3_128_intdigest(view[start:end], self._seed) != earlier.hash.intdigest():
            return None
        rest = b"".join([view[:start], _PLACEHOLDER, view[end:]])
        try:
            values = earlier.values + jsonio.count_values(rest)
            fields: Fields = jsonio.decode(rest, Fields)
        except ApiError:
            return None
        written = memoryview(fields.get("messages", b""))
        placed, added = written[: len(_PLACEHOLDER)], written[len(_PLACEHOLDER) :]
        if values > jsonio.MAX_VALUES or placed != _PLACEHOLDER or not body.startswith(added, end):
            return None
        fields["messages"] = Raw(view[start : end + len(added)])
        return _Parsed(fields, earlier._replace(values=values))


def _memory_for(messages: Sequence[Outline]) -> int:
    blocks = blocks_in(messages)
    names = len("".join([block.id + block.name + block.tool_use_id for block in blocks]))
    return len(messages) * _MESSAGE_MEMORY + len(blocks) * _BLOCK_MEMORY + names
