"""One file's turns, routed as the daemon would route them, and billed on the chosen models."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from shunt.catalog.cache import CacheId, SessionCache, fixed_lifetime
from shunt.catalog.prices import list_price, on_another_model
from shunt.config.table import Route, RouteTable
from shunt.labels import Source, TurnKind
from shunt.replay import host
from shunt.replay.recorded import Phase, RecordedTurn
from shunt.replay.router_choice import router_for
from shunt.replay.totals import CostSum, ReplayTotals
from shunt.routing import transitions
from shunt.routing.core import RoutingCore
from shunt.routing.decision import RoutedTurn
from shunt.routing.session import SessionStore
from shunt.routing.turn import Turn
from shunt.wire.errors import ApiError
from shunt.wire.usage import Usage

# A session, and its agent.
_Conversation = tuple[str | None, str | None]


class _LastTurn(NamedTuple):
    served_by: str | None
    messages: int
    cacheable: int


class Bill(NamedTuple):
    """One turn's tokens as routed, and its costs. A cost is None where a price is unknown."""

    usage: Usage
    routed_usd: float | None
    capable_usd: float | None
    efficient_usd: float | None


class CacheModel:
    """Simulates the prompt caches of a file's conversations, under one choice of models.

    Sizes and the cache lifetime come from the transcript. Its cache reads are used only for a
    prompt that has shrunk, where nothing else says how much of the history is unchanged.
    """

    def __init__(self) -> None:
        self._caches: dict[_Conversation, SessionCache] = {}
        self._last: dict[_Conversation, _LastTurn] = {}

    def copy(self) -> "CacheModel":
        copied = CacheModel()
        copied._caches, copied._last = dict(self._caches), dict(self._last)
        return copied

    def bill(
        self, recorded: RecordedTurn, usage: Usage, cache_id: CacheId, *, read_only: bool
    ) -> Usage:
        """A `read_only` turn, such as a compaction, reads the cache and leaves it as it was."""
        turn = recorded.turn
        cache = self._caches.get(conversation := (turn.session, turn.agent), SessionCache())
        if recorded.new_history:
            cache = cache.without_prefixes()
        cacheable = usage.prompt - recorded.uncached
        if not read_only:
            if not fixed_lifetime(recorded.served_by or ""):
                cache = cache.with_lifetime_of(usage)
            last = self._last.get(conversation)
            this = _LastTurn(recorded.served_by, turn.features.messages, cacheable)
            if last and cacheable < last.cacheable:
                # Another model counts the same history differently.
                recounted = this.served_by != last.served_by and this.messages >= last.messages
                cache = cache.shortened(cacheable if recounted else usage.cache_read)
            self._last[conversation] = this
        counts = cache.predict(cache_id.key, cacheable, usage.output, turn.time, recorded.uncached)
        if not read_only:
            cache = cache.with_prefix(cache_id, cacheable, turn.time)
        self._caches[conversation] = cache
        return usage.with_counts_of(counts)


