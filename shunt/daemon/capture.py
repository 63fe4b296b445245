"""`start --capture`: each request, without credentials or raw ids, for `shunt replay`."""

import itertools
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Raw
from msgspec.structs import replace

from shunt.config import paths
from shunt.daemon.log import Log
from shunt.daemon.request import ParsedRequest
from shunt.labels import Source
from shunt.replay.capture_line import FORMAT_VERSION, CaptureLine, EventOrder
from shunt.routing.decision import RoutedTurn
from shunt.routing.host import Answer, Held
from shunt.routing.session import SHARED_KEY, SessionState, SessionStore, encode_state
from shunt.routing.transitions import ServedCall
from shunt.routing.turn import PARENT_HEADER, SESSION_HEADERS
from shunt.wire import jsonio
from shunt.wire.ids import EFFORT_HEADER, hashed
from shunt.wire.jsonio import Fields, Json

_ID_HEADERS = (
    *("x-claude-code-session-id", "x-claude-code-agent-id", "session-id", "thread-id"),
    *(*SESSION_HEADERS, PARENT_HEADER),
)
_PLAIN_HEADERS = (
    *("anthropic-beta", "anthropic-version", "user-agent", "x-claude-code-agent-type"),
    *("x-claude-code-compaction", "x-claude-code-context-compacted", "x-claude-code-request-class"),
    EFFORT_HEADER,
)
_ID_FIELDS = ("metadata", "client_metadata", "prompt_cache_key", "safety_identifier", "user")
# Where a request can hand the provider the login of an MCP server.
_SERVER_LISTS = ("mcp_servers", "tools")
_LOGIN_FIELDS = ("authorization_token", "authorization", "headers")


class Capture:
    def __init__(self, folder: Path, log: Log) -> None:
        """Raises `OSError` if the file cannot be made."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        name = f"capture-{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}.jsonl"
        self._file = open(folder / name, "ab", buffering=0, opener=paths.private)  # noqa: SIM115
        self._log = log
        # Numbers the steps of all turns, so that replay can put overlapping ones in order.
        self.steps = itertools.count(1)
        self._earlier: dict[str, SessionState] = {}

    def start_from(self, sessions: SessionStore) -> None:
        """A session that began before this capture replays the same only from its saved state."""
        routed = ((key, state) for key, state in sessions.items() if state.routers)
        self._earlier = {key: replace(state, accounts={}, summary=None) for key, state in routed}

    def begin(self, request: ParsedRequest, routed: RoutedTurn) -> "CapturedTurn":
        turn, headers = request.turn, request.exchange.headers
        kept = {name: headers[name] for name in _PLAIN_HEADERS if name in headers}
        ids = {name: hashed(headers[name]) or "" for name in _ID_HEADERS if name in headers}
        keys = {SHARED_KEY, turn.session_key, routed.state_ref.key if routed.state_ref else None}
        earlier = {key: self._earlier.pop(key) for key in keys if key in self._earlier}
        line = CaptureLine(
            time=datetime.fromtimestamp(turn.time, UTC).isoformat(),
            path=request.exchange.path,
            body=Raw(jsonio.encode(_anonymous(request.fields)).translate(None, b"\r\n")),
            headers=kept | ids,
            version=FORMAT_VERSION,
            session=turn.session,
            agent=turn.agent,
            agent_name=turn.agent_name,
            client=turn.client,
            forced=turn.forced,
            over_budget=turn.over_budget,
            control=turn.control,
            quota=turn.quota,
            project=turn.project,
            branch=turn.branch,
            states={key: Raw(encode_state(state)) for key, state in earlier.items()},
        )
        return CapturedTurn(self, line)

    def write(self, line: CaptureLine) -> None:
        whole_lines = self._file.seek(0, os.SEEK_END)
        rest = memoryview(jsonio.encode(line) + b"\n")
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            # Half a line would spoil the next one too.
            with suppress(OSError):
                self._file.truncate(whole_lines)
            self._log.line(f"cannot write the capture: {error.strerror}")

    def close(self) -> None:
        self._file.close()


class CapturedTurn:
    """A turn's line, which is written when the turn ends."""

    def __init__(self, capture: Capture, line: CaptureLine) -> None:
        self._capture, self._line = capture, line
        self._order = line.order = EventOrder(next(capture.steps))

    def commit(self) -> None:
        self._order.committed = next(self._capture.steps)

    def finish(
        self,
        routed: RoutedTurn,
        status: int,
        served: ServedCall | None,
        answers: list[Answer],
        held: list[Held],
    ) -> None:
        line = self._line
        line.status, line.answers, line.held = status, answers, held
        line.fell_back = routed.decision.source is Source.FALLBACK
        if served and self._order.committed:
            line.target, line.usage = routed.decision.target, served.usage
            self._order.recorded = next(self._capture.steps)
        self._capture.write(line)


def _anonymous(fields: Fields) -> Json:
    body: Json = dict(fields)
    for name in fields.keys() & _ID_FIELDS:
        body[name] = _hidden(jsonio.decode_or(fields[name], object, None))
    for name in fields.keys() & _SERVER_LISTS:
        items = jsonio.decode_or(fields[name], list[Fields], [])
        if any(item.keys() & _LOGIN_FIELDS for item in items):
            body[name] = [{k: v for k, v in i.items() if k not in _LOGIN_FIELDS} for i in items]
    return body


def _hidden(value: object) -> object:
    if isinstance(value, dict):
        return {name: hashed(str(inner)) for name, inner in value.items()}
    return None if value is None else hashed(str(value))
