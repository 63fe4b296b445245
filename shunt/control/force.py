"""Setting and clearing a force, on the user's own daemon or the one at `$SHUNT_URL`."""

import time

from shunt.control import client, remote
from shunt.control.active_config import daemon_table
from shunt.control.active_store import active_store
from shunt.failure import Failure, UnknownAction
from shunt.reports import forces
from shunt.reports.forces import ForceResult
from shunt.reports.json_values import from_json
from shunt.routing.forcing import forced_target
from shunt.wire.errors import ApiError


def set_force(name: str | None, session: str | None) -> ForceResult:
    """With no `name` it clears the force, and with no `session` it covers all. Raises `Failure`."""
    if remote.is_in_use():
        answer = remote.call("force", {"model": name, "session": session}, remote.QUERY_SECONDS)
        return from_json(ForceResult, answer)
    model, session_hash = name and _resolve_model(name), None
    if session:
        known = forces.known_sessions(client.call("status"))
        session_hash = forces.resolve_session(active_store(), None, session, known)
    # An older daemon reads only `session`.
    arguments = {"model": model, "session": session, "session_hash": session_hash}
    forced = client.call("force", arguments)["forced"]
    if not model:
        return ForceResult(None, still_forced=forces.remaining_force(forced, session_hash))
    table = None if session else daemon_table()
    unaffected = forces.unaffected_routers(table, model) if table else []
    return ForceResult(model, forces.is_configured(client.call("routes"), model), unaffected)


def _resolve_model(name: str) -> str:
    """The id that the daemon's config gives this name."""
    try:
        return str(client.call("resolve", {"model": name})["model"])
    except UnknownAction:  # An older daemon cannot resolve names.
        if not (table := daemon_table()):
            return name
        try:
            return forced_target(table, name, time.time())
        except ApiError as error:
            raise Failure(error.message) from None
