"""The daemon as a router's host: it really asks judges, holds replies and embeds text."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import trio

from shunt.catalog.cache import BlockPosition
from shunt.config.routers.base import JudgeBounds
from shunt.daemon.gateway import Gateway
from shunt.daemon.request import ParsedRequest
from shunt.daemon.response import ClientResponse
from shunt.routing.decision import RoutedTurn
from shunt.routing.host import Answer, Held, Question
from shunt.routing.session import SHARED_KEY
from shunt.upstream.call import Attempt, UpstreamCall
from shunt.upstream.judge import JudgeClient
from shunt.upstream.reply import ErrorResponse, UpstreamReply
from shunt.wire.errors import ApiError
from shunt.wire.provider_errors import TOO_LONG


class TurnHost:
    """Calls no model until `go_live`, which follows the turn's authorisation."""

    def __init__(
        self,
        gateway: Gateway,
        request: ParsedRequest,
        response: ClientResponse,
        attempts: list[Attempt],
    ) -> None:
        self.live = False
        self._gateway = gateway
        self._request = request
        self._response = response
        self._attempts = attempts
        self._return_to: BlockPosition | None = None
        self._has_other_tier = False
        # The answer to the held call, and the client's bytes for it if it is a reply.
        self.held_answer: UpstreamReply | ErrorResponse | None = None
        self.held_bytes = b""
        # What the router was told, for a capture.
        self.answers: list[Answer] = []
        self.held: list[Held] = []

    def go_live(self, proposal: RoutedTurn) -> None:
        """A call that is held goes to the target of the `proposal`."""
        self.live, self._return_to = True, proposal.return_to
        self._has_other_tier = bool(proposal.alternates)

    async def embed(self, embedder: str, texts: Sequence[str]) -> list[list[float]] | None:
        return await self._gateway.embedders.embed(embedder, texts)

    async def ask(self, question: Question, bounds: JudgeBounds) -> Answer:
        return await self._consult(lambda client: client.ask(question, bounds))

    async def encode(self, encoder: str, text: str, timeout_ms: int) -> Answer:
        return await self._consult(lambda client: client.encode(encoder, text, timeout_ms))

    async def _consult(self, call: Callable[[JudgeClient], Awaitable[Answer]]) -> Answer:
        sender, table, earlier = self._gateway.sender, self._request.core.table, len(self._attempts)
        accounts = self._gateway.sessions.get(SHARED_KEY).accounts
        answer = await call(JudgeClient(sender, table, self._attempts, accounts))
        if answer.outcome == "timeout":
            self._record_timeout(earlier)
        self.answers.append(answer)
        return answer

    async def hold(self, target: str, bounds: JudgeBounds) -> Held:
        call = replace(
            self._request.call_to(self._request.route(target)),
            held=True,
            return_to=self._return_to,
            has_other_tier=self._has_other_tier,
            max_reply_bytes=bounds.gated_max_bytes,
            idle_seconds=bounds.gated_idle_ms / 1000,
        )
        if call.streams:
            self._response.ping_after()
        earlier = len(self._attempts)
        with trio.move_on_after(bounds.gated_max_duration_ms / 1000) as limit:
            held = await self._hold(call)
        if limit.cancelled_caught:
            held = Held("broken", cause=f"took over {bounds.gated_max_duration_ms} ms")
            self._record_timeout(earlier)
        self.held.append(held)
        return held

    async def _hold(self, call: UpstreamCall) -> Held:
        answer = self.held_answer = await self._gateway.sender.send(call, self._attempts)
        if isinstance(answer, ErrorResponse):
            if TOO_LONG in answer.error.message:
                return Held("overflow", cause="was too long for its model")
            return Held("error")
        try:
            self.held_bytes = await answer.whole()
        except ApiError as error:
            return Held("broken", cause=error.message)
        return Held("ok", answer.relay.client_message)

    def _record_timeout(self, earlier_attempts: int) -> None:
        if len(self._attempts) > earlier_attempts:
            self._gateway.sender.health.record_timeout(self._attempts[-1])
