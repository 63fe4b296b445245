"""Getting a decided turn answered: by its own route, or by another tier if that cannot."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from shunt.config.routers.base import Tier
from shunt.config.table import Route
from shunt.daemon.admission import Admission
from shunt.daemon.recorder import TurnRecorder
from shunt.daemon.request import ParsedRequest
from shunt.daemon.response import ClientResponse
from shunt.daemon.subscription import Subscription
from shunt.routing.decision import RoutedTurn
from shunt.upstream.call import Attempt
from shunt.upstream.reply import ErrorResponse, UpstreamReply
from shunt.upstream.sender import Sender
from shunt.wire.errors import ApiError

UpstreamAnswer = UpstreamReply | ErrorResponse


@dataclass
class Dispatcher:
    """Sends one turn. If another tier serves it, `recorder.routed` is updated to say so."""

    sender: Sender
    request: ParsedRequest
    response: ClientResponse
    recorder: TurnRecorder
    admission: Admission
    subscription: Subscription
    attempts: list[Attempt]
    _tried: set[Tier] = field(default_factory=set)

    async def answer(
        self, routed: RoutedTurn, route: Route, held: UpstreamAnswer | None
    ) -> UpstreamAnswer:
        """`held` is the route's answer, if the router has already got one."""
        answer = held
        while not isinstance(answer, UpstreamReply):
            if other := self._replace_unusable_model(routed, route):
                (routed, route), answer = other, None
                self.recorder.routed = routed
            elif answer:
                return (answer.is_outage and await self._fall_back(routed)) or answer
            else:
                # No turn waits for a target that is known to be down while another can serve.
                if routed.outage_alternates and self._is_down(route):
                    answer = await self._fall_back(routed)
                answer = answer or await self._send(routed, route)
        return answer

    def _replace_unusable_model(
        self, routed: RoutedTurn, route: Route
    ) -> tuple[RoutedTurn, Route] | None:
        """The turn on the next tier, if its model is at a plan's limit or denied to the account."""
        if not routed.alternates:
            return None
        if limit := self.subscription.model_limit(route):
            words = limit.describe(routed.turn.time)
            reason = words[0].upper() + words[1:]
        elif self.sender.is_model_unavailable(self.request.call_to(route)):
            reason = f"{route.id} is not available to this account"
        else:
            return None
        for other, other_route in self._substitutes(routed, routed.alternates, reason):
            rest = [tier for tier in routed.alternates if tier not in self._tried]
            return structs.replace(other, alternates=rest), other_route
        return None

    async def _fall_back(self, routed: RoutedTurn) -> UpstreamReply | None:
        """None if every alternate fails too. The first failure is then reported."""
        for other, route in self._substitutes(routed, routed.outage_alternates):
            try:
                answer = await self._send(other, route)
            except ApiError:
                continue
            if isinstance(answer, UpstreamReply):
                self.recorder.routed = other
                return answer
        return None

    def _substitutes(
        self, routed: RoutedTurn, tiers: Iterable[Tier], reason: str = ""
    ) -> Iterator[tuple[RoutedTurn, Route]]:
        """The turn on each of the tiers that is untried, allowed, and not known to be down."""
        for tier in tiers:
            other = self.request.core.fall_back(routed, tier, reason)
            if tier in self._tried or not other.route or self._is_down(other.route):
                continue
            self._tried.add(tier)
            if self.admission.admits_instead(other):
                yield other, other.route

    async def _send(self, routed: RoutedTurn, route: Route) -> UpstreamAnswer:
        keepalive = self.request.core.table.server.sse_keepalive_seconds
        call = replace(
            self.request.call_to(route),
            note=routed.decision.note,
            appended=routed.decision.appended,
            return_to=routed.return_to,
            has_fallback=bool(routed.outage_alternates or self._tried),
            has_other_tier=bool(routed.alternates),
            on_waiting=partial(self.response.ping_after, keepalive),
        )
        return await self.sender.send(call, self.attempts, gate=self.admission.start_paying)

    def _is_down(self, route: Route) -> bool:
        return self.sender.is_down(self.request.call_to(route))
