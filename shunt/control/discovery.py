"""Finding the daemon that a client should use, and reading its route tables."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from shunt.catalog.claude import facts_of
from shunt.config import paths
from shunt.control import client, lifecycle, remote
from shunt.control.client import Json
from shunt.failure import NotRunning


class DaemonInfo(NamedTuple):
    url: str
    # The body of `GET /routes`.
    tables: Json
    # It is the private daemon of one run of `shunt eval`.
    is_for_eval: bool = False
    # For such a daemon, the addresses of the user's own.
    other_addresses: tuple[str, ...] = ()

    @property
    def token_header(self) -> str:
        return self.tables.get("token_header") or "x-shunt-token"

    @property
    def shunt_only_ids(self) -> list[str]:
        """The ids that Anthropic would reject: routers, and the config's non-Claude models."""
        routes = {route["id"] for route in self.tables["routes"] if not route["id"].endswith("*")}
        routers = {router["id"] for router in self.tables["routers"]} - routes
        return sorted(routers | {model for model in routes if not _is_claude_id(model)})

    @property
    def steps(self) -> list[Json]:
        routes = [*self.tables["routes"], *self.tables.get("codex_routes", [])]
        return [step for route in routes for step in route["chain"]]


def discover_daemon(*, start: bool) -> DaemonInfo:
    """The daemon at `$SHUNT_URL`, else the local one, else the one that the config describes."""
    if url := remote.url():
        return DaemonInfo(url, remote.tables())
    if start:
        lifecycle.start(lifecycle.options_from(None, None, None))
    if running := client.find():
        return DaemonInfo(running["url"], client.call("routes"))
    from shunt.config.describe import describe
    from shunt.config_loader import load

    table = load(paths.chosen_config(None)).require(secrets=False)
    if not table.server.address[1]:
        raise NotRunning
    return DaemonInfo(f"http://{table.server.bind}", describe(table))


def config_warnings() -> Iterator[str]:
    """A warning if the local daemon runs on another config than the user would expect."""
    if paths.remote_url() or not client.find():
        return
    status = client.call("status")
    named = paths.chosen_config(None) if os.environ.get("SHUNT_CONFIG") else None
    if named and os.path.realpath(named) != os.path.realpath(status["config"]):
        yield (
            f"$SHUNT_CONFIG names {named}, but the daemon runs on {status['config']}; "
            "`shunt restart` changes that"
        )
    elif status["reload_error"]:
        yield "the daemon has not taken up the last change to its config; `shunt status` says why"


def _is_claude_id(model: str) -> bool:
    # A bare family name is an alias that the client resolves itself.
    return model.startswith("claude-") or facts_of(f"claude-{model}") is not None
