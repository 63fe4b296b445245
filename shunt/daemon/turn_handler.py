"""Serving one turn: propose, authorise, reserve, judge, send, commit, relay, record."""

import secrets
from dataclasses import replace
from urllib.parse import quote

from shunt.config.table import Route
from shunt.daemon.admission import Admission
from shunt.daemon.attribution import recall_task
from shunt.daemon.auth import TokenRequired
from shunt.daemon.dispatch import Dispatcher
from shunt.daemon.gateway import Gateway
from shunt.daemon.host import TurnHost
from shunt.daemon.recorder import TurnRecorder
from shunt.daemon.request import ParsedRequest
from shunt.daemon.response import ClientResponse
from shunt.daemon.subscription import Subscription
from shunt.http.types import EVENT_STREAM, JSON, RawHeaders
from shunt.labels import Source
from shunt.routing.agent_types import resolve_agent_type
from shunt.routing.decision import Decision, RoutedTurn
from shunt.routing.turn import Turn
from shunt.upstream.call import Attempt
from shunt.upstream.candidates import candidates_for, wrong_vendor
from shunt.upstream.reply import ErrorResponse, UpstreamReply
from shunt.wire import jsonio
from shunt.wire.errors import ApiError
from shunt.wire.message import events_of

_PLAIN_IN_HEADERS = " !#$&'()*+,/:;=?@[]"
_HOLDING_SOURCES = (Source.ESCALATION_WEAK, Source.ADVISOR_PASS)


