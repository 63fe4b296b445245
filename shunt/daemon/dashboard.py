"""The routes under /ui."""

import time
from http import HTTPStatus
from urllib.parse import parse_qsl

from shunt.daemon.client_limits import WrongTokenDelay
from shunt.daemon.dashboard_auth import DashboardAuth, cookies_named, set_cookie
from shunt.daemon.gateway import Gateway
from shunt.daemon.member_auth import COOKIE_NAME, MemberAuth
from shunt.daemon.member_status import member_problems_and_limits
from shunt.daemon.query_messages import OWNER, PageQuery, Viewer
from shunt.daemon.query_process import QueryProcesses
from shunt.http.exchange import Exchange
from shunt.web import assets
from shunt.web.links import ROOT
from shunt.wire.errors import ApiError

_NEEDS_KEY = "Run `shunt ui` to open the dashboard. Its address holds a key that soon expires."
_HEADERS = {
    "content-type": "text/html; charset=utf-8",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class DashboardRoutes:
    def __init__(self, gateway: Gateway, auth: DashboardAuth, queries: QueryProcesses) -> None:
        self._gateway = gateway
        self._owner = auth
        self._members = MemberAuth(gateway.tokens, gateway.store)
        self._queries = queries

    async def new_key(self, viewer: Viewer, *, once: bool, secure: bool = False) -> str:
        """Also starts the process that draws the pages, so that the first one comes at once."""
        await self._queries.ask(PageQuery({}), viewer)
        if viewer.name:
            return self._members.new_key(viewer.name, once=once, secure=secure)
        return self._owner.new_key(once=once)

    async def handle(self, exchange: Exchange, delay: WrongTokenDelay) -> None:
        try:
            await self._answer(exchange, delay)
        except ApiError as error:
            page = assets.error_page(HTTPStatus(error.status).phrase, error.message)
            await _respond(exchange, error.status, page.encode(errors="replace"))

    async def _answer(self, exchange: Exchange, delay: WrongTokenDelay) -> None:
        key, sent = dict(parse_qsl(exchange.query)).get("key"), exchange.headers.get("cookie", "")
        cookies = await self._redeem(key, sent) if key else []
        if key and (cookies or self._viewer(sent)):
            # The redirect takes the key out of the address bar.
            headers = [("location", ROOT), *(("set-cookie", cookie) for cookie in cookies)]
            await _respond(exchange, 303, b"", *headers)
        elif viewer := self._viewer(sent):
            await self._show_page(exchange, viewer)
        else:
            # A forged key or cookie is a guess at a token.
            if key or any(cookies_named(COOKIE_NAME, sent)):
                await delay.wait(exchange.peer_address)
            raise ApiError(401, _NEEDS_KEY)

    async def _redeem(self, key: str, sent: str) -> list[str]:
        """The Set-Cookie headers, if the key is good."""
        if cookie := self._owner.redeem(key):
            # A member's cookie takes precedence over the owner's, so it is deleted.
            was_member = any(cookies_named(COOKIE_NAME, sent))
            return [cookie, set_cookie(COOKIE_NAME, "")] if was_member else [cookie]
        cookie = await self._members.redeem(key) if self._gateway.core.table.server.auth else None
        return [cookie] if cookie else []

    def _viewer(self, sent: str) -> Viewer | None:
        member = self._members.viewer(sent) if self._gateway.core.table.server.auth else None
        return member or (OWNER if self._owner.accepts(sent) else None)

    async def _show_page(self, exchange: Exchange, viewer: Viewer) -> None:
        if viewer.scope:
            status = await member_problems_and_limits(self._gateway, viewer.scope, time.time())
        else:
            status = self._gateway.problems_and_limits(time.time())
        etag = exchange.headers.get("if-none-match", "")
        page = await self._queries.ask(
            PageQuery(status, exchange.path, exchange.query, etag), viewer
        )
        await _respond(exchange, page.status, page.body, ("etag", page.etag))


async def _respond(exchange: Exchange, status: int, page: bytes, *own: tuple[str, str]) -> None:
    policy = "content-security-policy", assets.security_policy(served=True)
    headers = [(name.encode(), value.encode()) for name, value in (*_HEADERS.items(), policy, *own)]
    await exchange.respond(status, page, headers)