class Simulator:
    def __init__(
        self,
        table: RouteTable,
        model: str | None,
        *,
        live_judges: bool = False,
        baselines: bool = True,
        on_bill: Callable[[RecordedTurn, Bill], None] | None = None,
    ) -> None:
        """`on_bill` needs the `baselines`."""
        self._on_bill = on_bill
        self._router_for = cache(partial(router_for, table))
        self._table, self._model = table, model
        self._live_judges, self._baselines = live_judges, baselines
        self.core = RoutingCore(table, SessionStore())
        self._in_flight: dict[RecordedTurn, RoutedTurn] = {}
        self._routed, self._opusplan = CacheModel(), CacheModel()
        # By cache lifetime: the two baselines share a cache model unless their lifetimes differ.
        self._unrouted: defaultdict[int | None, CacheModel] = defaultdict(CacheModel)

    def continued_under(self, table: RouteTable) -> "Simulator":
        """A copy with other router settings, and no baselines. No turn may be in flight."""
        simulator = Simulator(table, self._model, live_judges=self._live_judges, baselines=False)
        simulator._routed = self._routed.copy()
        names = {old.name: simulator.core.routers[at].name for at, old in self.core.routers.items()}
        transitions.copy_states(self.core.sessions, simulator.core.sessions, names)
        return simulator

    def handle(
        self, phase: Phase, recorded: RecordedTurn, totals: ReplayTotals
    ) -> RoutedTurn | None:
        """Returns the routed turn in the `decide` phase, and bills it to `totals` at its end."""
        if phase == "decide":
            return self._decide(recorded)
        if routed := self._in_flight.get(recorded):
            if phase == "commit":
                transitions.commit(self.core.sessions, routed)
            else:
                del self._in_flight[recorded]
                if recorded.usage and routed.route:
                    self._bill(totals, recorded, recorded.usage, routed, routed.route)
        return None

    def _decide(self, recorded: RecordedTurn) -> RoutedTurn | None:
        turn = recorded.turn
        for key, state in recorded.earlier_states:
            self.core.sessions.merge(key, state)
        if self._model or not (recorded.captured or self._table.is_router(turn.model)):
            model = self._model or self._router_for(recorded.client_info)
            if turn.control or turn.model != model:
                turn = replace(turn, model=model, control=None)
        try:
            routed = host.decide(self.core, turn, recorded, live_judges=self._live_judges)
        except ApiError:  # The daemon refuses such a request before it is a turn.
            return None
        if recorded.fell_back and routed.alternates:
            served = (tier for tier in routed.alternates if tier.target == recorded.served_by)
            routed = self.core.fall_back(routed, next(served, routed.alternates[0]))
        self._in_flight[recorded] = routed
        return routed

    def _bill(
        self,
        totals: ReplayTotals,
        recorded: RecordedTurn,
        usage: Usage,
        routed: RoutedTurn,
        route: Route,
    ) -> None:
        is_routed = routed.decision.source not in (None, Source.CONTROL)
        read_only = not (routed.is_conversation and is_routed)
        # Other housekeeping calls share no prefix with the conversation, and cost what they did.
        modelled = routed.kind is TurnKind.COMPACTION or not read_only
        bill = partial(CacheModel.bill, recorded=recorded, usage=usage, read_only=read_only)
        as_routed = bill(self._routed, cache_id=route.cache) if modelled else usage
        served = transitions.ServedCall(usage if recorded.captured else as_routed)
        transitions.record_usage(self.core.sessions, routed, served)
        cost = self._charge(totals.routed, route, as_routed, recorded)
        totals.estimated += recorded.estimated
        if not self._baselines:
            return
        cheapest, strongest = (each or route for each in self.core.price_range(routed.turn))
        alone = dict.fromkeys((strongest.cache.lifetime, cheapest.cache.lifetime), usage)
        for lifetime in alone if modelled else ():
            alone[lifetime] = bill(self._unrouted[lifetime], cache_id=CacheId("", lifetime))
        capable = self._charge(
            totals.capable_only, strongest, alone[strongest.cache.lifetime], recorded
        )
        cheap = self._charge(
            totals.efficient_only, cheapest, alone[cheapest.cache.lifetime], recorded
        )
        if self._on_bill:
            self._on_bill(recorded, Bill(as_routed, cost, capable, cheap))
        if planned := self._opusplan_route(routed.turn, route):
            as_planned = bill(self._opusplan, cache_id=planned.cache) if modelled else usage
            self._charge(totals.opusplan, planned, as_planned, recorded)
        if self._table.is_router(routed.turn.control or routed.turn.model):
            totals.with_tiers[planned is not None] += 1
        if not recorded.estimated:
            self._charge_recorded(totals.recorded, recorded, usage)

    def _opusplan_route(self, turn: Turn, served: Route) -> Route | None:
        """Where Claude Code's own `opusplan` rule would send the turn. None without tiers."""
        entry = self._table.entries.get(turn.control or turn.model)
        if not (entry and entry.router):
            return served
        if (start := entry.router.start_tier) and (ceiling := entry.router.ceiling_tier):
            return turn.route_to(ceiling if turn.features.plan_mode else start, self._table)
        return None

    def _charge(
        self, cost: CostSum, route: Route, usage: Usage, recorded: RecordedTurn
    ) -> float | None:
        now = recorded.turn.time
        price = route.price(now)
        if route.id != recorded.served_by:
            usage = on_another_model(usage, price)
        cost.charge(route.id, price, usd := self._table.cost(usage, price, now))
        return usd

    def _charge_recorded(self, cost: CostSum, recorded: RecordedTurn, usage: Usage) -> None:
        model, now = recorded.served_by or "an unnamed model", recorded.turn.time
        if self._table.is_router(model):
            cost.unpriced.add(model)
        elif recorded.captured or model in self._table.entries:
            self._charge(cost, self._table.resolve(model), usage, recorded)
        else:  # It did not go where this config would send it.
            price = list_price(model, None, now)
            cost.charge(model, price, self._table.cost(usage, price, now))
