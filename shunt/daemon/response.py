"""The client's side of a turn: its answer, and pings while it waits."""

import math
from collections.abc import Callable

import trio

from shunt.http.exchange import Exchange
from shunt.http.types import EVENT_STREAM, JSON, RawHeaders
from shunt.upstream.reply import ErrorResponse
from shunt.wire import provider_errors
from shunt.wire.api import Inbound
from shunt.wire.errors import ApiError
from shunt.wire.message import error_event

# Clients give up on a stream that stays silent much longer.
MAX_SILENCE_SECONDS = 120.0


class ClientResponse:
    def __init__(self, exchange: Exchange, inbound: Inbound, keepalive_seconds: float) -> None:
        self._exchange = exchange
        self._inbound = inbound
        self._keepalive_seconds = keepalive_seconds
        # OpenAI's SDK refuses a Responses stream that opens on another event. Codex, known by
        # its session header, accepts that, and does not count a comment as a sign of life.
        self._pings_by_comment = (
            inbound.kind == "responses" and not inbound.identify(exchange.headers)[0]
        )
        self._ping_due = math.inf
        self._ping_timer = trio.CancelScope()
        self._writing = trio.Lock()
        self._over = False

    def ping_after(self, seconds: float | None = None) -> None:
        """If no answer has begun by then, open the stream and ping, so that the client waits on."""
        due = min(self._ping_due, trio.current_time() + (seconds or MAX_SILENCE_SECONDS))
        self._ping_due = self._ping_timer.deadline = due

    def begin(self, status: int, headers: RawHeaders, read_ahead: Callable[[], bytes]) -> None:
        """Open the stream with the frames that are at hand, unless a ping has opened it."""
        if self._exchange.status is None:
            self._exchange.start(status, headers, frames := read_ahead())
            self._pings_by_comment &= not frames
            self._ping_due = trio.current_time() + self._keepalive_seconds
            self._ping_timer.deadline = self._ping_due

    async def write(self, frames: bytes) -> None:
        async with self._writing:
            await self._exchange.write(frames)
        if frames:
            self._pings_by_comment = False
            self._ping_due = trio.current_time() + self._keepalive_seconds

    async def finish(self, status: int, body: bytes, headers: RawHeaders) -> None:
        """The whole answer, or the rest of a stream that has begun."""
        async with self._writing:
            self._over = True
            if self._exchange.status is None:
                await self._exchange.respond(status, body, headers)
            else:
                await self._exchange.finish(body)

    async def relay_error(self, answer: ErrorResponse, headers: RawHeaders) -> None:
        self._over = True
        if self._exchange.status is not None or self._is_unrecognised_overflow(answer):
            await self.fail(answer.error, headers)
        else:
            await self.finish(answer.status, answer.body, [*answer.headers, *headers])

    async def fail(self, error: ApiError, headers: RawHeaders) -> None:
        self._over = True
        if self._exchange.status is None:
            body = self._inbound.error_body(error.status, error.message)
        else:
            body = self._inbound.writer().feed(error_event(error.status, error.message))
        await self.finish(error.status, body, [JSON, *error.headers, *headers])

    async def keep_alive(self) -> None:
        """Never returns."""
        while True:
            with trio.CancelScope(deadline=self._ping_due) as self._ping_timer:
                await trio.sleep_forever()
            await self._ping_if_due()

    def _is_unrecognised_overflow(self, answer: ErrorResponse) -> bool:
        """A client compacts only on its own vendor's "too long" error, so others are reworded."""
        error = answer.error
        if not provider_errors.is_overflow(error.status, error.message):
            return False
        if self._inbound.kind == "anthropic":
            return not provider_errors.ANTHROPIC_OVERFLOW.search(answer.body)
        return f'"{provider_errors.TOO_LONG_CODE}"'.encode() not in answer.body

    async def _ping_if_due(self) -> None:
        async with self._writing:
            if self._over:
                self._ping_due = math.inf
            elif trio.current_time() >= self._ping_due:
                if self._exchange.status is None:
                    self._exchange.start(200, [EVENT_STREAM])
                ping = b": ping\n\n" if self._pings_by_comment else self._inbound.ping()
                await self._exchange.write(ping)
                self._ping_due = trio.current_time() + self._keepalive_seconds
