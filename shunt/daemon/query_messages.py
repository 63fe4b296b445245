"""What the daemon and its query processes send each other.

A request is one line of JSON. So is the head of a reply, which its body follows.
The queries that a member may make are also the bodies of the routes under /team/.
"""

from typing import Annotated

from msgspec import Meta, Struct

from shunt.reports.stats import StatsGrouping
from shunt.store.schema import SpanType
from shunt.wire.jsonio import Json

# What a member is told in place of the cause, which names a file or a host.
STORE_UNUSABLE = "the daemon cannot use its store now; an admin can see why"

# PostgreSQL refuses a NUL.
Text = Annotated[str, Meta(max_length=1000, pattern=r"^[^\x00]*$")]
UnixTime = Annotated[float, Meta(ge=0, le=10**12)]
_RowId = Annotated[int, Meta(ge=0, le=2**62)]


class StatusLineQuery(Struct, tag=True):
    session_hash: Text | None = None


class WhyQuery(Struct, tag=True):
    session: Text | None = None
    projects: Annotated[list[Text], Meta(max_length=100)] = []


class StatsQuery(Struct, tag=True):
    since: UnixTime = 0
    by: StatsGrouping = "model"
    project: Text | None = None


class CompareQuery(Struct, tag=True):
    name: Text | None = None
    since: UnixTime = 0


class ExportQuery(Struct, tag=True):
    since: UnixTime = 0
    span_type: SpanType | None = None
    after: tuple[UnixTime, _RowId] | None = None


class SessionHashQuery(Struct, tag=True):
    given: str
    known: list[str]


class PageQuery(Struct, tag=True):
    status: Json
    # With None, the process only loads what it needs for the first page.
    path: str | None = None
    query: str = ""
    # The ETag of the browser's copy.
    etag: str = ""


Query = (
    StatusLineQuery
    | WhyQuery
    | StatsQuery
    | CompareQuery
    | ExportQuery
    | SessionHashQuery
    | PageQuery
)


class Viewer(Struct, frozen=True):
    """Who is asking."""

    # None for the daemon's owner.
    name: str | None
    sees_all: bool

    @property
    def scope(self) -> str | None:
        """The client whose sessions it is confined to."""
        return None if self.sees_all else self.name


OWNER = Viewer(None, sees_all=True)


class QueryRequest(Struct):
    query: Query
    viewer: Viewer
    # As the daemon's action `config` gives it. Empty for a query that needs none.
    config: Json = {}


class QueryReply(Struct):
    status: int
    # A page or a JSON document, or from status 400 up a message.
    body: bytes = b""
    etag: str = ""
    log_lines: list[str] = []
