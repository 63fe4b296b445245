"""A bound on the memory that large request bodies take at once.

A large body reserves its whole size before most of it is read, first come, first served, and
until then waits in its socket. One that arrives slowly gives its place to those that wait. It is
then counted apart, by what it has sent, and slow ones are refused once they hold too much.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from shunt.wire.errors import ApiError

# A body up to this size never waits, and is not counted.
SMALL_BYTES = 256 * 1024
MAX_WAIT_SECONDS = 60
# An upload is slow once `SLOW_BYTES` take it longer than `SLOW_SECONDS`.
SLOW_SECONDS, SLOW_BYTES = 1.0, 1024 * 1024
# What slow uploads may hold besides the budget, as a share of it.
_SLOW_SHARE = 0.25
# A declared length alone reserves nothing.
_UNRESERVED_BYTES = 32 * 1024
_RETRY_AFTER = [(b"retry-after", b"5")]


class Reservation:
    """One request's share of a `ByteBudget`."""

    def __init__(self, budget: "ByteBudget", copies: int) -> None:
        self._budget = budget
        self._copies = copies
        self.received = 0
        self.began = trio.current_time()
        # When an admitted upload will count as slow. None unless one is under way.
        self.slow_at: float | None = None
        self.uploading = trio.CancelScope()
        self._paced_from = 0

    @contextmanager
    def upload(self) -> Iterator[None]:
        """Wraps the reading of the body. Raises `ApiError` if it is cancelled to make room."""
        with self.uploading:
            yield
        if self.uploading.cancelled_caught:
            raise ApiError(503, "the request arrives too slowly while shunt is busy", _RETRY_AFTER)

    async def grow(self, received: int, expected: int | None, limit: int) -> None:
        """Call it as bytes arrive. With no `expected` size, it reserves the whole `limit`."""
        self.received = received
        if self._budget.is_slow(self):
            self._budget.trim_slow_uploads()
        elif self.slow_at is None:
            if received > _UNRESERVED_BYTES and (expected or received) > SMALL_BYTES:
                await self._budget.acquire(self, (expected or limit) * self._copies)
                self.slow_at = trio.current_time() + SLOW_SECONDS
        elif received >= self._paced_from + SLOW_BYTES:
            self._paced_from, self.slow_at = received, trio.current_time() + SLOW_SECONDS

    async def finish(self) -> None:
        """Call it once the whole body has arrived."""
        if self._budget.is_slow(self):
            await self._budget.acquire(self, self.received * self._copies)
        elif self.slow_at is not None:
            self._budget.shrink(self, self.received * self._copies)
        self.slow_at = None

    def release(self) -> None:
        self._budget.release(self)


class ByteBudget:
    def __init__(self) -> None:
        self._limit = 0
        self._held: dict[Reservation, int] = {}
        self._slow: set[Reservation] = set()
        # In the order of their arrival.
        self._waiting: dict[Reservation, tuple[int, trio.Event]] = {}

    @contextmanager
    def reservation(self, limit: int, copies: int = 1) -> Iterator[Reservation]:
        """The `limit` is the whole budget's, as the config has it now.

        The body counts as often as the request keeps `copies` of it.
        """
        self._limit = limit
        reservation = Reservation(self, copies)
        try:
            yield reservation
        finally:
            self.release(reservation)

    async def acquire(self, reservation: Reservation, size: int) -> None:
        """Raises `ApiError` if there is no room in time."""
        admitted = trio.Event()
        self._waiting[reservation] = size, admitted
        deadline = trio.current_time() + MAX_WAIT_SECONDS
        self._admit()
        while not admitted.is_set():
            if trio.current_time() >= deadline:
                full = f"large requests have filled max_bytes_in_flight, which is {self._limit}"
                raise ApiError(503, full, _RETRY_AFTER)
            with trio.move_on_after(SLOW_SECONDS / 4):
                await admitted.wait()
            if reservation is next(iter(self._waiting), None):
                self._set_aside_slow_uploads()

    def shrink(self, reservation: Reservation, size: int) -> None:
        self._held[reservation] = size
        self._admit()

    def release(self, reservation: Reservation) -> None:
        self._slow.discard(reservation)
        if self._held.pop(reservation, None) or self._waiting.pop(reservation, None):
            self._admit()

    def is_slow(self, reservation: Reservation) -> bool:
        return reservation in self._slow

    def trim_slow_uploads(self) -> None:
        """Cancels first the one that has held the most for the longest, and never the last."""
        now = trio.current_time()
        while (
            len(self._slow) > 1 and sum(r.received for r in self._slow) > self._limit * _SLOW_SHARE
        ):
            worst = max(self._slow, key=lambda each: each.received * (now - each.began))
            self._slow.remove(worst)
            self._waiting.pop(worst, None)
            worst.uploading.cancel()

    def _set_aside_slow_uploads(self) -> None:
        now = trio.current_time()
        for slow in [each for each in self._held if each.slow_at and each.slow_at <= now]:
            del self._held[slow]
            self._slow.add(slow)
        self.trim_slow_uploads()
        self._admit()

    def _admit(self) -> None:
        room = self._limit - sum(self._held.values())
        for reservation, (size, admitted) in list(self._waiting.items()):
            # One that is larger than the whole budget goes alone.
            if size > room and self._held:
                return
            del self._waiting[reservation]
            self._slow.discard(reservation)
            self._held[reservation], reservation.slow_at, room = size, None, room - size
            admitted.set()
