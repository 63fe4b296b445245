"""Keys and cookies that let a client's browser into the dashboard.

They are signed with the hashes of the client's tokens. So every daemon accepts them, across
restarts, until a token of that client is added or revoked.
"""

import hmac
import secrets
import time
from contextlib import suppress
from typing import Literal, NamedTuple

import trio
from cachetools import TTLCache

from shunt.daemon.dashboard_auth import COOKIE_SECONDS, KEY_SECONDS, cookies_named, set_cookie
from shunt.daemon.query_messages import Viewer
from shunt.daemon.tokens import ClientTokens
from shunt.failure import StoreError
from shunt.store.stores import Store
from shunt.wire.errors import ApiError

# The daemons behind a proxy have different ports, so unlike the owner's cookie it names none.
COOKIE_NAME = "shunt_member"
ONCE_SECONDS = 60
_MAX_USED_KEYS = 10_000
_STORE_SECONDS = 5

_Purpose = Literal["key", "cookie"]


class _Claim(NamedTuple):
    client: str
    expires: int
    # Whether the browser reaches the daemon over TLS.
    secure: bool
    # Set in a key that works only once.
    nonce: str = ""

    def encoded(self) -> str:
        return f"{self.client.encode().hex()}.{self.expires}.{self.secure:d}.{self.nonce}"

    @classmethod
    def decode(cls, text: str) -> "_Claim":
        """Raises `ValueError`."""
        client, expires, secure, nonce = text.split(".")
        return cls(bytes.fromhex(client).decode(), int(expires), secure == "1", nonce)


class MemberAuth:
    def __init__(self, tokens: ClientTokens, store: Store) -> None:
        self._tokens = tokens
        self._store = store
        self._used = TTLCache[str, bool](_MAX_USED_KEYS, 2 * ONCE_SECONDS, time.time)

    def new_key(self, client: str, *, once: bool, secure: bool) -> str:
        expires = int(time.time()) + (ONCE_SECONDS if once else KEY_SECONDS)
        nonce = secrets.token_hex(8) if once else ""
        return self._signed("key", _Claim(client, expires, secure, nonce))

    async def redeem(self, key: str) -> str | None:
        """The value of a Set-Cookie header, if the key is good. Raises `ApiError`."""
        claim = self._verified("key", key)
        if not claim or (claim.nonce and not await self._is_first_use(claim.nonce)):
            return None
        cookie = _Claim(claim.client, int(time.time()) + COOKIE_SECONDS, claim.secure)
        return set_cookie(COOKIE_NAME, self._signed("cookie", cookie), secure=claim.secure)

    def viewer(self, cookie_header: str) -> Viewer | None:
        # Only one is tried, so that a request is only one guess at a token.
        claim = self._verified("cookie", next(cookies_named(COOKIE_NAME, cookie_header), ""))
        client = claim and self._tokens.find(claim.client)
        return Viewer(client.name, client.is_admin) if client else None

    async def _is_first_use(self, nonce: str) -> bool:
        if nonce in self._used:
            return False
        self._used[nonce] = True
        return not self._store.url or await trio.to_thread.run_sync(self._use_in_store, nonce)

    def _use_in_store(self, nonce: str) -> bool:
        from shunt.store.postgres import used_keys

        try:
            with self._store.postgres.transaction(_STORE_SECONDS) as connection:
                return used_keys.use(connection, nonce)
        except StoreError:
            raise ApiError(
                503, "The store cannot be reached. Run `shunt ui` again later."
            ) from None

    def _verified(self, purpose: _Purpose, given: str) -> _Claim | None:
        with suppress(ValueError):
            claim = _Claim.decode(given.rpartition(".")[0])
            if hmac.compare_digest(given.encode(), self._signed(purpose, claim).encode()):
                return claim if time.time() < claim.expires else None
        return None

    def _signed(self, purpose: _Purpose, claim: _Claim) -> str:
        """Empty if the client has no token."""
        if not (client := self._tokens.find(claim.client)):
            return ""
        secret, text = "".join(client.digests).encode(), claim.encoded()
        return f"{text}.{hmac.digest(secret, f'{purpose} {text}'.encode(), 'sha256').hex()}"
