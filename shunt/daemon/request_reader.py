"""Reading a request for a model, as far as routing needs."""

import time
from dataclasses import replace
from functools import partial

import trio

from shunt.catalog.cache import HistoryFingerprint
from shunt.catalog.history import Validity
from shunt.catalog.needs import Contents
from shunt.config.table import RouteTable
from shunt.daemon.auth import Caller
from shunt.daemon.forces import Force
from shunt.daemon.gateway import Gateway
from shunt.daemon.request import ParsedRequest
from shunt.features.workspace import read_workspace
from shunt.http.byte_budget import Reservation
from shunt.http.exchange import Exchange
from shunt.offload import offload
from shunt.routing.core import RoutingCore
from shunt.routing.experiments import with_control
from shunt.routing.forcing import is_for_another_client
from shunt.routing.inferred_session import with_inferred_session
from shunt.routing.turn import Turn, read_turn, stated_ids
from shunt.upstream.headers import account_of
from shunt.wire import jsonio
from shunt.wire.api import WHOLE_HISTORY, Inbound
from shunt.wire.apis import TOKEN_COUNT_PATH
from shunt.wire.errors import ApiError
from shunt.wire.jsonio import Fields
from shunt.wire.named_models import named_models
from shunt.wire.prefix_cache import PrefixCache
from shunt.wire.request import Request

_MAX_ID_BYTES = 2048


class RequestReader:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._prefixes = PrefixCache()

    async def read(
        self,
        exchange: Exchange,
        core: RoutingCore,
        caller: Caller,
        api: type[Inbound],
        reservation: Reservation,
    ) -> ParsedRequest:
        body = await exchange.read_body(core.table.server.limits.max_request_bytes, reservation)
        began, now = trio.current_time(), time.time()

        parse = partial(self._parse, body, api, exchange, caller, now)
        fields, inbound, turn, models = await offload(parse, len(body))
        table, model = core.table, inbound.request.get("model")
        fixed = table.resolve_for_codex(model) if api.kind == "responses" else None
        if api.kind == "anthropic":
            fixed = table.resolve_for_messages(model)
        if not fixed:
            who = f"{caller.name} {account_of(caller.headers)}"
            turn = with_control(table, with_inferred_session(table, turn, who))
            if inbound.continues and any(map(table.is_router, (model, turn.control or model))):
                raise ApiError(400, WHOLE_HISTORY)
        forces = self._gateway.forces
        if not turn.forced and (forced := _forced_model(table, forces.for_turn(turn), turn)):
            turn = replace(turn, forced=forced)
        return ParsedRequest(
            exchange, began, core, caller, fields, inbound, turn, fixed, forces, reservation, models
        )

    def _parse(
        self, body: bytes, api: type[Inbound], exchange: Exchange, caller: Caller, now: float
    ) -> tuple[Fields, Inbound, Turn, list[str]]:
        """The work that grows with the body's size. It may run on another thread."""
        table, headers = caller.table, exchange.headers
        if api.kind == "anthropic":
            arrived = self._prefixes.parse(body, repr((caller.name, stated_ids(api, headers, {}))))
        else:
            arrived = Request(jsonio.split_object(body))
        fields = arrived.fields
        if not arrived.get("model", str) or len(fields["model"]) > _MAX_ID_BYTES:
            raise ApiError(400, "`model` must be a string that holds a model's id")
        inbound, counts = api(arrived), exchange.path == TOKEN_COUNT_PATH
        turn = read_turn(inbound, headers, now, token_count=counts, body=fields, client=caller.name)
        if table.ledger.record_projects and not turn.token_count:
            project, branch = read_workspace(inbound.request, headers)
            turn = replace(turn, project=project, branch=branch)
        if table.is_router(turn.model):
            turn.features.read_history()
        inbound.request.history.summarise(Contents, Validity, HistoryFingerprint)
        return fields, inbound, turn, named_models(fields) if caller.is_restricted else []


def _forced_model(table: RouteTable, force: Force | None, turn: Turn) -> str | None:
    """`shunt force opus` for all sessions is meant for Claude Code, and leaves Codex alone."""
    if not force:
        return None
    if force.key.session or not is_for_another_client(table, force.model, turn.model, turn.time):
        return force.model
    return None
