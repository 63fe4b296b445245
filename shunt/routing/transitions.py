"""Every change to a session's state, except those of `agent_types`.

A turn changes what routers know in three places: `charge_budget` while a router decides, `commit`
when an upstream accepts the turn, and `record_usage` when the reply is over. Before these, it moves
on the task and the experiment under which the ledger files its calls. Turns overlap, so each change
is a function of the state as it is by then. A turn also names its session and notes who paid, for
the reports. The rest of this module follows the user's commands.
"""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from shunt.catalog.cache import HistoryFingerprint
from shunt.routing.decision import RoutedTurn, StateChange
from shunt.routing.session import (
    BLANK,
    SHARED_KEY,
    Payment,
    RouterState,
    SessionState,
    SessionStore,
    SessionSummary,
    StateRef,
    main_key,
)
from shunt.routing.task_progress import TaskProgress, advance_task
from shunt.routing.turn import Turn
from shunt.wire.usage import Usage

_SHOWN_TURNS = 60
_SHOWN_ID_CHARS = 200
_NEW_SUMMARY = SessionSummary(cheap_tier_usd=0)


class KeyUse(NamedTuple):
    """A pooled key that an upstream accepted. A judge's call has no session."""

    session: str | None
    upstream: str
    account_id: str


class ServedCall(NamedTuple):
    """The call that answered a turn, as the cache model needs to know it."""

    usage: Usage
    history: HistoryFingerprint = HistoryFingerprint()


class CallCost(NamedTuple):
    # Each is None where a price is unknown.
    cost_usd: float | None
    baseline_usd: float | None
    # Set for a call of the conversation that used the prompt cache.
    cache_expires: float | None
    cheap_tier_usd: float | None = None


def restore_task(
    sessions: SessionStore, turn: Turn, task: TaskProgress, experiment: str | None
) -> None:
    """Take up what the ledger knows of a session, unless another turn has got there first."""

    def restored(state: SessionState) -> SessionState:
        if state.task:
            return state
        return replace(state, task=task, experiment=state.experiment or experiment)

    sessions.update(turn.session_key, turn.time, restored)


def join_experiment(sessions: SessionStore, turn: Turn, name: str) -> None:
    """A subagent does not take its session out of the experiment that the main agent is in."""

    def joined(state: SessionState) -> SessionState:
        stays = state.experiment == name or (state.experiment and turn.delegated)
        return state if stays else replace(state, experiment=name)

    sessions.update(turn.session_key, turn.time, joined)


def follow_task(sessions: SessionStore, turn: Turn, *, read_checks: bool) -> None:
    """Takes effect whatever becomes of the turn, since a failed call also belongs to a task."""

    def followed(state: SessionState) -> SessionState:
        task = advance_task(state.task, turn.features, read_checks=read_checks)
        return state if task == state.task else replace(state, task=task)

    sessions.update(turn.session_key, turn.time, followed)


def name_session(sessions: SessionStore, turn: Turn) -> None:
    """A subagent may work in another folder, which does not rename its session."""

    def named(state: SessionState) -> SessionState:
        name = replace(state.name, started=state.name.started or turn.time)
        if turn.project and not (turn.delegated and name.project):
            name = replace(name, project=turn.project, branch=turn.branch)
        return state if name == state.name else replace(state, name=name)

    sessions.update(turn.session_key, turn.time, named)


def record_payment(sessions: SessionStore, turn: Turn, payment: Payment) -> None:
    def paid(state: SessionState) -> SessionState:
        return state if state.payment == payment else replace(state, payment=payment)

    sessions.update(turn.agent_key, turn.time, paid)


def charge_budget(sessions: SessionStore, ref: StateRef, now: float, spend: StateChange) -> None:
    """Takes effect at once, whatever becomes of the turn, so that overlapping turns see it."""
    sessions.update(ref.key, now, partial(_with_router_change, ref, now, spend))


def commit(sessions: SessionStore, routed: RoutedTurn, keys: Iterable[KeyUse] = ()) -> RoutedTurn:
    """Returns the turn to record. If overlapping turns make the same flip, only one counts it."""
    turn = routed.turn
    for use in keys:
        key = (use.session and turn.session_key) or SHARED_KEY
        sessions.update(key, turn.time, partial(_with_key, use))
    if not routed.is_conversation:
        return routed
    if ref := routed.state_ref:
        routed = _commit_router_state(sessions, ref, routed)
    sessions.update(turn.agent_key, turn.time, partial(_with_summary_of, routed))
    return routed


def record_usage(
    sessions: SessionStore,
    routed: RoutedTurn,
    served: ServedCall | None,
    costs: Sequence[CallCost] = (),
) -> None:
    """`served` goes to the cache model, and the cost of each of the turn's calls to its totals."""
    turn = routed.turn
    if served and served.usage.prompt and routed.state_ref and routed.is_conversation:
        sessions.update(routed.state_ref.key, turn.time, partial(_with_usage, routed, served))
    if costs:
        sessions.update(turn.agent_key, turn.time, partial(_with_costs, costs))


