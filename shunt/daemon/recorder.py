"""Follows one turn, and when it ends, however that is, reports it as a `TurnFinished`."""

import trio

from shunt.daemon.attribution import Attribution, follow_task
from shunt.daemon.capture import CapturedTurn
from shunt.daemon.events import PricedCall, TurnFinished
from shunt.daemon.gateway import Gateway
from shunt.daemon.host import TurnHost
from shunt.daemon.request import ParsedRequest
from shunt.routing import transitions
from shunt.routing.decision import RoutedTurn
from shunt.store.schema import SessionProject, SpanType, span_type_of
from shunt.upstream.call import Attempt

# What web servers log for a client that left before the end.
_CLIENT_LEFT = 499


class TurnRecorder:
    def __init__(
        self, gateway: Gateway, request: ParsedRequest, host: TurnHost, attempts: list[Attempt]
    ) -> None:
        """Every upstream call of the turn is appended to `attempts`, by whoever makes it."""
        self._gateway = gateway
        self._accounting = gateway.accounting
        self._request = request
        self._host = host
        self._attempts = attempts
        # The proposal, until the turn is decided.
        self.routed: RoutedTurn | None = None
        self.decided = False
        # Set once the turn is authorised.
        self.attribution: Attribution | None = None
        self._calls: list[PricedCall] = []
        self._recorded = 0
        self._committed = self._finished = False
        self._captured: CapturedTurn | None = None

    def admit(self) -> None:
        """The caller is allowed to make the turn."""
        if self.attribution:
            return
        sessions, turn = self._gateway.sessions, self._request.turn
        if turn.session and not turn.token_count:
            before = sessions.get(turn.session_key).name
            transitions.name_session(sessions, turn)
            if turn.project and before.started and not before.project:
                named = SessionProject(
                    turn.project, turn.branch, turn.session, before.started, turn.client
                )
                self._accounting.record_project(named)
        self.attribution = follow_task(self._request)

    def decide(self, routed: RoutedTurn) -> None:
        self.routed, self.decided = routed, True
        self._price_router_calls(routed, released=routed.decision.release)
        self._accounting.record_costs(self._calls)
        self._recorded = len(self._calls)
        if capture := self._gateway.capture:
            self._captured = capture.begin(self._request, routed)

    def commit(self, routed: RoutedTurn) -> None:
        """An upstream's reply has been accepted."""
        pooled = (a for a in self._attempts if a.accepted and len(a.step.upstream.keys) > 1)
        keys = [
            transitions.KeyUse(a.call.session, a.step.upstream.name, a.candidate.account_id)
            for a in pooled
            if not a.call.token_count
        ]
        self.routed = transitions.commit(self._gateway.sessions, routed, keys)
        self._committed = True
        if self._captured:
            self._captured.commit()

    def record_refusal(self) -> None:
        """A spending cap has refused the turn."""
        if self.attribution and (row := self.attribution.refusal(self._request)):
            self._accounting.record_refusal(row)

    def finish(self, status: int = _CLIENT_LEFT) -> None:
        """Record the turn as ended with this status, unless that has been done already."""
        if self._finished:
            return
        self._finished = True
        # Turns that wait for its reservation run only after the real cost is recorded below.
        self._accounting.budget.release(self)
        served = None
        if not self._request.turn.token_count:
            self._price_remaining_calls()
            self._accounting.record_turn(finished := self._event(status))
            served = finished.served
        if self._captured and self.routed:
            self._captured.finish(self.routed, status, served, self._host.answers, self._host.held)

    def _event(self, status: int) -> TurnFinished:
        began, direct = self._request.began, self._attempts and not self._host.live
        return TurnFinished(
            turn=self._request.turn,
            status=status,
            seconds=trio.current_time() - began,
            calls=self._calls,
            unrecorded=self._calls[self._recorded :],
            routed=self.routed,
            decided=self.decided,
            committed=self._committed,
            overhead_seconds=self._attempts[0].started - began if direct else None,
        )

    def _price_router_calls(self, routed: RoutedTurn, *, released: bool) -> None:
        """The calls that the router made. A held call that is `released` is the turn's own."""
        for attempt in self._attempts:
            if attempt.call.judge:
                self._price(routed, attempt, "router.judge")
            elif not released:
                self._price(routed, attempt, "router.discarded")

    def _price_remaining_calls(self) -> None:
        if not (routed := self.routed):
            return
        if not self.decided:
            self._price_router_calls(routed, released=False)
        span_type = span_type_of(routed.kind)
        for attempt in self._attempts:
            if not any(call.attempt is attempt for call in self._calls):
                self._price(routed, attempt, span_type)

    def _price(self, routed: RoutedTurn, attempt: Attempt, span_type: SpanType) -> None:
        core, client = self._request.core, self._request.caller.name
        call = self._accounting.price_call(core, routed, client, attempt, span_type)
        # A title request can arrive just before the session's first turn.
        if not (self.attribution and self.attribution.task):
            self.attribution = Attribution.of(self._request)
        row = self.attribution.added_to(call.row, routed)
        if core.table.ledger.record_projects:
            turn = self._request.turn
            named = turn if turn.project else core.sessions.get(turn.session_key).name
            row = row._replace(project=named.project, branch=named.branch)
        self._calls.append(PricedCall(attempt, row, call.served))
