"""The actions under /_shunt/, by which the `shunt` command controls its daemon."""

import time
from typing import Protocol

import trio
from msgspec import Struct

from shunt import __version__
from shunt.config.describe import describe
from shunt.daemon.dashboard import DashboardRoutes
from shunt.daemon.dashboard_auth import DashboardAuth
from shunt.daemon.gateway import Gateway
from shunt.daemon.options import DRAIN_SECONDS
from shunt.daemon.query_messages import OWNER, StatusLineQuery
from shunt.daemon.query_process import QueryProcesses
from shunt.daemon.team import TeamRoutes
from shunt.http.exchange import Exchange
from shunt.routing.session import SessionKey
from shunt.web.links import ROOT
from shunt.wire import jsonio
from shunt.wire.errors import ApiError
from shunt.wire.ids import hashed
from shunt.wire.jsonio import Json

_MAX_BODY_BYTES = 64 * 1024


class _Arguments(Struct):
    model: str | None = None
    session: str | None = None
    session_hash: str | None = None
    agent: str | None = None
    client: str | None = None
    force: bool = False
    timeout: float = DRAIN_SECONDS
    socket: str = ""
    once: bool = False


class Lifecycle(Protocol):
    def stop(self, seconds: float) -> None: ...

    def offer_handover(self, socket_path: str) -> None: ...

    def describe(self) -> Json:
        """The fields of the status that are about processes."""


class Admin:
    def __init__(
        self, gateway: Gateway, lifecycle: Lifecycle, secret: str, port: int, nursery: trio.Nursery
    ) -> None:
        queries = QueryProcesses(gateway, nursery)
        self.secret = secret
        self.dashboard = DashboardRoutes(gateway, DashboardAuth(secret, port), queries)
        self.team = TeamRoutes(gateway, queries, self.dashboard, self._status)
        self._gateway = gateway
        self._lifecycle = lifecycle

    async def handle(self, exchange: Exchange) -> None:
        gateway = self._gateway
        given = jsonio.decode(await exchange.read_body(_MAX_BODY_BYTES), _Arguments)
        answer: Json = {}
        match exchange.path.removeprefix("/_shunt/"):
            case "status":
                pass
            case "routes":
                answer = describe(gateway.core.table) | {"config": gateway.core.table.source}
            case "reload":
                await gateway.reload(force=given.force)
            case "config":
                answer = gateway.config_json()
            case "clients":
                answer = {"in_variable": list(gateway.core.table.clients.values())}
            case "store":
                answer = {"url": gateway.store.url}
            case "ui":
                ui_key = await self.dashboard.new_key(OWNER, once=given.once)
                answer = {"url": f"{self._lifecycle.describe()['url']}{ROOT}?key={ui_key}"}
            case "truncation":
                answer = {"harm": await trio.to_thread.run_sync(gateway.truncation_risk)}
            case "resolve":
                answer = {"model": gateway.resolve_force(given.model or "")}
            case "excerpt":
                key = SessionKey(given.session_hash, given.client, given.agent)
                answer = {"excerpt": gateway.accounting.excerpts.get(key)}
            case "quota":
                key = SessionKey(given.session_hash, given.client)
                answer = {"windows": gateway.plan_windows(key)}
            case "statusline":
                answer = await self.team.status_line(StatusLineQuery(given.session_hash), OWNER)
            case "force":
                session = given.session_hash or hashed(given.session)
                model = given.model and gateway.resolve_force(given.model)
                await self.team.change_forces(OWNER, session, model)
            case "handover":
                try:
                    self._lifecycle.offer_handover(given.socket)
                except OSError as error:
                    raise ApiError(409, f"cannot reach {given.socket}: {error.strerror}") from None
            case "stop":
                self._lifecycle.stop(given.timeout)
                # With a timeout of 0, this answer would be among the requests that are cut off.
                with trio.CancelScope(shield=True):
                    await exchange.respond_json({})
                return
            case _:
                raise ApiError(404, "this daemon is of another version; run `shunt restart`")
        await exchange.respond_json(answer or await self._status())

    async def _status(self) -> Json:
        """As `shunt status --json` prints it."""
        gateway, now = self._gateway, time.time()
        return {
            "running": True,
            **self._lifecycle.describe(),
            "version": __version__,
            "config": gateway.core.table.source,
            "uptime_seconds": gateway.uptime_seconds(now),
            **gateway.problems_and_limits(now),
            "forced": gateway.forces.report(None),
            "sessions": await gateway.live_sessions(None, now),
            "quota": gateway.sender.quotas.latest_headers(),
        }
