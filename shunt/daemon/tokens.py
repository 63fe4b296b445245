"""The client tokens that the daemon accepts, held in memory so that no request waits for them."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import trio

from shunt.config import paths
from shunt.config.checks import clients_without_tokens
from shunt.config.store import without_passwords
from shunt.config.table import RouteTable
from shunt.failure import Failure
from shunt.store.stores import Store
from shunt.store.tokens import StoredToken, TokenFile, digest_of

_POLL_SECONDS = 0.5
# How long a start waits for a database that hangs, before it serves with the saved copy.
_FIRST_READ_SECONDS = 2

_T = TypeVar("_T")


class Client(NamedTuple):
    name: str
    is_admin: bool
    # The hashes of its current tokens, sorted.
    digests: tuple[str, ...]


class ClientTokens:
    """The tokens in the environment variable, and those in the store."""

    def __init__(self, store: Store, table: RouteTable) -> None:
        self._stored = store.tokens
        # A local copy of PostgreSQL's tokens, for a daemon that starts during an outage.
        self._copy = _copy_of(store.url) if store.url else None
        self._copied: list[StoredToken] | None = None
        self._copy_failure: str | None = None
        # None until the store or the copy has been read.
        self._in_store: list[StoredToken] | None = None
        self._read_failure: str | None = None
        self._by_name: dict[str, Client] = {}
        self._by_digest: dict[str, Client] = {}
        self._is_polling = False
        # A limiter of its own, so that a revocation never waits behind slow DNS look-ups.
        self._limiter = trio.CapacityLimiter(1)
        self.configure(table)

    def owner_of(self, token: str) -> Client | None:
        # The time that this takes depends on the hash, which tells nothing about a token.
        return self._by_digest.get(digest_of(token))

    def find(self, name: str) -> Client | None:
        """None if the client has no token now."""
        return self._by_name.get(name)

    @property
    def problem(self) -> str | None:
        if not self._table.server.auth:
            return None
        if self._read_failure:
            return f"{self._read_failure}; only the tokens that were known before are accepted"
        if not self._by_name:
            return "no client has a token, so none can use a key; `shunt token add NAME` makes one"
        return self._copy_failure

    @property
    def warnings(self) -> list[str]:
        """One for each client that the config names, and that has no token."""
        known = () if self._in_store is None else self._by_name
        return list(map(str, clients_without_tokens(self._table, known)))

    def configure(self, table: RouteTable) -> None:
        self._table = table
        self._index()

    async def load(self, table: RouteTable) -> None:
        """Call it before a config takes effect."""
        if self._is_polling or not table.server.auth:
            return
        if self._copy:
            with suppress(Failure):
                self._in_store = await self._in_thread(self._copy.read) or None
        with trio.move_on_after(_FIRST_READ_SECONDS) as waiting:
            await self._refresh()
        if waiting.cancelled_caught:
            self._read_failure = "the store has not answered yet"
        self._index()
        self._is_polling = True

    async def keep_refreshing(self) -> None:
        while True:
            await trio.sleep(_POLL_SECONDS)
            if self._is_polling:
                await self._refresh()

    async def _refresh(self) -> None:
        try:
            stored = await self._in_thread(self._stored.read)
        except Failure as failure:
            self._read_failure = str(failure)
            return
        self._read_failure = None
        if stored != self._in_store:
            self._in_store = stored
            self._index()
        if self._copy and stored != self._copied:
            await self._save(self._copy, stored)

    async def _save(self, copy: TokenFile, stored: list[StoredToken]) -> None:
        try:
            await self._in_thread(lambda: copy.replace_all(stored))
        except Failure as failure:
            self._copy_failure = f"the tokens' copy for an outage is out of date: {failure}"
        else:
            self._copied, self._copy_failure = stored, None

    async def _in_thread(self, work: Callable[[], _T]) -> _T:
        """Raises only `Failure`, even if the machine has no descriptor, thread or memory left."""
        try:
            return await trio.to_thread.run_sync(
                work, abandon_on_cancel=True, limiter=self._limiter
            )
        except (OSError, RuntimeError, MemoryError) as error:
            raise Failure(f"cannot reach the tokens: {str(error) or 'no memory'}") from None

    def _index(self) -> None:
        grouped = defaultdict[str, list[StoredToken]](list)
        for secret, name in self._table.clients.items():
            grouped[name].append(StoredToken(name, digest_of(secret), admin=False, created=0))
        for token in self._in_store or ():
            grouped[token.name].append(token)
        # A token in the variable must not gain the rights of a stored admin of the same name.
        self._by_name = {
            name: Client(name, all(t.admin for t in own), tuple(sorted(t.digest for t in own)))
            for name, own in grouped.items()
        }
        self._by_digest = {d: client for client in self._by_name.values() for d in client.digests}


def _copy_of(url: str) -> TokenFile:
    return TokenFile(paths.tokens_file(digest_of(without_passwords(url))[:12]))
