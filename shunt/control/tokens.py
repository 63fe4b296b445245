"""Adding, listing and revoking client tokens, whether or not a daemon runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from shunt.config.problems import suggest
from shunt.config.server import ClientAuth
from shunt.config.table import RouteTable
from shunt.control import client
from shunt.control.owned_store import owned_store
from shunt.failure import Failure, NotRunning, UnknownAction
from shunt.store.tokens import StoredToken, TokenStore, digest_of, new_token, require_valid_name


class ListedToken(NamedTuple):
    name: str
    admin: bool
    source: Literal["store", "variable"]
    # Unix time. None for a token in the variable.
    created: float | None


class TokenManager:
    """Each method raises `Failure`."""

    def __init__(self, stored: TokenStore, table: RouteTable) -> None:
        self.are_checked = table.server.auth is not None
        self.variable = (table.server.auth or ClientAuth()).tokens_env
        self._stored = stored
        self._in_variable = set(table.clients.values())
        # The daemon may have been started with a variable that this shell lacks.
        with suppress(NotRunning, UnknownAction):
            self._in_variable |= set(client.call("clients")["in_variable"])

    def add(self, name: str, *, admin: bool) -> str:
        require_valid_name(name)
        if name in self._in_variable:
            raise Failure(f'"{name}" already has a token in ${self.variable}; {self._removal}')
        token = new_token()
        if not self._stored.add(StoredToken(name, digest_of(token), admin, time.time())):
            fix = f"to replace it, run `shunt token revoke {name}` first"
            raise Failure(f'"{name}" already has a token; {fix}')
        return token

    def listed(self) -> list[ListedToken]:
        stored = [ListedToken(t.name, t.admin, "store", t.created) for t in self._stored.read()]
        return sorted(stored + [ListedToken(n, False, "variable", None) for n in self._in_variable])

    def revoke(self, name: str) -> None:
        """It fails if the client can still get in."""
        names = [token.name for token in self._stored.read()]
        removed = name in names and self._stored.remove(name)
        if name in self._in_variable:
            rest = "lost its stored token, but still has one" if removed else "has its token"
            raise Failure(f'"{name}" {rest} in ${self.variable}; {self._removal}')
        if not removed:
            fix = suggest(name, names) if names else "the store has none"
            raise Failure(f'"{name[:100]}" has no token; {fix}')

    @property
    def _removal(self) -> str:
        return "take it out of that variable, and run `shunt restart`"


@contextmanager
def managing_tokens(config: Path | None) -> Iterator[TokenManager]:
    with owned_store("token", config) as (store, table):
        yield TokenManager(store.tokens, table)
