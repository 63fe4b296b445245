"""The order of decisions: the arm, a force, an auxiliary turn, a spending cap, then the router."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import structs

from shunt.catalog.cache import SessionCache
from shunt.config.entries import Entry
from shunt.config.routers.base import RouterSection, Tier
from shunt.config.table import Route, RouteTable
from shunt.labels import Source, TurnKind
from shunt.routing import transitions
from shunt.routing.auxiliary import auxiliary_decision
from shunt.routing.decision import Decision, RoutedTurn
from shunt.routing.effort import plan_effort
from shunt.routing.eligibility import eligible_tiers, with_eligible_target
from shunt.routing.forcing import forced_tier
from shunt.routing.host import Host
from shunt.routing.registry import ALGORITHMS
from shunt.routing.router import Router
from shunt.routing.session import SessionStore, StateRef
from shunt.routing.turn import Turn
from shunt.wire.usage import Usage

NOT_ROUTED = "This model id is not a router, so the request goes to it unchanged"
_IN_CONTROL_GROUP = "The session is in an experiment's control group"


class RoutingCore:
    """Routes turns under one config. The daemon, `/v1/route` and replay all decide with it."""

    def __init__(
        self, table: RouteTable, sessions: SessionStore, previous: "RoutingCore | None" = None
    ) -> None:
        """A router whose config is the same as in `previous` is reused, with what it has loaded."""
        self.table = table
        self.sessions = sessions
        # By model id, and whether it is the subagent overlay.
        self.routers: dict[tuple[str, bool], Router[Any, Any]] = {}
        reusable = {router.name: router for router in previous.routers.values()} if previous else {}
        for model, entry in table.entries.items():
            for section in entry.router_sections().values():
                router = ALGORITHMS[type(section)](model, section, table, sessions)
                self.routers[model, section.is_overlay] = reusable.get(router.name, router)

    def activate(self) -> None:
        """From here on this core routes, so the state of any other router is dropped."""
        for router in self.routers.values():
            router.table = self.table
        transitions.keep_only_routers(self.sessions, {r.name for r in self.routers.values()})

    def model_for(self, turn: Turn) -> str:
        """The id whose rules decide the turn: the control's, if the turn has one.

        A plain id has no rules for a force or a cap, so those of the id asked for then apply.
        """
        table, control = self.table, turn.control
        if not control or table.is_router(control):
            return control or turn.model
        if turn.forced and table.is_router(turn.model):
            return turn.model
        own = self._section_of(turn.model, turn) if turn.over_budget else None
        if not (own and own.cheap_target) or self._section_of(control, turn):
            return control
        price, cheap = (
            table.resolve(m).blended_price(turn.time) for m in (control, own.cheap_target)
        )
        return turn.model if cheap < price else control

    def section_for(self, turn: Turn) -> RouterSection | None:
        """The config of the overlay or router whose turn this is."""
        return self._section_of(self.model_for(turn), turn)

    def router_for(self, turn: Turn) -> Router[Any, Any] | None:
        """The overlay or router whose turn this is."""
        section = self.section_for(turn)
        return self.routers[self.model_for(turn), section.is_overlay] if section else None

    def state_key(self, turn: Turn) -> str | None:
        """The key of the turn's session. A router may infer a session for a turn with none."""
        if turn.session or not (router := self.router_for(turn)):
            return turn.session_key
        return router.identify(turn).session_key

    async def decide(self, turn: Turn, host: Host) -> RoutedTurn:
        """Raises `ApiError` if the turn is forced to a router or an unknown model."""
        turn = self._add_effort_plan(turn)
        table, model = self.table, self.model_for(turn)
        entry, section = table.entries.get(model), self._section_of(model, turn)
        router = self.routers[model, section.is_overlay] if section else None
        identified = router.identify(turn) if router else turn
        kind = TurnKind.SUBAGENT if turn.delegated else TurnKind.MAIN
        forced = over_budget = False
        if turn.forced and entry and entry.router:
            tier, forced = forced_tier(table, turn.forced, turn.time, entry.router), True
            name = tier.name if tier.name and section is entry.router else None
            proposal = Decision(tier.target, Source.FORCED, "The model was forced", name)
        elif auxiliary := auxiliary_decision(table, identified, entry, router):
            proposal, kind = auxiliary
        elif not router and turn.control:
            proposal = Decision(model, Source.CONTROL, _IN_CONTROL_GROUP)
        elif not router:
            proposal = Decision(turn.model, None, NOT_ROUTED)
        elif turn.over_budget and (cheap := router.config.cheap_target):
            name = cheap_tier.name if (cheap_tier := router.config.cheap_tier) else None
            proposal = Decision(cheap, Source.BUDGET, "A spending cap has been reached", name)
            over_budget = True
        else:
            proposal = await router.decide(identified, host)

        decision = proposal
        if not forced and (router or kind.is_auxiliary):
            others = _substitutes(model, entry, section, proposal)
            decision = with_eligible_target(proposal, table, others, turn.needs)
        imposed = (forced or over_budget) and decision is proposal
        # A control session that is under a force or a cap uses the tested router's rules for
        # that. It keeps none of that router's state, and is credited with no saving.
        borrowed = turn.control not in (None, model)
        cheapest, baseline = (None, None) if borrowed else self.price_range(turn)
        routed = RoutedTurn(
            turn,
            decision,
            route=None,
            kind=kind,
            section=section,
            state_ref=router.state_ref(identified) if router and not borrowed else None,
            overruled=imposed or decision is not proposal,
            baseline=baseline,
            cheapest=cheapest,
            alternates=() if imposed else self._alternates(turn, section, decision),
        )
        return self._resolved(routed, decision)

    def fall_back(self, routed: RoutedTurn, alternate: Tier, why: str = "") -> RoutedTurn:
        """The same turn on one of its alternates, for when its own chain is down."""
        reason = why or f"{routed.decision.target} is out of quota or down"
        decision = routed.decision.redirected(alternate, Source.FALLBACK, reason)
        # An advisor's feedback is part of the request, whichever model answers it.
        decision = replace(decision, appended=routed.decision.appended)
        return self._resolved(structs.replace(routed, overruled=True, alternates=()), decision)

    def price_range(self, turn: Turn) -> tuple[Route | None, Route | None]:
        """The cheapest and costliest way to serve the turn's model id: by tier, else by price."""
        entry = self.table.entries.get(model := turn.control or turn.model)
        if not (entry and entry.router):
            return self.table.resolve(model), self.table.resolve(model)
        if (cheap := entry.router.cheap_tier) and (ceiling := entry.router.ceiling_tier):
            return turn.route_to(cheap, self.table), turn.route_to(ceiling, self.table)
        routes = [self.table.resolve(target) for target in entry.router.target_ids]

        def price(route: Route) -> float:
            return route.blended_price(turn.time)

        return min(routes, key=price, default=None), max(routes, key=price, default=None)

    def baseline_usage(
        self, routed: RoutedTurn, served: transitions.ServedCall, alone: Route | None = None
    ) -> Usage:
        """How the call would have been billed, had one model served every turn.

        That model is `alone`, or else the turn's baseline.
        """
        route, usage = routed.route, served.usage
        shares_prefix = routed.is_conversation or routed.kind is TurnKind.COMPACTION
        if not (routed.state_ref and route and usage.prompt and shares_prefix):
            return usage
        cache = self._cache(routed.state_ref, routed.turn)
        baseline = alone or routed.baseline or route
        if cache.last_key == route.cache.key == baseline.cache.key:
            return usage
        return cache.without_switching(
            route.cache.key, usage, routed.turn.time, served.history, baseline.cache.lifetime
        )

    def _add_effort_plan(self, turn: Turn) -> Turn:
        state, main_state = map(self.sessions.get, (turn.agent_key, turn.session_key))
        plan = plan_effort(turn, self.table, state.effort, main_state.effort)
        return turn if plan == turn.effort_plan else replace(turn, effort_plan=plan)

    def _section_of(self, model: str, turn: Turn) -> RouterSection | None:
        if not (entry := self.table.entries.get(model)):
            return None
        return entry.subagents if turn.delegated and entry.subagents else entry.router

    def _resolved(self, routed: RoutedTurn, decision: Decision) -> RoutedTurn:
        """The turn with this decision, and with the tier, route and cache position that follow."""
        turn, target = routed.turn, decision.target
        tier = routed.section.tier_for(target, decision.tier) if routed.section else None
        route = None
        if target:
            route = turn.route_to(tier, self.table) if tier else self.table.resolve(target)
        if tier and not decision.tier:
            decision = replace(decision, tier=tier.name)
        if decision.note and turn.passive:
            decision = replace(decision, note=None)
        return_to = None
        if route and routed.state_ref and not (turn.token_count or turn.compacted):
            return_to = self._cache(routed.state_ref, turn).return_position(route.cache, turn.time)
        return structs.replace(routed, decision=decision, route=route, return_to=return_to)

    def _alternates(
        self, turn: Turn, section: RouterSection | None, decision: Decision
    ) -> list[Tier]:
        if not section or turn.token_count:
            return []
        # If `fallback` is merely unset, alternates still serve when one model is at a
        # subscription's limit, or is not available to the account.
        if not section.fallback and "fallback" in section.model_fields_set:
            return []
        others = [t for t in section.substitute_tiers(decision.tier) if t.target != decision.target]
        return section.fallback_tiers(decision.tier, eligible_tiers(self.table, others, turn.needs))

    def _cache(self, ref: StateRef, turn: Turn) -> SessionCache:
        return ref.read(self.sessions.get(ref.key), turn.time).cache


def _substitutes(
    model: str, entry: Entry | None, section: RouterSection | None, decision: Decision
) -> Iterator[Tier]:
    """Everywhere that the turn may go, best first. A plain target is a tier with no name."""
    if section:
        yield from section.substitute_tiers(decision.tier)
    targets = entry.router.target_ids if entry and entry.router else [model]
    yield from (Tier("", target) for target in targets)
