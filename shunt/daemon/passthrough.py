"""Relaying a request that is not a turn, such as one for Anthropic's Files API."""

from contextlib import closing
from typing import NamedTuple

import trio

from shunt.config.table import RouteTable
from shunt.config.upstreams import Upstream
from shunt.daemon.auth import Caller
from shunt.http.byte_budget import Reservation
from shunt.http.client import ConnectionPool, Response
from shunt.http.exchange import Exchange
from shunt.http.types import Headers
from shunt.upstream import headers
from shunt.upstream.logins import login_of
from shunt.upstream.sender import UNSTREAMED_TTFB_SECONDS
from shunt.wire.errors import ApiError


class RelayedRequest(NamedTuple):
    upstream: Upstream
    headers: Headers
    # A list, so that the bytes can be freed once they are sent.
    body: list[bytes | memoryview]


def applies(table: RouteTable, exchange: Exchange) -> bool:
    upstream = table.default_upstream
    return (
        exchange.path.startswith(("/v1/", "/api/"))
        and ".." not in exchange.path.lower().replace("%2e", ".")
        and "anthropic-version" in exchange.headers
        and (upstream.auth, upstream.kind) == ("passthrough", "anthropic")
        and upstream.accepts_login(login_of("anthropic", exchange.headers))
    )


async def read_request(
    exchange: Exchange, caller: Caller, reservation: Reservation, upstream: Upstream
) -> RelayedRequest:
    limit = caller.table.server.limits.max_request_bytes
    body = await exchange.read_body(limit, reservation, decoded=False)
    return RelayedRequest(upstream, caller.headers, [memoryview(body)])


async def relay(
    pool: ConnectionPool,
    exchange: Exchange,
    table: RouteTable,
    request: RelayedRequest,
    reservation: Reservation,
) -> None:
    upstream, caller_headers, body = request
    key = next(iter(upstream.keys), None)
    sent = headers.for_upstream(caller_headers, upstream, key, upstream.auth == "passthrough")
    root, path = upstream.endpoint.path.rpartition("/")[0], exchange.path.removeprefix("/v1")
    if upstream.kind == "anthropic":
        root, path = root.removesuffix("/v1"), exchange.path
    query = "&".join(filter(None, (upstream.endpoint.query, exchange.query)))
    target = root + path + (f"?{query}" if query else "")
    failure: list[ApiError] = []

    async def forward() -> None:
        try:
            with trio.move_on_after(UNSTREAMED_TTFB_SECONDS) as waiting:
                response = await pool.request(upstream.origin, exchange.method, target, sent, body)
            if waiting.cancelled_caught:
                raise ApiError(504, f"gave no answer in {UNSTREAMED_TTFB_SECONDS} s")
            body.clear()
            reservation.release()
            idle_seconds = table.server.timeouts.upstream_idle_ms / 1000
            with closing(response):
                # The reply to a key of the config's must not expose that key or its cookies.
                if key and response.status in (401, 403):
                    raise ApiError(response.status, f"answered {response.status}")
                await _copy(response, exchange, idle_seconds, ["set-cookie"] if key else [])
        except ApiError as error:
            failure.append(ApiError(error.status, f'upstream "{upstream.name}" {error}'))

    await exchange.run_until_disconnect(forward)
    if failure:
        raise failure[0]


async def _copy(
    response: Response, exchange: Exchange, idle_seconds: float, dropped_headers: list[str]
) -> None:
    exchange.start(response.status, headers.for_client(response.headers, *dropped_headers))
    await exchange.write(b"")
    while data := await response.read_raw(idle_seconds):
        await exchange.write(data)
    await exchange.finish()
