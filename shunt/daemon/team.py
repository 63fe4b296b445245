"""The routes under /team/, by which a member's commands ask the daemon. See docs/http.md."""

import json
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from shunt.config.describe import describe
from shunt.daemon import query_messages as messages
from shunt.daemon.auth import Caller
from shunt.daemon.dashboard import DashboardRoutes
from shunt.daemon.gateway import Gateway
from shunt.daemon.member_status import member_status
from shunt.daemon.query_messages import Query, Text, Viewer
from shunt.daemon.query_process import QueryProcesses
from shunt.daemon.recent_turns import RecentTurns
from shunt.http.exchange import Exchange
from shunt.http.types import JSON
from shunt.reports import forces
from shunt.reports.forces import ForceResult
from shunt.reports.json_values import as_json
from shunt.routing.forcing import forced_tier
from shunt.routing.session import SessionKey
from shunt.wire import jsonio
from shunt.wire.errors import ApiError
from shunt.wire.jsonio import Json

PREFIX = "/team/"

_MAX_BODY_BYTES = 64 * 1024
_NO_MEMBERS = "this daemon has no [server.auth], so only its owner can ask it, on its own machine"
_HEADERS = [JSON, (b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]

_Given = Annotated[Text, Meta(min_length=1)]


class _NoArguments(Struct):
    pass


class _ForceArguments(Struct):
    # It has no default, since null clears forces.
    model: _Given | None
    session: _Given | None = None


class _KeyArguments(Struct):
    once: bool = False
    secure: bool = False


class TeamRoutes:
    def __init__(
        self,
        gateway: Gateway,
        queries: QueryProcesses,
        dashboard: DashboardRoutes,
        full_status: Callable[[], Awaitable[Json]],
    ) -> None:
        self._gateway = gateway
        self._queries = queries
        self._dashboard = dashboard
        self._full_status = full_status
        self._recent_turns = RecentTurns()
        if gateway.shared:
            gateway.accounting.listeners.append(self._recent_turns.record_turn)

    async def handle(self, exchange: Exchange, caller: Caller) -> None:
        if not caller.name:
            raise ApiError(403, _NO_MEMBERS)
        if not (route := ROUTES.get(exchange.path.removeprefix(PREFIX))):
            raise ApiError(404, f"shunt has no route POST {exchange.path[:200]}")
        given = jsonio.decode(await exchange.read_body(_MAX_BODY_BYTES) or b"{}", route.arguments)
        answer = await route.answer(self, given, Viewer(caller.name, caller.is_admin))
        body = answer if isinstance(answer, bytes) else jsonio.encode(answer)
        await exchange.respond(200, body, _HEADERS)

    async def status_line(self, query: messages.StatusLineQuery, viewer: Viewer) -> Json:
        latest = json.loads(await self.from_ledger(query, viewer))
        key = SessionKey(query.session_hash, viewer.name)
        if latest:
            key = SessionKey(latest["turn"]["session"], latest["turn"]["client"])
        return {"latest": latest, "windows": self._gateway.plan_windows(key)}

    async def status(self, _: _NoArguments, viewer: Viewer) -> Json:
        return await self._status_for(viewer) | {"client": viewer.name, "admin": viewer.sees_all}

    async def _status_for(self, viewer: Viewer) -> Json:
        if viewer.scope:
            return await member_status(self._gateway, viewer.scope, time.time())
        return await self._full_status()

    async def why(self, query: messages.WhyQuery, viewer: Viewer) -> Json:
        found: Json = json.loads(await self.from_ledger(query, viewer))
        key = SessionKey(*(found["turn"][column] for column in ("session", "client", "agent")))
        return found | {"excerpt": self._gateway.accounting.excerpts.get(key)}

    async def from_ledger(self, query: Query, viewer: Viewer) -> bytes:
        await self._recent_turns.wait_until_written(viewer.name)
        return (await self._queries.ask(query, viewer)).body

    async def force(self, given: _ForceArguments, viewer: Viewer) -> Json:
        gateway, session = self._gateway, None
        table = gateway.core.table
        if model := given.model and gateway.resolve_force(given.model):
            target = forced_tier(table, model, time.time(), None).target
            Caller(table, viewer.name, {}).require_allowed([target])
        if given.session:
            known = forces.known_sessions(await self._status_for(viewer))
            lookup = messages.SessionHashQuery(given.session, known)
            session = json.loads(await self.from_ledger(lookup, viewer))
        await self.change_forces(viewer, session, model)
        left = gateway.forces.report(viewer.scope)
        result = ForceResult(
            model,
            not model or forces.is_configured(describe(table), model),
            forces.unaffected_routers(table, model) if model and not session else [],
            for_every_client=viewer.sees_all and not session,
            still_forced=None if model else forces.remaining_force(left, session),
        )
        return dict(as_json(result))

    async def dashboard_key(self, given: _KeyArguments, viewer: Viewer) -> Json:
        return {"key": await self._dashboard.new_key(viewer, once=given.once, secure=given.secure)}

    async def change_forces(self, viewer: Viewer, session: str | None, model: str | None) -> None:
        """With neither a `session` nor a `model`, it clears all that the viewer may."""
        try:
            if model or session:
                await self._gateway.forces.set(viewer.scope, session, model)
            else:
                await self._gateway.forces.clear(viewer.scope)
        except ApiError as error:
            if viewer.scope and error.status == 503:
                raise ApiError(503, messages.STORE_UNUSABLE) from None
            raise


class TeamRoute(NamedTuple):
    arguments: type[Struct]
    # Returns a document, or one that is already encoded as JSON.
    answer: Callable[[TeamRoutes, Any, Viewer], Awaitable[Json | bytes]]


ROUTES = {
    "status": TeamRoute(_NoArguments, TeamRoutes.status),
    "statusline": TeamRoute(messages.StatusLineQuery, TeamRoutes.status_line),
    "why": TeamRoute(messages.WhyQuery, TeamRoutes.why),
    "stats": TeamRoute(messages.StatsQuery, TeamRoutes.from_ledger),
    "compare": TeamRoute(messages.CompareQuery, TeamRoutes.from_ledger),
    "export": TeamRoute(messages.ExportQuery, TeamRoutes.from_ledger),
    "force": TeamRoute(_ForceArguments, TeamRoutes.force),
    "ui": TeamRoute(_KeyArguments, TeamRoutes.dashboard_key),
}
