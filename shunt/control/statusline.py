"""What the status line shows, from this machine's ledger or from a daemon. It loads no library."""

from typing import NamedTuple

from shunt.control import client, remote
from shunt.control.client import Json
from shunt.failure import Failure, UnknownAction
from shunt.quota import Window
from shunt.reports.status import windows_of
from shunt.reports.statusline import LatestTurn, latest_turn
from shunt.store.stores import Store
from shunt.wire.ids import hashed

_DAEMON_SECONDS = 2
# The daemon may first have to start the process that reads the ledger.
_QUERY_SECONDS = 10


class StatusLineFacts(NamedTuple):
    latest: LatestTurn | None
    # Those of the session's subscription. None if the daemon does not answer.
    windows: list[Window] | None


def remote_facts(session_id: str | None) -> StatusLineFacts:
    """Raises `Failure`."""
    asked = {"session_hash": hashed(session_id)}
    return _read(remote.call("statusline", asked, _QUERY_SECONDS, session=session_id))


def local_facts(session_id: str | None) -> StatusLineFacts:
    """Raises `Failure` or `OSError` if the ledger cannot be read."""
    session = hashed(session_id)
    # Loading PostgreSQL's driver would take longer than all the rest.
    if (client.find() or {}).get("shared_store"):
        return _read(client.call("statusline", {"session_hash": session}, _QUERY_SECONDS))
    with Store().reading() as ledger:
        latest = latest_turn(ledger, session)
    session, name = (latest.turn.session, latest.turn.client) if latest else (session, None)
    return StatusLineFacts(latest, _windows({"session_hash": session, "client": name}))


def _read(answer: Json) -> StatusLineFacts:
    latest = answer["latest"]
    return StatusLineFacts(latest and LatestTurn.read(latest), windows_of(answer))


def _windows(session: Json) -> list[Window] | None:
    try:
        return windows_of(client.call("quota", session, _DAEMON_SECONDS))
    except UnknownAction:
        return []
    except Failure:
        return None
