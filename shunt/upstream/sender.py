"""Sending a call along its chain."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from shunt.http.client import ConnectionPool, TimedOut
from shunt.http.types import RawHeaders
from shunt.labels import Billing
from shunt.offload import offload
from shunt.upstream.call import Attempt, UpstreamCall
from shunt.upstream.candidates import candidates_for, wrong_vendor
from shunt.upstream.health import Health
from shunt.upstream.prepare import PreparedRequest, prepare
from shunt.upstream.quota import Quotas
from shunt.upstream.reply import ErrorResponse, UpstreamReply
from shunt.wire.errors import ApiError

UNSTREAMED_TTFB_SECONDS = 600
# These fail over, as every 5xx does. When all fail, the lowest rank is relayed.
_RANKS = {429: 0, 401: 1, 403: 1, 404: 2}
_SERVER_ERROR, _NO_ANSWER = 3, 4
# If a client leaves after this share of upstream_ttfb_ms, the upstream counts as hung.
_HUNG_AFTER_SHARE = 0.25

# Awaited with the route's id before a try that no plan covers. It forbids it by raising `ApiError`.
PayGate = Callable[[str], Awaitable[None]]


class Sender:
    def __init__(self) -> None:
        self.connections = ConnectionPool()
        self.health = Health()
        self.quotas = Quotas()

    def is_down(self, call: UpstreamCall) -> bool:
        """Whether no upstream or key for the call is worth trying ahead of another target."""
        candidates = list(candidates_for(call))
        return bool(candidates) and all(
            self.health.is_down(each) or self.quotas.is_spent(call, each) for each in candidates
        )

    def is_model_unavailable(self, call: UpstreamCall) -> bool:
        """Whether every upstream and key for the call has recently been denied its model."""
        candidates = list(candidates_for(call)) if self.health.has_breakers else []
        return bool(candidates) and all(map(self.health.is_model_unavailable, candidates))

    async def send(
        self,
        call: UpstreamCall,
        attempts: list[Attempt],
        *,
        failover: bool = True,
        gate: PayGate | None = None,
    ) -> UpstreamReply | ErrorResponse:
        """The first reply, or the most useful error. Each try is appended to `attempts`.

        The `gate`'s error is raised here if only spent plans were left. So is another, if the
        request can be written for none of the upstreams.
        """
        errors: list[tuple[int, ErrorResponse]] = []
        # Not the errors themselves, whose tracebacks would tie the request into a cycle.
        unwritable: list[tuple[int, str]] = []
        forbidden: tuple[int, str, RawHeaders] | None = None
        failover &= not call.token_count
        waiting, earlier = list(candidates_for(call)), len(attempts)
        size = call.inbound.request.size
        # A spent plan comes last: only it can give the error that its client understands.
        waiting.sort(key=partial(self.quotas.is_spent, call))
        while candidate := self.health.choose(waiting, attempts[earlier:]):
            waiting = [other for other in waiting if failover and other is not candidate]
            billing = self.quotas.billing(call, candidate)
            try:
                if gate and billing is not Billing.SUBSCRIPTION:
                    await gate(call.route.id)
            except ApiError as error:
                forbidden = error.status, error.message, error.headers
                continue
            try:
                prepared = await offload(partial(prepare, call, candidate), size)
            except ApiError as error:
                unwritable.append((error.status, error.message))
                continue
            attempts.append(attempt := Attempt(call, candidate, billing, trio.current_time()))
            answer = await self._try(attempt, prepared, bool(waiting) or call.has_fallback)
            if isinstance(answer, UpstreamReply) or (rank := _rank(attempt)) is None:
                return answer
            errors.append((rank, answer))
            # Another key of the pool may belong to an account that has the model.
            if attempt.final_status not in (401, 429) and not attempt.model_unavailable:
                waiting = [other for other in waiting if other.step is not candidate.step]
        # A client stops at a plan's limit, and would not retry an upstream that is only busy.
        if any(_is_busy(answer.attempt) for _, answer in errors):
            errors = [(rank, answer) for rank, answer in errors if not answer.attempt.limit]
        if forbidden and all(answer.attempt.limit for _, answer in errors):
            raise ApiError(*forbidden)
        if errors:
            return min(errors, key=lambda ranked: ranked[0])[1]
        raise ApiError(*unwritable[0]) if unwritable else wrong_vendor(call.route)

    async def _try(
        self, attempt: Attempt, prepared: PreparedRequest, has_alternative: bool
    ) -> UpstreamReply | ErrorResponse:
        attempt.dropped, attempt.effort = prepared.dropped, prepared.effort
        if not attempt.call.token_count:
            self.health.begin(attempt)
        try:
            answer = await self._request(attempt, prepared)
        finally:
            # A reply reports its own end.
            if not attempt.relay:
                attempt.ended = trio.current_time()
                attempt.timed_out |= _hung_until_client_left(attempt)
                self._record(attempt)
        if isinstance(answer, ErrorResponse):
            return answer
        try:
            error_response = await answer.early_error() if has_alternative else None
        except BaseException:
            answer.close()
            raise
        if error_response and (error_response.is_outage or error_response.status in _RANKS):
            answer.close()
            return error_response
        attempt.accepted = True
        return answer

    async def _request(
        self, attempt: Attempt, prepared: PreparedRequest
    ) -> UpstreamReply | ErrorResponse:
        limit = attempt.call.timeouts.upstream_ttfb_ms / 1000
        if not attempt.call.streams:
            limit = max(limit, UNSTREAMED_TTFB_SECONDS)
        request = prepared.target, prepared.headers, prepared.body
        try:
            with trio.move_on_after(limit):
                response = await self.connections.request(
                    attempt.step.upstream.origin, "POST", *request, attempt.mark_sent
                )
                attempt.answered = trio.current_time()
                attempt.status, attempt.headers = response.status, response.headers
                if attempt.got_2xx:
                    self.quotas.record(attempt)
                    return UpstreamReply(
                        attempt, response, prepared.relay, partial(self._record, attempt)
                    )
                refusal = await ErrorResponse.read(attempt, response)
                self.quotas.record(attempt, refusal.received)
                return refusal
        except ApiError as error:
            return ErrorResponse.own(attempt, error)
        silence = f"gave no whole answer in {limit:g} s"
        return ErrorResponse.own(
            attempt, ApiError(attempt.status, silence) if attempt.status else TimedOut(silence)
        )

    def _record(self, attempt: Attempt) -> None:
        if not attempt.call.token_count:
            self.health.record(attempt)


def _is_busy(attempt: Attempt) -> bool:
    status = attempt.final_status or 0
    return not attempt.limit and (status == 429 or status >= 500)


def _hung_until_client_left(attempt: Attempt) -> bool:
    """A client with a shorter timeout than shunt's would otherwise hide a hung upstream."""
    waited_ms = attempt.seconds * 1000
    # A reply that is not streamed has its headers only once it is written.
    share = _HUNG_AFTER_SHARE if attempt.call.streams else 1
    long_enough = waited_ms >= attempt.call.timeouts.upstream_ttfb_ms * share
    return attempt.outcome == "cancelled" and attempt.status is None and long_enough


def _rank(attempt: Attempt) -> int | None:
    """None if the answer is final."""
    candidate, status = attempt.candidate, attempt.final_status
    if status is None:
        return _NO_ANSWER
    if attempt.limit and attempt.limit.only and attempt.call.has_other_tier:
        return None
    if attempt.model_unavailable:
        return _RANKS[404]
    if status in (401, 403) and candidate.step.upstream.auth == "passthrough":
        if candidate.caller is None:
            # It got no credential, so this says nothing about the caller's login.
            return _NO_ANSWER + 1
        if status == 401:
            return None
    return _SERVER_ERROR if status >= 500 else _RANKS.get(status)
