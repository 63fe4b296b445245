"""An upstream's answer, as the bytes that the client gets."""

from collections.abc import Callable

import trio
from msgspec import Struct

from shunt.http.client import Response
from shunt.http.types import EVENT_STREAM, JSON, RawHeaders
from shunt.upstream import headers
from shunt.upstream.call import Attempt
from shunt.wire import jsonio
from shunt.wire.errors import ApiError, UpstreamError
from shunt.wire.jsonio import BadJson
from shunt.wire.provider_errors import is_model_unavailable, is_overflow, read_error
from shunt.wire.relay import Relay

MAX_REPLY_BYTES = 32 * 1024 * 1024
_MAX_ERROR_BYTES = 1024 * 1024
# A shorter key could be an ordinary word of the message.
_MIN_REDACTED = 8
# After a stream's last event, the end of the body matters only for reusing the connection.
_LAST_BYTES_SECONDS = 1
# Some vendors send an opening event before the error. Content ends this wait at once.
_OPENING_SECONDS = 0.5
_MAX_OPENING_BYTES = 1024 * 1024


class _AnyObject(Struct):
    pass


class TooLarge(ApiError):
    def __init__(self, limit: int) -> None:
        super().__init__(502, f"sent over {limit} bytes")


class InvalidReply(ApiError):
    def __init__(self) -> None:
        super().__init__(502, "sent a reply that is not a JSON object")


class ErrorResponse:
    """Anything but a 2xx: an upstream's whole error reply, or shunt's own in place of one."""

    def __init__(self, attempt: Attempt, status: int, body: bytes, sent: RawHeaders) -> None:
        self.attempt = attempt
        self.status = status
        self.body = body
        self.headers = sent
        # The body before any translation.
        self.received = body
        attempt.overflowed = is_overflow(*read_error(status, body))
        attempt.model_unavailable = is_model_unavailable(status, body)

    @classmethod
    def own(cls, attempt: Attempt, error: ApiError) -> "ErrorResponse":
        attempt.fail(error)
        return cls.with_message(attempt, error.status, attempt.problem or "")

    @classmethod
    def with_message(cls, attempt: Attempt, status: int, message: str) -> "ErrorResponse":
        return cls(attempt, status, attempt.call.inbound.error_body(status, message), [JSON])

    @classmethod
    async def read(cls, attempt: Attempt, response: Response) -> "ErrorResponse":
        call = attempt.call
        try:
            body = await read_all(response, _MAX_ERROR_BYTES, call.timeouts.upstream_idle_ms / 1000)
        except ApiError as error:
            cause = ApiError(response.status, f"answered {response.status}, and then {error}")
            return cls.own(attempt, cause)
        body = _redacted(body, attempt.candidate.key)
        if attempt.step.upstream.kind == call.inbound.kind:
            return cls(attempt, response.status, body, _passed_on(attempt))
        status, message = read_error(response.status, body)
        sent = [*_passed_on(attempt, "content-type"), JSON]
        translated = cls(attempt, status, call.inbound.error_body(status, message), sent)
        translated.received = body
        return translated

    @property
    def error(self) -> ApiError:
        """The same, for a client whose stream has begun."""
        return ApiError(*read_error(self.status, self.body))

    @property
    def is_outage(self) -> bool:
        """Whether the upstream is out of quota or down, rather than against this request."""
        return self.status in (402, 429) or self.status >= 500