def set_force(sessions: SessionStore, key: str, model: str | None, now: float) -> None:
    sessions.update(key, now, lambda s: s if s.forced == model else replace(s, forced=model))


def clear_forces(sessions: SessionStore, now: float) -> None:
    for key in sessions.forced:
        set_force(sessions, key, None, now)


def clear_shared(sessions: SessionStore, now: float) -> None:
    """Forget what belongs to no one session."""
    if sessions.get(SHARED_KEY) is not BLANK:
        sessions.update(SHARED_KEY, now, lambda _: BLANK)


def keep_only_routers(sessions: SessionStore, names: Collection[str]) -> None:
    """Forget the state of routers that have left the config, or whose settings have changed."""

    def pruned(state: SessionState) -> SessionState:
        kept = {name: one for name, one in state.routers.items() if name in names}
        return state if len(kept) == len(state.routers) else replace(state, routers=kept)

    for key, state in sessions.items():
        if pruned(state) is not state:
            sessions.update(key, state.updated, pruned)


def copy_states(source: SessionStore, target: SessionStore, names: Mapping[str, str]) -> None:
    """`names` gives, for each router of `source`, the one that takes over its state in `target`."""
    for key, state in source.items():
        routers = {names[name]: one for name, one in state.routers.items()}
        target.merge(key, replace(state, routers=routers))


def _commit_router_state(sessions: SessionStore, ref: StateRef, routed: RoutedTurn) -> RoutedTurn:
    turn, decision = routed.turn, routed.decision
    before = ref.read(sessions.get(ref.key), turn.time) if decision.flip else None
    flipped_to = decision.tier or decision.target

    def apply(state: RouterState[Any]) -> None:
        if turn.compacted:
            state.cache = state.cache.without_prefixes()
        if routed.overruled:
            return
        state.target, state.tier = decision.target, decision.tier
        if decision.flip:
            state.flipped_to = flipped_to
        if decision.update:
            decision.update(state)

    sessions.update(ref.key, turn.time, partial(_with_router_change, ref, turn.time, apply))
    if decision.update_parent:
        parent = ref._replace(key=ref.key and main_key(ref.key))
        change = partial(_with_router_change, parent, turn.time, decision.update_parent)
        sessions.update(parent.key, turn.time, change)
    if not before:
        return routed
    counted = dataclasses.replace(decision, flip=before.flipped_to != flipped_to)
    return replace(routed, decision=counted, previous_tier=before.tier)


def _with_router_change(
    ref: StateRef, now: float, change: StateChange, state: SessionState
) -> SessionState:
    own = ref.read(state, now)
    own.expires = max(own.expires, now + ref.ttl_seconds)
    change(own)
    return replace(state, routers=state.routers | {ref.router: own})


def _with_key(use: KeyUse, state: SessionState) -> SessionState:
    if state.accounts.get(use.upstream) == use.account_id:
        return state
    return replace(state, accounts=state.accounts | {use.upstream: use.account_id})


def _with_summary_of(routed: RoutedTurn, state: SessionState) -> SessionState:
    decision, before = routed.decision, state.summary or _NEW_SUMMARY
    summary = replace(
        before,
        model=routed.turn.model[:_SHOWN_ID_CHARS],
        target=decision.target and decision.target[:_SHOWN_ID_CHARS],
        tier=routed.tier_class,
        tier_name=decision.tier,
        source=decision.source,
        reason=decision.reason,
        turns=before.turns + 1,
        tiers=(before.tiers + (routed.tier_class or "other")[0])[-_SHOWN_TURNS:],
        last_turn=routed.turn.time,
    )
    return replace(state, summary=summary, effort=routed.turn.effort_plan.state)


def _with_usage(routed: RoutedTurn, served: ServedCall, state: SessionState) -> SessionState:
    turn, route, ref = routed.turn, routed.route, routed.state_ref
    own = state.routers.get(ref.router) if ref else None
    # A turn that was never committed starts no state of its own.
    if not (ref and route and own and turn.time <= own.expires):
        return state
    cache = own.cache.after_turn(route.cache, served.usage, turn.time, turn.marked)
    cache = replace(cache, history=served.history, last_target=routed.decision.target)
    return replace(state, routers=state.routers | {ref.router: replace(own, cache=cache)})


def _with_costs(costs: Sequence[CallCost], state: SessionState) -> SessionState:
    summary = state.summary or _NEW_SUMMARY
    for cost, baseline, cache_expires, cheap_tier in costs:
        saved = None if cost is None else _sum(baseline, -cost)
        summary = replace(
            summary,
            cost_usd=_sum(summary.cost_usd, cost),
            saved_usd=_sum(summary.saved_usd, saved),
            priced_cost_usd=summary.priced_cost_usd + (cost or 0),
            priced_saved_usd=summary.priced_saved_usd + (saved or 0),
            unpriced_calls=summary.unpriced_calls + (saved is None),
            cheap_tier_usd=_sum(summary.cheap_tier_usd, cheap_tier),
            cache_expires=cache_expires or summary.cache_expires,
        )
    return replace(state, summary=summary)


def _sum(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one + other
