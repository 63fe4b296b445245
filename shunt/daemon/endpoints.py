"""The HTTP routes: for each path, its methods, who may use it, and what answers."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import unquote

from shunt import __version__
from shunt.config.describe import describe
from shunt.config.entries import Entry
from shunt.config.table import RouteTable
from shunt.daemon import auth, codex_endpoints, metrics, passthrough, team
from shunt.daemon.admin import Admin
from shunt.daemon.auth import Caller, TokenRequired
from shunt.daemon.client_limits import ConcurrencyLimit, WrongTokenDelay
from shunt.daemon.gateway import Gateway
from shunt.daemon.request_reader import RequestReader
from shunt.daemon.turn_handler import TurnHandler
from shunt.http.byte_budget import ByteBudget, Reservation
from shunt.http.exchange import Exchange
from shunt.routing.core import RoutingCore
from shunt.web.links import ROOT
from shunt.wire.api import Inbound
from shunt.wire.apis import INBOUND_BY_PATH
from shunt.wire.errors import ApiError
from shunt.wire.jsonio import Json
from shunt.wire.messages_api import MessagesInbound

_READS = ("GET", "HEAD")


class Access(Enum):
    """Who may use an endpoint. A client token is asked for only under `[server.auth]`."""

    ANYONE = auto()
    # The shunt command of the user who runs the daemon.
    OWNER = auto()
    # A browser that `shunt ui` let in. The dashboard checks this, since its refusal is a page.
    COOKIE = auto()
    TOKEN = auto()
    # Or a login that can pass through. The turn is authorised again once its models are known.
    TOKEN_OR_LOGIN = auto()
    # A token, if the default upstream would add a credential of shunt's own.
    TOKEN_FOR_OWN_KEY = auto()


class Context(NamedTuple):
    exchange: Exchange
    caller: Caller
    # A request keeps the config that it began with.
    core: RoutingCore


class Endpoint(NamedTuple):
    matches: Callable[[RouteTable, Exchange], bool]
    # Empty for any method.
    methods: tuple[str, ...]
    access: Access
    answer: Callable[[Context], Awaitable[None]]
    # Whether it counts against max_concurrent_requests.
    limited: bool = True


class Endpoints:
    def __init__(self, gateway: Gateway, admin: Admin | None, *, on_loopback: bool) -> None:
        self._gateway = gateway
        self._admin = admin
        self._on_loopback = on_loopback
        self._in_flight = 0
        self._per_client = ConcurrencyLimit()
        self._bodies = ByteBudget()
        self._reader = RequestReader(gateway)
        self._wrong_token_delay = WrongTokenDelay()
        # Set once the daemon is stopping, and no other takes over its address.
        self.draining = False
        # The first that matches applies.
        self._table = [
            Endpoint(_is_websocket, (), Access.ANYONE, _refuse_websocket, limited=False),
            Endpoint(_at(*INBOUND_BY_PATH), ("POST",), Access.TOKEN_OR_LOGIN, self._turn),
            Endpoint(_at("/v1/route"), ("GET", "POST"), Access.TOKEN, self._preview),
            Endpoint(_at("/routes"), _READS, Access.TOKEN, self._routes),
            Endpoint(_at("/metrics"), _READS, Access.TOKEN, self._metrics),
            Endpoint(_at(codex_endpoints.SEARCH_PATH), ("POST",), Access.ANYONE, self._search),
            Endpoint(_is_codex_model_list_or_image, (), Access.ANYONE, self._pass_through),
            Endpoint(_at("/v1/models"), _READS, Access.ANYONE, self._models),
            Endpoint(_names_a_model, _READS, Access.ANYONE, self._model),
            Endpoint(_is_health_check, (), Access.ANYONE, self._health, limited=False),
            Endpoint(_at("/ready"), _READS, Access.ANYONE, self._ready, limited=False),
            Endpoint(_is_control, (), Access.OWNER, self._control, limited=False),
            Endpoint(_is_for_team, ("POST",), Access.TOKEN, self._team, limited=False),
            Endpoint(_is_dashboard, _READS, Access.COOKIE, self._dashboard, limited=False),
            Endpoint(passthrough.applies, (), Access.TOKEN_FOR_OWN_KEY, self._pass_through),
            Endpoint(lambda *_: True, (), Access.ANYONE, _not_found),
        ]

    async def handle(self, exchange: Exchange) -> None:
        try:
            return await self._dispatch(exchange)
        except TokenRequired as refusal:
            status, message = refusal.status, refusal.message
        # The delay comes here, where the request no longer counts against
        # max_concurrent_requests, and no traceback holds its body.
        await self._wrong_token_delay.wait(exchange.peer_address)
        raise ApiError(status, message)

    async def _dispatch(self, exchange: Exchange) -> None:
        core = self._gateway.core
        if self._on_loopback:
            auth.check_origin(core.table.server, exchange.headers)
        endpoint = next(each for each in self._table if each.matches(core.table, exchange))
        limit = core.table.server.max_concurrent_requests
        if endpoint.limited and self._in_flight >= limit:
            busy = f"shunt is already serving max_concurrent_requests, which is {limit}"
            raise ApiError(503, busy, [(b"retry-after", b"1")])
        if endpoint.methods and exchange.method not in endpoint.methods:
            allow = ", ".join(endpoint.methods)
            raise ApiError(405, f"{exchange.path} takes {allow}", [(b"allow", allow.encode())])
        caller = Caller.of(core.table, self._gateway.tokens, exchange.headers)
        self._check_access(endpoint.access, exchange, caller)
        self._in_flight += endpoint.limited
        try:
            await endpoint.answer(Context(exchange, caller, core))
        finally:
            self._in_flight -= endpoint.limited

    def error_body(self, exchange: Exchange, error: ApiError) -> bytes:
        api = INBOUND_BY_PATH.get(exchange.path, MessagesInbound)
        return api.error_body(error.status, error.message)

    def _check_access(self, access: Access, exchange: Exchange, caller: Caller) -> None:
        match access:
            case Access.OWNER if self._admin:
                auth.require_owner(exchange.headers, self._admin.secret)
            case Access.TOKEN:
                caller.require_token()
            case Access.TOKEN_OR_LOGIN:
                caller.require_token_or_login(INBOUND_BY_PATH[exchange.path].kind)
            case Access.TOKEN_FOR_OWN_KEY if caller.table.default_upstream.uses_own_key:
                caller.require_token()

    async def _turn(self, context: Context) -> None:
        api = INBOUND_BY_PATH[context.exchange.path]
        # A request in another API is also kept as Messages.
        with self._room_for(context, copies=1 if api is MessagesInbound else 2) as reservation:
            await (await self._handler(context, api, reservation)).run()

    async def _preview(self, context: Context) -> None:
        with self._room_for(context) as reservation:
            routed = await (await self._handler(context, MessagesInbound, reservation)).preview()
        await context.exchange.respond_json(routed.as_json())

    async def _handler(
        self, context: Context, api: type[Inbound], reservation: Reservation
    ) -> TurnHandler:
        exchange, caller, core = context
        request = await self._reader.read(exchange, core, caller, api, reservation)
        return TurnHandler(self._gateway, request)

    @contextmanager
    def _room_for(self, context: Context, copies: int = 1) -> Iterator[Reservation]:
        limit = context.core.table.server.limits.max_bytes_in_flight
        with self._per_client.slot(context.caller), self._bodies.reservation(limit, copies) as room:
            yield room

    async def _health(self, context: Context) -> None:
        await context.exchange.respond_json({"status": "ok", "version": __version__})

    async def _ready(self, context: Context) -> None:
        if self.draining:
            raise ApiError(503, "shunt is stopping")
        await context.exchange.respond_json({"status": "ready"})

    async def _routes(self, context: Context) -> None:
        await context.exchange.respond_json(describe(context.core.table))

    async def _metrics(self, context: Context) -> None:
        text = self._gateway.accounting.metrics.text()
        await context.exchange.respond(200, text, [(b"content-type", metrics.CONTENT_TYPE)])

    async def _control(self, context: Context) -> None:
        await (self._admin.handle(context.exchange) if self._admin else _not_found(context))

    async def _team(self, context: Context) -> None:
        exchange, caller, _ = context
        await (self._admin.team.handle(exchange, caller) if self._admin else _not_found(context))

    async def _dashboard(self, context: Context) -> None:
        admin, delay = self._admin, self._wrong_token_delay
        await (admin.dashboard.handle(context.exchange, delay) if admin else _not_found(context))

    async def _pass_through(self, context: Context) -> None:
        exchange, caller, core = context
        table, pool = core.table, self._gateway.sender.connections
        upstream = codex_endpoints.find_login_upstream(table, exchange) or table.default_upstream
        with self._room_for(context) as reservation:
            request = await passthrough.read_request(exchange, caller, reservation, upstream)
            await passthrough.relay(pool, exchange, table, request, reservation)

    async def _search(self, context: Context) -> None:
        """The caller is authorised once the body has named its model."""
        exchange, caller, core = context
        pool, guard = self._gateway.sender.connections, self._gateway.accounting.budget
        with self._room_for(context, copies=2) as reservation:
            request = await codex_endpoints.prepare_search(exchange, caller, reservation, guard)
            await passthrough.relay(pool, exchange, core.table, request, reservation)

    async def _models(self, context: Context) -> None:
        entries = context.core.table.entries
        # Codex logs an error without this key. With an empty list it keeps to its own.
        for_codex: Json = {"models": []} if "client_version=" in context.exchange.query else {}
        await context.exchange.respond_json(
            {
                "object": "list",
                "data": [self._describe_model(entry) for entry in entries.values()],
                "has_more": False,
                "first_id": next(iter(entries), None),
                "last_id": next(reversed(entries), None),
                **for_codex,
            }
        )

    async def _model(self, context: Context) -> None:
        entry = context.core.table.entries[_model_id(context.exchange.path)]
        await context.exchange.respond_json(self._describe_model(entry))

    def _describe_model(self, entry: Entry) -> Json:
        """With the fields of both Anthropic's list and OpenAI's."""
        created = int(self._gateway.started)
        return {
            "type": "model",
            "id": entry.id,
            "display_name": entry.display_name or entry.id,
            "created_at": f"{datetime.fromtimestamp(created, UTC):%Y-%m-%dT%H:%M:%SZ}",
            "object": "model",
            "created": created,
            "owned_by": "shunt",
        }


async def _not_found(context: Context) -> None:
    exchange = context.exchange
    raise ApiError(404, f"shunt has no route {exchange.method} {exchange.path[:200]}")


async def _refuse_websocket(_: Context) -> None:
    # After any other status, Codex tries six more times before it uses HTTP.
    raise ApiError(426, "shunt has no WebSocket transport; send the turn with POST")


def _is_websocket(_: RouteTable, exchange: Exchange) -> bool:
    is_upgrade = exchange.headers.get("upgrade", "").lower() == "websocket"
    return is_upgrade and (exchange.method, exchange.path) == ("GET", "/v1/responses")


def _is_codex_model_list_or_image(table: RouteTable, exchange: Exchange) -> bool:
    return codex_endpoints.find_login_upstream(table, exchange) is not None


def _at(*paths: str) -> Callable[[RouteTable, Exchange], bool]:
    return lambda _, exchange: exchange.path in paths


def _is_health_check(_: RouteTable, exchange: Exchange) -> bool:
    return exchange.path in ("/", "/health", "/api/hello") and exchange.method in _READS


def _is_control(_: RouteTable, exchange: Exchange) -> bool:
    return exchange.path.startswith("/_shunt/")


def _is_for_team(_: RouteTable, exchange: Exchange) -> bool:
    return exchange.path.startswith(team.PREFIX)


def _is_dashboard(_: RouteTable, exchange: Exchange) -> bool:
    return exchange.path == ROOT or exchange.path.startswith(f"{ROOT}/")


def _names_a_model(table: RouteTable, exchange: Exchange) -> bool:
    return _model_id(exchange.path) in table.entries


def _model_id(path: str) -> str:
    return unquote(path.removeprefix("/v1/models/"))
