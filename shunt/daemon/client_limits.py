"""Limits on one caller: its requests at once, and how fast it may try wrong tokens."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import trio
from cachetools import TTLCache

from shunt.daemon.auth import Caller
from shunt.wire.errors import ApiError

# This many are not delayed, which covers a mistyped token and the client's own retries.
FREE_REFUSALS = 10
MAX_DELAY_SECONDS = 4.0
FORGET_SECONDS = 60
MAX_DELAYED_REQUESTS = 64
_FIRST_DELAY_SECONDS = 0.125
_MAX_ADDRESSES = 4096


class ConcurrencyLimit:
    """Holds each client to `max_concurrent_per_client`."""

    def __init__(self) -> None:
        self._in_flight = Counter[str]()

    @contextmanager
    def slot(self, caller: Caller) -> Iterator[None]:
        """Raises `ApiError` if the client has none left."""
        if not ((name := caller.name) and (auth := caller.table.server.auth)):
            yield
            return
        if (limit := auth.max_concurrent_per_client) and self._in_flight[name] >= limit:
            busy = f'the client "{name}" is already at max_concurrent_per_client, which is {limit}'
            # Codex tries again after a 503, but not after a 429.
            raise ApiError(503, busy, [(b"retry-after", b"1")])
        self._in_flight[name] += 1
        try:
            yield
        finally:
            self._in_flight[name] -= 1


class WrongTokenDelay:
    """Delays only refusals: behind a proxy, callers with valid tokens have the same address."""

    def __init__(self) -> None:
        self._refusals = TTLCache[str, int](_MAX_ADDRESSES, FORGET_SECONDS, trio.current_time)
        self._delayed = 0

    async def wait(self, address: str) -> None:
        """Call it before each refusal. Raises `ApiError` if too many are waiting already."""
        self._refusals[address] = count = self._refusals.get(address, 0) + 1
        if count <= FREE_REFUSALS:
            return
        if self._delayed >= MAX_DELAYED_REQUESTS:
            wait = (b"retry-after", b"%d" % MAX_DELAY_SECONDS)
            raise ApiError(429, "too many requests without a valid client token", [wait])
        # With no bound on the exponent, a long run of refusals would overflow a float.
        doublings = min(count - FREE_REFUSALS - 1, 16)
        self._delayed += 1
        try:
            await trio.sleep(min(_FIRST_DELAY_SECONDS * 2**doublings, MAX_DELAY_SECONDS))
        finally:
            self._delayed -= 1
