"""Where a client's housekeeping calls go, such as a title request or a compaction."""

from dataclasses import replace
from typing import Any

from shunt.config.entries import Entry
from shunt.config.table import RouteTable
from shunt.labels import Source, TurnKind
from shunt.routing.decision import Decision
from shunt.routing.eligibility import why_ineligible
from shunt.routing.router import Router
from shunt.routing.turn import Turn

_RULES = {
    TurnKind.PROBE: (Source.AUX_PROBE, "It asks for at most 4 tokens"),
    TurnKind.TITLE_GEN: (Source.AUX_TITLE_GEN, "It asks for a title"),
    TurnKind.COMPACTION: (Source.AUX_COMPACTION, "The client is compacting the conversation"),
    TurnKind.CLASSIFIER: (
        Source.AUX_CLASSIFIER,
        "It is short, has no tools, and asks for a short answer",
    ),
}
# About the length of the summary that a compaction asks for.
_SUMMARY_TOKENS = 4000


def auxiliary_decision(
    table: RouteTable, turn: Turn, entry: Entry | None, router: Router[Any, Any] | None
) -> tuple[Decision, TurnKind] | None:
    """For the first of the turn's auxiliary kinds that the config enables."""
    model = entry.id if entry else turn.control or turn.model
    for name in turn.auxiliary:
        if target := table.auxiliary_target(name, model):
            kind = TurnKind(name)
            cheap = router.config.cheap_tier if router else None
            tier = cheap.name if cheap and cheap.target == target else None
            decision = Decision(target, *_RULES[kind], tier)
            if kind is TurnKind.COMPACTION and router:
                decision = _for_compaction(decision, target, turn, router)
            return decision, kind
    return None


def _for_compaction(
    decision: Decision, target: str, turn: Turn, router: Router[Any, Any]
) -> Decision:
    """A compaction reads the whole conversation, which may not fit or may be cached elsewhere."""
    table, state = router.table, router.recall(turn)
    if state.target and (problem := why_ineligible(table.resolve(target), turn.needs)):
        return replace(decision, target=state.target, tier=state.tier, reason=f"{target} {problem}")
    cache = state.cache
    if not (router.prefers_warm_compaction() and cache.last_target and cache.last_key):
        return decision
    own_tier = router.config.tier_for(target, decision.tier)
    route = turn.route_to(own_tier, table) if own_tier else table.resolve(target)
    caches = (cache.last_target, cache.last_key), (target, route.cache.key)
    costs = [
        price.cost(cache.predict(key, cache.prompt, _SUMMARY_TOKENS, turn.time))
        for model, key in caches
        if (price := table.resolve(model).price(turn.time))
    ]
    if len(costs) < 2 or costs[0] >= costs[1]:
        return decision
    tier = state.tier if state.target == cache.last_target else None
    reason = "Compacting is cheaper on the warm model"
    return replace(decision, target=cache.last_target, tier=tier, reason=reason)
