"""The config that the running daemon uses, which may differ from what its file holds now."""

from pathlib import Path

from shunt.config import paths
from shunt.config.document import BUILT_IN
from shunt.config.table import RouteTable
from shunt.config_loader import load, parse_unchecked
from shunt.control import client
from shunt.failure import Failure, NotRunning, UnknownAction

_TIMEOUT_SECONDS = 2


def active_table() -> RouteTable | None:
    """The daemon's route table, or the default config's if none runs. None if it is unknown."""
    try:
        return daemon_table()
    except NotRunning:
        return load(paths.chosen_config(None)).table
    except Failure:
        return None


def daemon_table() -> RouteTable | None:
    """None if it is unknown. Raises `Failure` if no daemon answers."""
    try:
        config = client.call("config", timeout=_TIMEOUT_SECONDS)
    except UnknownAction:  # An older daemon reports only the file's path.
        status = client.call("status", timeout=_TIMEOUT_SECONDS)
        return None if status["reload_error"] else load(_path(status["config"])).table
    return parse_unchecked(config["text"], config["source"], config["server"])


def _path(source: str) -> Path | None:
    return None if source == BUILT_IN else Path(source)
