"""The store for a command that changes it, which only a daemon's own machine may do."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from shunt.config import paths
from shunt.config.table import RouteTable
from shunt.config_loader import load
from shunt.control import client
from shunt.control.active_config import daemon_table
from shunt.control.active_store import active_store, store_of
from shunt.failure import Failure
from shunt.store.stores import Store


@contextmanager
def owned_store(command: str, config: Path | None) -> Iterator[tuple[Store, RouteTable]]:
    """The store of `config`, else the running daemon's, else the default. Raises `Failure`."""
    if paths.remote_url():
        raise Failure(
            f"`shunt {command}` does not work through $SHUNT_URL; run it on the daemon's machine, "
            "or unset that variable for this machine's own store"
        )
    if not config and client.find() and (table := daemon_table()):
        store = active_store()
    else:
        loaded = load(paths.chosen_config(config))
        table, store = loaded.require(secrets=False), store_of(loaded)
    with closing(store):
        yield store, table
