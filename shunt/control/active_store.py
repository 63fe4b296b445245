"""The store that a command reads: the running daemon's, or else the default config's."""

from contextlib import suppress
from typing import TYPE_CHECKING

from shunt.config import paths
from shunt.config.extra import missing_postgres
from shunt.control import client
from shunt.failure import Failure
from shunt.store.stores import Store

if TYPE_CHECKING:
    from shunt.config.document import LoadedConfig
    from shunt.config.table import RouteTable


def active_store() -> Store:
    """Raises `Failure` if the config names a database but its URL cannot be had."""
    if daemon := client.find():
        # The daemon has the URL's variable, which this shell may lack.
        return Store(client.call("store")["url"] if daemon.get("shared_store") else None)
    path = paths.chosen_config(None)
    # Most configs have no [store], and loading one takes pydantic, which is slow to import.
    with suppress(OSError):
        if path and b"store" in path.read_bytes():
            from shunt.config_loader import load

            config = load(path)
            if "store" in config.tables:
                return store_of(config)
    return Store()


def store_of(config: "LoadedConfig") -> Store:
    """Raises `Failure`."""
    url = config.require(secrets=False).store_url
    if url == "":
        causes = (str(each) for each in config.problems if each.path == "store.url")
        raise Failure(f"{config.source}: {'; '.join(causes)}")
    return Store(url)


def missing_for_store(table: "RouteTable | None") -> str | None:
    """What to install, if this machine could not use the config's database."""
    return missing_postgres() if table and table.store_url is not None else None
