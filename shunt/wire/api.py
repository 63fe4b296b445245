"""The interfaces of an API. Messages is the common form that the others translate through.

Nothing here does I/O. An input that cannot be translated raises `ApiError`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

from shunt.wire.dialect import Dialect
from shunt.wire.efforts import RequestedEfforts
from shunt.wire.jsonio import Json
from shunt.wire.request import Pieces, Request

Kind = Literal["anthropic", "responses", "chat"]

MIN_OUTPUT_ROOM = 1024

WHOLE_HISTORY = (
    "this request continues a conversation that the provider stores, which another model cannot "
    "see; send the whole history"
)


@dataclass(frozen=True)
class Destination:
    """The model that a request is being written for."""

    model: str
    dialect: Dialect
    # Identifies the upstream and account in reasoning signatures. Contains no dot.
    account_id: str = ""
    cache_key: str | None = None
    # Set in the config. They override the request's own.
    effort: str | None = None
    service_tier: str | None = None
    # A low estimate of the tokens left in the context window, if the output has to fit in it.
    tokens_left: int | None = None
    # These two apply if `effort` is None: the top-level effort to send in place of the request's,
    # and the number of leading effort updates to remove from its history.
    initial_effort: str | None = None
    removed_update_count: int = 0

    def output_limit(self, asked: int) -> int | None:
        """The output limit to send. None if so little room is left that the server must decide."""
        limit = min(asked, self.dialect.max_output_tokens or asked)
        if self.tokens_left is None or limit <= max(self.tokens_left, MIN_OUTPUT_ROOM):
            return limit
        return self.tokens_left if self.tokens_left >= MIN_OUTPUT_ROOM else None


class Reader(Protocol):
    """Reads one upstream reply, streamed or whole, as Messages."""

    def feed(self, data: bytes) -> list[Json]:
        """The Messages events for one SSE payload. An upstream error is an `error` event."""

    def end(self) -> list[Json]:
        """The remaining events when the stream ends. With no `message_stop`, it was cut off."""

    def whole(self, body: bytes) -> Json:
        """The message in a 2xx JSON body."""


@dataclass(frozen=True)
class Outbound:
    """A request in its upstream's API, and the reader for the reply to it."""

    body: Pieces
    reader: Reader
    # The names of what the translation dropped, for the log. Never content.
    dropped: Sequence[str] = ()
    # The effort in force: that of the last update in `body`, or else its top-level one.
    effort: str | None = None


class Writer(Protocol):
    """Writes one Messages reply in the client's API, under the model id that it asked for."""

    def feed(self, event: Json) -> bytes:
        """The frames for one Messages event, `error` included."""

    def whole(self, message: Json) -> bytes: ...


class Inbound(Protocol):
    """One client request."""

    kind: ClassVar[Kind]
    # The request as Messages: what is routed, and what is sent to an upstream of another kind.
    request: Request
    # Whether it continues a conversation that the provider stores.
    continues: bool
    # The names of what was dropped in making `request`, for the log.
    dropped: list[str]

    def __init__(self, body: Request) -> None:
        """`body` is as it arrived, whatever its API."""

    @staticmethod
    def identify(headers: Mapping[str, str]) -> tuple[str | None, str | None]:
        """The raw session id and agent id. Header names are in lower case."""

    @staticmethod
    def error_body(status: int, message: str) -> bytes: ...

    def read_efforts(self) -> RequestedEfforts: ...

    def check_translatable(self) -> None:
        """Raise a 400 if only an upstream of the client's own API can serve the request."""

    def release(self) -> None:
        """Let go of the prompt. A reply can still be written, but no request."""

    def writer(self, created: int = 0) -> Writer:
        """`created` is the Unix time to put on the reply."""

    def ping(self) -> bytes:
        """A keep-alive frame for this client, valid between any two events."""


class OpenAiInbound(Inbound, Protocol):
    """A request that can also be relayed, untranslated, to an upstream of the same API."""

    def relay(self, dest: Destination, appended: Sequence[Json] = ()) -> Outbound:
        """The client's request for `dest`, plus the Messages-format messages in `appended`.

        The reader only observes the reply, so that shunt learns its usage and how it ended.
        """

    def restore(self, data: bytes, dest: Destination) -> bytes:
        """A relayed SSE payload or JSON reply as the client gets it: `data` itself if unchanged."""