class TurnHandler:
    def __init__(self, gateway: Gateway, request: ParsedRequest) -> None:
        self._gateway = gateway
        self._request = request
        self._core, self._inbound = request.core, request.inbound
        keepalive = request.core.table.server.sse_keepalive_seconds
        self._response = ClientResponse(request.exchange, request.inbound, keepalive)
        self._attempts: list[Attempt] = []
        self._state_key = request.core.state_key(request.turn)
        self._lacks_token = False
        # None of these refers back to this handler: a cycle would keep the request's bytes in
        # memory until the next full garbage collection.
        self._host = TurnHost(gateway, request, self._response, self._attempts)
        self._recorder = TurnRecorder(gateway, request, self._host, self._attempts)
        self._subscription = Subscription(gateway, request)
        budget = gateway.accounting.budget
        self._admission = Admission(budget, request, self._recorder, self._subscription)
        if quota := self._subscription.quota():
            request.turn = replace(request.turn, quota=quota)

    @property
    def _turn(self) -> Turn:
        return self._request.turn

    async def preview(self) -> RoutedTurn:
        self._request.turn = replace(self._turn, preview=True)
        await self._core.sessions.claim(self._state_key)
        return await self._admission.within_budget(self._propose)

    async def run(self) -> None:
        try:
            await self._request.exchange.run_until_disconnect(
                self._serve, self._response.keep_alive
            )
        except Exception:
            self._recorder.finish(500)
            raise
        finally:
            self._recorder.finish()
        # `Endpoints` sends this refusal, since it may have to be delayed.
        if self._lacks_token:
            self._request.caller.require_token()

    async def _serve(self) -> None:
        try:
            gateway = self._gateway
            await gateway.sessions.claim(self._state_key)
            self._request.turn = resolve_agent_type(gateway.sessions, self._turn)
            await recall_task(self._request, gateway.store, gateway.accounting.ledger_readers)
            routed = proposal = self._recorder.routed = await self._admission.admit(self._propose)
            if proposal.decision.would_judge:
                routed = await self._judge(proposal)
            self._recorder.decide(routed)
            if routed.decision.failure:
                raise ApiError(502, routed.decision.failure)
            if routed.route and not self._must_count_tokens_here(routed.route):
                await self._forward(routed, routed.route)
            else:
                await self._answer_locally(routed)
        except TokenRequired as error:
            await self._finish(error.status)
            self._lacks_token = True
        except ApiError as error:
            self._admission.record_failure(error)
            await self._finish(error.status)
            await self._response.fail(error, self._headers())

    async def _finish(self, status: int) -> None:
        """Comes before the reply's last bytes, after which the client may send its next turn."""
        self._recorder.finish(status)
        await self._core.sessions.settle(self._state_key)

    async def _propose(self) -> RoutedTurn:
        if route := self._request.fixed_route:
            decision = Decision(route.id, None, "The client's API decides the upstream")
            return RoutedTurn(self._turn, decision, route)
        proposal = await self._core.decide(self._turn, self._host)
        # From here on the turn has its effort plan, which each upstream call needs.
        self._request.turn = proposal.turn
        return proposal

    async def _judge(self, proposal: RoutedTurn) -> RoutedTurn:
        self._require_a_usable_target(proposal)
        if self._admission.is_at_cap:
            return proposal.unjudged(Source.BUDGET, "A spending cap leaves nothing for a judge")
        # A model at its limit is not called for a reply to hold. Another tier will serve.
        held = proposal.route if proposal.decision.source in _HOLDING_SOURCES else None
        if held and proposal.alternates and self._subscription.model_limit(held):
            return proposal.unjudged(Source.GATED_ERROR, "The held model is out of quota")
        self._host.go_live(proposal)
        return await self._core.decide(self._turn, self._host)

    def _require_a_usable_target(self, routed: RoutedTurn) -> None:
        """No judge is paid to choose among targets that must all refuse this client."""
        routes = list(map(self._request.route, routed.section.target_ids if routed.section else ()))
        if routes and not any(any(candidates_for(self._request.call_to(r))) for r in routes):
            raise wrong_vendor(routes[0])

    def _must_count_tokens_here(self, route: Route) -> bool:
        return self._turn.token_count and route.chain[0].upstream.kind != "anthropic"

    async def _answer_locally(self, routed: RoutedTurn) -> None:
        """A noop router's empty message, or a token count that no upstream can give."""
        writer, content_type = self._inbound.writer(int(self._turn.time)), JSON
        if self._turn.token_count:
            body = jsonio.encode({"input_tokens": self._turn.needs.tokens if routed.route else 0})
        elif self._inbound.request.get("stream") is True:
            events = events_of(_empty_message())
            body, content_type = b"".join(map(writer.feed, events)), EVENT_STREAM
        else:
            body = writer.whole(_empty_message())
        self._recorder.commit(routed)
        await self._finish(200)
        await self._response.finish(200, body, [content_type, *self._headers()])

    async def _forward(self, routed: RoutedTurn, route: Route) -> None:
        held = self._host.held_answer if routed.decision.release else None
        dispatcher = Dispatcher(
            self._gateway.sender,
            self._request,
            self._response,
            self._recorder,
            self._admission,
            self._subscription,
            self._attempts,
        )
        answer = await dispatcher.answer(routed, route, held)
        headers = self._headers(answer.attempt)
        if isinstance(answer, ErrorResponse):
            self._subscription.record_limit_error(answer.attempt)
            await self._finish(answer.status)
            await self._response.relay_error(answer, headers)
            return
        headers = [*answer.headers, *headers]
        try:
            if answer.streams and answer is not held:
                # First, so that the client does not wait for the steps below.
                self._response.begin(answer.status, headers, answer.first_frames)
            self._recorder.commit(routed := self._recorder.routed or routed)
            if not self._turn.token_count:
                self._subscription.record_payment(routed, route, answer.attempt)
            # With a shared store, the router's update may have to read the prompt again.
            await self._core.sessions.settle(self._state_key)
            self._request.release()
            if answer is held:
                rest = self._host.held_bytes
            else:
                rest = await (self._stream(answer) if answer.streams else answer.whole())
        finally:
            answer.close()
        await self._finish(answer.status)
        await self._response.finish(answer.status, rest, headers)

    async def _stream(self, reply: UpstreamReply) -> bytes:
        """Returns the last frames unsent, so that the turn is recorded before the next one."""
        await self._response.write(b"")
        while frames := await reply.next_frames():
            if reply.over:
                return frames
            await self._response.write(frames)
        return b""

    def _headers(self, attempt: Attempt | None = None) -> RawHeaders:
        values = {"model": self._inbound.request.get("model")}
        if attempt:
            values |= {"upstream": attempt.step.upstream.name, "upstream-model": attempt.step.model}
        routed = self._recorder.routed if self._recorder.decided else None
        if routed and routed.decision.source and not self._turn.token_count:
            target = routed.decision.target or self._turn.model
            values |= {"routed-model": target, "route-source": routed.decision.source}
        return [
            (f"x-gateway-{name}".encode(), quote(value.strip(), _PLAIN_IN_HEADERS).encode())
            for name, value in values.items()
        ]


def _empty_message() -> jsonio.Json:
    return {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "content": [],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }
