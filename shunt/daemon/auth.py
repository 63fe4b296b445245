"""Who may use the daemon, and for which models."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest
from urllib.parse import urlsplit

from shunt.config.server import Server
from shunt.config.table import Route, RouteTable
from shunt.daemon.tokens import ClientTokens
from shunt.http.types import Headers, is_loopback
from shunt.store.tokens import TOKEN_PREFIX
from shunt.upstream.headers import LOGIN_HEADERS
from shunt.wire.api import Kind
from shunt.wire.errors import ApiError


def check_origin(server: Server, headers: Headers) -> None:
    """A web page can reach a loopback port, but cannot pass for a local program."""
    for name, prefix in (("host", "//"), ("origin", "")):
        if name in headers and not _is_known(server, prefix + headers[name]):
            fix = "add it to `allowed_hosts` in [server] if it is yours"
            raise ApiError(403, f"the request's {name} is not this machine; {fix}")


def require_owner(headers: Headers, secret: str) -> None:
    """The secret is in a file that only the daemon's own user can read."""
    if not compare_digest(headers.get("x-shunt-secret", "").encode(), secret.encode()):
        raise ApiError(403, "only the shunt command of the daemon's owner may use this route")


class TokenRequired(ApiError):
    """The caller has no valid client token, and needs one."""


@dataclass(frozen=True)
class Caller:
    table: RouteTable
    # The name of the client whose token it sent.
    name: str | None
    # The request's headers, without that token.
    headers: Headers
    is_admin: bool = False

    @classmethod
    def of(cls, table: RouteTable, tokens: ClientTokens, headers: Headers) -> "Caller":
        auth = table.server.auth
        own = [auth.header.lower()] if auth else []
        rest, client = dict(headers), None
        for header in (*own, "authorization", "x-api-key"):
            if (value := headers.get(header)) is None:
                continue
            given = value[7:].strip() if value[:7].lower() == "bearer " else value
            owner = tokens.owner_of(given) if auth else None
            # A token that is revoked or mistyped must not pass through as a login.
            if owner or header in own or given.startswith(TOKEN_PREFIX):
                rest.pop(header, None)
            client = client or owner
        return cls(table, client.name if client else None, rest, bool(client and client.is_admin))

    def require_token(self) -> None:
        if (auth := self.table.server.auth) and not self.name:
            raise TokenRequired(401, f"shunt needs a valid client token; send it in {auth.header}")

    def require_token_or_login(self, api: Kind) -> None:
        """Refuses a caller that no turn could be served for, before its body takes up memory."""
        if self.name or not self.table.server.auth:
            return
        has_login = any(name in self.headers for name in LOGIN_HEADERS)
        # Another gateway may take its login in a header that shunt does not know.
        if not any(
            not upstream.uses_own_key
            and upstream.accepts_caller(api)
            and (has_login or not (upstream.provider or upstream.name == "anthropic"))
            for upstream in self.table.upstreams_in_use()
        ):
            self.require_token()

    @property
    def is_restricted(self) -> bool:
        return bool((auth := self.table.server.auth) and self.name in auth.allow)

    def authorise(self, model: str, routes: Iterable[Route]) -> None:
        """Raises `ApiError` unless it may ask for `model` and be served by all the `routes`."""
        if not self.table.server.auth:
            return
        routes = list(routes)
        if any(route.uses_own_key for route in routes):
            self.require_token()
        self.require_allowed([model, *(route.id for route in routes)])

    def require_allowed(self, models: Iterable[str]) -> None:
        for wanted in models:
            if not self.table.server.allows(self.name, wanted):
                raise ApiError(403, f'the client "{self.name}" may not use "{wanted[:100]}"')


def _is_known(server: Server, url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        names = {parts.hostname, parts.netloc.lower()}
        allowed = any(name.lower() in names for name in server.allowed_hosts)
        return allowed or is_loopback(parts.hostname or "")
    return False
