"""Which session `shunt force` means, and what it says about the force that it has set."""

import time
from collections.abc import Collection
from typing import NamedTuple

from shunt.config.table import RouteTable
from shunt.failure import Failure
from shunt.routing.forcing import is_for_another_client
from shunt.store import calls
from shunt.store.stores import Store
from shunt.wire.ids import hashed
from shunt.wire.json_type import Json

# A shorter hash prefix could match some session by chance.
_MIN_PREFIX_LENGTH = 4


class ForceResult(NamedTuple):
    # The id or tier that the given name means. None if the force was cleared.
    model: str | None
    is_configured: bool = True
    # The routers that a force of all sessions leaves alone.
    unaffected_routers: Collection[str] = ()
    # Whether an admin has set or cleared it for the whole team.
    for_every_client: bool = False
    # After clearing, the model of a force that still holds, such as an admin's.
    still_forced: str | None = None


def known_sessions(status: Json) -> list[str]:
    """The hashes of the live sessions and the forced ones."""
    return list({*(each["session"] for each in status["sessions"]), *status["forced"]["sessions"]})


def remaining_force(forced: Json, session: str | None) -> str | None:
    """The model that still covers a cleared session. `forced` is that field of the status."""
    model: str | None = forced["sessions"].get(session, forced["all"])
    return model


def resolve_session(store: Store, client: str | None, given: str, known: Collection[str]) -> str:
    """The hash of a `known` or recorded session. Raises `Failure`."""
    if (id_hash := str(hashed(given))) in known:
        return id_hash
    could_be_hash = len(given) >= _MIN_PREFIX_LENGTH
    if could_be_hash and (matches := [key for key in known if key.startswith(given.lower())]):
        return calls.only_match(given, matches)
    # A session that has been idle for an hour is in the ledger only.
    with store.reading(client) as ledger:
        recorded = calls.find_session(ledger, given)
    if not (could_be_hash or recorded == id_hash):
        raise Failure(f"give at least {_MIN_PREFIX_LENGTH} characters of a session's hash")
    return recorded


def is_configured(described: Json, model: str) -> bool:
    """`described` is the body of `GET /routes`."""
    tiers = (tier["name"] for router in described["routers"] for tier in router.get("tiers", ()))
    return model in (*(route["id"] for route in described["routes"]), *tiers)


def unaffected_routers(table: RouteTable, model: str) -> list[str]:
    routers = (entry.id for entry in table.routers)
    return [each for each in routers if is_for_another_client(table, model, each, time.time())]