class UpstreamReply:
    """A 2xx answer whose body is yet to be read. Its owner closes it, which calls `on_close`."""

    def __init__(
        self, attempt: Attempt, response: Response, relay: Relay, on_close: Callable[[], None]
    ) -> None:
        call = self._call = attempt.call
        self.attempt = attempt
        self.relay = attempt.relay = relay
        self.status = response.status
        self._response = response
        self._on_close = on_close
        self._key = attempt.candidate.key
        self._idle_seconds = call.idle_seconds or call.timeouts.upstream_idle_ms / 1000
        # What `early_error` has read: the client's first bytes, or the error in their place.
        self._read_ahead = b""
        self._error: tuple[int, str] | None = None
        self.over = False
        # Some servers stream under another content type, or under none.
        kind = self._kind = response.header(b"content-type").lower()
        document = "json" in kind or "html" in kind
        self._arrives_as_stream = "event-stream" in kind or (call.streams and not document)
        self.streams = call.streams and self._arrives_as_stream
        self.headers = _passed_on(attempt)
        if ("event-stream" if call.streams else "json") not in kind:
            own = EVENT_STREAM if call.streams else JSON
            self.headers = [*_passed_on(attempt, "content-type"), own]

    async def early_error(self) -> ErrorResponse | None:
        """Reads until the reply is under way. If it fails before that, the error to answer with."""
        if self.streams and not self._call.held:
            await self._read_opening()
        else:
            try:
                self._read_ahead = await self.whole()
            except ApiError as error:
                self._error = error.status, error.message
        relay, attempt = self.relay, self.attempt
        if relay.has_content or not (relay.error or (attempt.failure and not relay.began)):
            return None
        status, words = relay.error or (attempt.failure or 502, attempt.problem or "")
        return ErrorResponse.with_message(
            attempt, status, _redacted(words.encode(), self._key).decode()
        )

    def first_frames(self) -> bytes:
        """The events that have been read already, unless they end the stream."""
        if self.over:
            return b""
        frames, self._read_ahead = self._read_ahead, b""
        return frames

    async def next_frames(self) -> bytes:
        """A stream's next whole events; empty at its end. One that breaks ends in an error."""
        if frames := self._read_ahead:
            self._read_ahead = b""
            return frames
        while not self.over:
            if frames := await self._read_frames():
                return frames
        return b""

    async def whole(self, limit: int | None = None) -> bytes:
        """All of it, streamed or not as the client asked. Raises `ApiError` if it is not whole."""
        if self._error:
            raise ApiError(*self._error)
        if self.over:
            return self._read_ahead
        limit = limit or self._call.max_reply_bytes or MAX_REPLY_BYTES
        try:
            if self._arrives_as_stream:
                return await self._whole_stream(limit)
            return self._converted(await self._whole_document(limit))
        except UpstreamError as error:
            self.relay.error = error.status, error.message
            # Why a held turn broke goes into the ledger.
            if self._call.held:
                raise _reported() from None
            words = _redacted(error.message.encode(), self._key).decode()
            raise ApiError(error.status, words) from None
        except ApiError as error:
            self.attempt.fail(error)
            self.attempt.too_large = isinstance(error, TooLarge)
            if not self._call.held:
                error.message = self.attempt.problem or ""
            raise
        finally:
            self.close()

    def close(self) -> None:
        attempt, relay = self.attempt, self.relay
        if self.over:
            return
        self.over = True
        self._response.close()
        if relay.error:
            attempt.fail(_reported(relay.error[0]))
        if not (relay.over or relay.finished):
            relay.abandon()
        attempt.ended = trio.current_time()
        self._on_close()

    async def _read_opening(self) -> None:
        relay, opening = self.relay, bytearray()
        if self._call.on_waiting:
            self._call.on_waiting()
        with trio.CancelScope() as wait:
            while not (self.over or relay.over or relay.has_content):
                if relay.began:
                    wait.deadline = min(wait.deadline, trio.current_time() + _OPENING_SECONDS)
                opening += await self._read_frames()
                if len(opening) > _MAX_OPENING_BYTES:
                    break
        self._read_ahead = bytes(opening)

    async def _read_frames(self) -> bytes:
        """The client's bytes for one read, which may be none."""
        try:
            frames = self.relay.feed(await self._read())
        except ApiError as error:
            frames = self._end_stream(error)
            self.close()
        return _redacted(frames, self._key) if self.relay.failed else frames

    def _end_stream(self, cause: ApiError) -> bytes:
        """The last frames. The `cause` is a failure only if the reply was not complete."""
        frames = self.relay.end(self.attempt.describe(cause.message))
        if self.relay.failed:
            self.attempt.fail(cause)
        return frames

    async def _read(self) -> bytes:
        """A stream's next bytes. Any end raises; the relay then says if the reply was complete."""
        if chunk := await self._response.read(
            _LAST_BYTES_SECONDS if self.relay.over else self._idle_seconds
        ):
            return chunk
        raise ApiError(502, "ended its stream before the reply was complete")

    async def _whole_stream(self, limit: int) -> bytes:
        """Read as it comes, so that the usage is known however far it gets."""
        frames = bytearray()
        try:
            while (chunk := await self._read()) and self._response.bytes_read <= limit:
                frames += self.relay.feed(chunk)
        except ApiError:
            if self.relay.failed:
                raise _reported() from None
            frames += self.relay.end("")
            if self.relay.failed:
                raise
            return bytes(frames) if self.streams else self.relay.as_whole()
        raise TooLarge(limit)

    async def _whole_document(self, limit: int) -> bytes:
        try:
            return await read_all(self._response, limit, self._idle_seconds)
        except BaseException:
            # The model had written at least what came of a reply that cannot be parsed.
            if "html" not in self._kind and (size := self._response.bytes_read):
                self.relay.has_content, self.relay.output_bytes = True, size
            raise

    def _converted(self, body: bytes) -> bytes:
        try:
            if self._call.token_count:
                jsonio.decode(body, _AnyObject)
                return _redacted(body, self._key)
            converted = self.relay.whole(body, as_stream=self._call.streams)
        except BadJson:
            raise InvalidReply from None
        if not self.relay.error:
            return converted
        # Some servers put an error under a 200.
        if self._call.held:
            raise _reported()
        return _redacted(converted, self._key)


def _reported(status: int = 502) -> ApiError:
    return ApiError(status, "reported an error in its reply")


async def read_all(response: Response, limit: int, idle_seconds: float) -> bytes:
    body = bytearray()
    try:
        while piece := await response.read(idle_seconds):
            body += piece
            if len(body) > limit:
                raise TooLarge(limit)
    finally:
        response.close()
    return bytes(body)


def _redacted(body: bytes, key: str | None) -> bytes:
    return body.replace(key.encode(), b"[redacted]") if key and len(key) >= _MIN_REDACTED else body


def _passed_on(attempt: Attempt, *also_dropped: str) -> RawHeaders:
    # A cookie that was set for shunt's own key must not reach the caller.
    cookies = () if attempt.step.upstream.auth == "passthrough" else ("set-cookie",)
    dropped = "content-encoding", *cookies, *also_dropped
    return headers.for_client(attempt.headers, *dropped, model=attempt.step.model)
