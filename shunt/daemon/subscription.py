"""The caller's subscription, for one turn: what is left of it, and whether it pays."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from shunt.config.routers.base import RouterSection
from shunt.config.table import Route
from shunt.daemon.gateway import Gateway
from shunt.daemon.request import ParsedRequest
from shunt.labels import Billing, payer
from shunt.quota import Quota, Window
from shunt.routing import transitions
from shunt.routing.decision import RoutedTurn
from shunt.routing.session import Payment, SessionKey
from shunt.upstream.call import Attempt
from shunt.upstream.candidates import candidates_for
from shunt.upstream.quota import account_key

_ON_A_PLAN = (Billing.SUBSCRIPTION, Billing.OVERAGE)


class _AccountStatus(NamedTuple):
    """The billing and limits of one account on a route's chain."""

    account: str
    upstream: str
    billing: Billing
    # The limit for which it would refuse the turn.
    limit: Window | None
    # The limit for which it would charge for it.
    overage: Window | None


class Subscription:
    def __init__(self, gateway: Gateway, request: ParsedRequest) -> None:
        self._quotas = gateway.sender.quotas
        self._sessions = gateway.sessions
        self._log = gateway.log
        self._request = request

    def quota(self) -> Quota | None:
        """The quota for the strongest of the router's targets that a plan would pay for."""
        request, turn = self._request, self._request.turn
        section = request.core.section_for(turn) if self._quotas.has_plans else None
        for target in _strongest_first(section) if section else ():
            first = self._first_choice(request.route(target))
            if first and (quota := self._quotas.of(first.account, turn.time)):
                return quota
        return None

    def covers(self, route: Route, *, wholly: bool) -> bool:
        """Whether a call along this route would cost no money; with `wholly`, even in failover."""
        if wholly:
            return all(each.billing is Billing.SUBSCRIPTION for each in self._accounts(route))
        first = self._first_choice(route)
        return bool(first and first.billing is Billing.SUBSCRIPTION)

    def is_in_chain(self, route: Route) -> bool:
        """Whether the route's chain has a subscription, spent or not."""
        return any(each.billing in _ON_A_PLAN for each in self._accounts(route))

    def model_limit(self, route: Route) -> Window | None:
        """The limit that the route's model has reached, while the rest of the plan is usable."""
        first = self._first_choice(route) if self._quotas.has_plans else None
        limit = first and (first.limit or first.overage)
        return limit if limit and limit.only else None

    def record_payment(self, routed: RoutedTurn, wanted: Route, served: Attempt) -> None:
        """Notes who paid for `served`, which is on the `wanted` route or a fallback from it."""
        turn = self._request.turn
        key = turn.agent_key
        before = self._sessions.get(key).payment
        account = before.account or self._sessions.get(turn.session_key).payment.account
        if served.billing in _ON_A_PLAN:
            account = account_key(served.call, served.candidate)
            limit = self._quotas.limit(served.call, served.candidate, overage=True)
            if limit and served.billing is Billing.OVERAGE:
                served.off_plan = limit.describe(turn.time)
        elif plan := self._passed_over(wanted, served):
            account, limit = plan.account, plan.limit or plan.overage
            failed = f'upstream "{plan.upstream}" has failed'
            served.off_plan = limit.describe(turn.time) if limit else failed
        # A router's own local tier is no overflow, and costs nothing.
        elif account and served.billing is Billing.KEY:
            served.off_plan = f"the plan does not serve {served.route.id[:100]}"
        if not (key and routed.is_conversation):
            return
        upstream = served.step.upstream.name
        moved = (served.billing, upstream) != (before.billing, before.upstream)
        since = turn.time if moved else before.billing_since
        payment = Payment(served.billing, upstream, account, served.off_plan, since)
        transitions.record_payment(self._sessions, turn, payment)
        named = SessionKey(turn.session, agent=turn.agent)
        if moved and served.off_plan:
            paying = payer(served.billing, upstream)
            self._log.line(f"session {named} has moved to {paying}: {served.off_plan}")
        elif before.off_plan and served.billing is Billing.SUBSCRIPTION:
            self._log.line(f"session {named} is back on the subscription")

    def record_limit_error(self, refused: Attempt) -> None:
        """Notes the account, so that a session whose first turn met a limit shows its quota."""
        turn = self._request.turn
        if refused.limit:
            before = self._sessions.get(turn.agent_key).payment
            account = account_key(refused.call, refused.candidate)
            transitions.record_payment(self._sessions, turn, replace(before, account=account))

    def _passed_over(self, wanted: Route, served: Attempt) -> _AccountStatus | None:
        """A subscription that came before the account that served."""
        own = account_key(served.call, served.candidate)
        for route in (wanted,) if served.route.id == wanted.id else (wanted, served.route):
            for each in self._accounts(route):
                if each.account == own and route.id == served.route.id:
                    break
                if each.billing in _ON_A_PLAN:
                    return each
        return None

    def _first_choice(self, route: Route) -> _AccountStatus | None:
        """The first account whose plan is not spent, or else the first of all."""
        accounts = self._accounts(route)
        return min(accounts, key=lambda s: bool(s.limit and not s.limit.only), default=None)

    def _accounts(self, route: Route) -> Iterator[_AccountStatus]:
        call, quotas = self._request.call_to(route), self._quotas
        for each in candidates_for(call):
            yield _AccountStatus(
                account_key(call, each),
                each.step.upstream.name,
                quotas.billing(call, each),
                quotas.limit(call, each),
                quotas.limit(call, each, overage=True),
            )


def _strongest_first(section: RouterSection) -> list[str]:
    ceiling = [tier.target] if (tier := section.ceiling_tier) else []
    return list(dict.fromkeys([*ceiling, *reversed(section.target_ids)]))
