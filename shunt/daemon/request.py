"""A request for a model, read and parsed once."""

from dataclasses import dataclass, replace
from functools import partial

from shunt.catalog.cache import HistoryFingerprint
from shunt.catalog.needs import Contents
from shunt.config.table import Route
from shunt.daemon.auth import Caller
from shunt.daemon.forces import Forces
from shunt.http.byte_budget import Reservation
from shunt.http.exchange import Exchange
from shunt.routing.agent_types import record_agent_call
from shunt.routing.core import RoutingCore
from shunt.routing.forcing import forced_tier
from shunt.routing.session import SHARED_KEY
from shunt.routing.turn import Turn
from shunt.upstream.call import UpstreamCall
from shunt.wire.agent_calls import AgentCallListener
from shunt.wire.api import Inbound
from shunt.wire.jsonio import Fields


@dataclass
class ParsedRequest:
    exchange: Exchange
    # When its last byte came, on trio's clock.
    began: float
    core: RoutingCore
    caller: Caller
    fields: Fields
    inbound: Inbound
    turn: Turn
    # Set where the client's API decides, as under `[server.codex_endpoint]`, and no router does.
    fixed_route: Route | None
    forces: Forces
    reservation: Reservation
    # The other models that it asks the provider to run. Empty unless the caller is restricted.
    named_models: list[str]

    def route(self, target: str) -> Route:
        return self.fixed_route or self.core.table.resolve(target)

    def call_to(self, route: Route) -> UpstreamCall:
        return UpstreamCall(
            self.inbound,
            route,
            self.core.table.server.timeouts,
            self.caller.headers,
            self.exchange.query,
            self.turn.session,
            self.core.sessions.get(self.turn.session_key or SHARED_KEY).accounts,
            self.turn.token_count,
            effort_plan=self.turn.effort_plan,
            is_from_claude_code=bool(self.turn.claude_code_version),
            on_agent_call=self._create_agent_call_listener(),
        )

    def _create_agent_call_listener(self) -> AgentCallListener | None:
        session_key = self.turn.session_key
        if not session_key or self.inbound.kind != "anthropic":
            return None
        return partial(record_agent_call, self.core.sessions, session_key, self.turn.time)

    def downgrade(self) -> None:
        """A `downgrade` cap is reached. The caller may then force nothing more expensive."""
        table, turn = self.core.table, replace(self.turn, over_budget=True)
        model, section = self.core.model_for(turn), self.core.section_for(turn)
        cheap = section and section.cheap_target
        force = self.forces.for_turn(turn, by_members=False)
        forced, by_owner = turn.forced, force.model if force else None
        if forced and cheap and forced != by_owner and table.is_router(model):
            tier = forced_tier(table, forced, turn.time, table.entries[model].router)
            price = table.resolve(tier.target).price(turn.time)
            if not price or price.blended > table.resolve(cheap).blended_price(turn.time):
                forced = by_owner
        self.turn = replace(turn, forced=forced)

    def release(self) -> None:
        """Free the prompt, once a reply has been accepted and the router's state is updated."""
        # Accounting needs these when the reply ends.
        self.inbound.request.history.keep_summaries(Contents, HistoryFingerprint)
        self.inbound.release()
        self.turn.features.release()
        self.reservation.release()
