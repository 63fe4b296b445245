"""Whether a turn may be made: what its caller is allowed, and the spending caps."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from shunt.daemon.budget import BudgetGuard
from shunt.daemon.recorder import TurnRecorder
from shunt.daemon.request import ParsedRequest
from shunt.daemon.subscription import Subscription
from shunt.http.types import RawHeaders
from shunt.routing.decision import RoutedTurn
from shunt.wire.errors import ApiError

Propose = Callable[[], Awaitable[RoutedTurn]]


class Admission:
    def __init__(
        self,
        guard: BudgetGuard,
        request: ParsedRequest,
        recorder: TurnRecorder,
        subscription: Subscription,
    ) -> None:
        self._guard = guard
        self._request = request
        self._recorder = recorder
        self._subscription = subscription
        self._budget = request.core.table.budget
        self._is_capped = self._budget.has_cap and not request.turn.token_count
        # The targets whose cost the turn has reserved.
        self._reserved: list[str] = []
        # A cap's error, in parts, since its traceback would tie the request into a cycle.
        self._refusal: tuple[int, str, RawHeaders] | None = None

    @property
    def is_at_cap(self) -> bool:
        """Whether a cap has refused the turn all calls but those that a plan covers."""
        return self._refusal is not None

    async def admit(self, propose: Propose) -> RoutedTurn:
        """The proposal for a turn that the caller may make, with its cost reserved."""
        proposal = await self.within_budget(propose)
        self._authorise(proposal)
        self._recorder.admit()
        counted = self._counted(proposal)
        if not self._is_capped or (self._budget.count == "paid" and not counted):
            return proposal
        try:
            await self._require_room()
        except ApiError:
            # A plan may still serve the turn, even one that was spent when it was last tried.
            routes = map(self._request.route, self._reachable(proposal))
            if self._budget.count == "paid" and any(map(self._subscription.is_in_chain, routes)):
                return proposal
            raise
        # Other turns may have reserved the rest while this one waited.
        if self._downgrade_if_due():
            return await self.admit(propose)
        self._reserve(counted)
        return proposal

    async def within_budget(self, propose: Propose) -> RoutedTurn:
        """The proposal, on the cheap tier if a `downgrade` cap applies."""
        if self._is_capped and self._budget.count == "paid":
            proposal = await propose()
            if not (self._counted(proposal) and self._downgrade_if_due()):
                return proposal
        self._downgrade_if_due()
        return await propose()

    def admits_instead(self, other: RoutedTurn) -> bool:
        """Whether `other` may serve in the proposal's place. If so, its cost is reserved too."""
        try:
            self._authorise(other)
        except ApiError:
            return False
        if self._reserved:
            self._reserve(self._counted(other))
        return True

    async def start_paying(self, target: str) -> None:
        """Checks the caps before the first paid call to a target. Raises `ApiError`."""
        if self._is_capped and self._budget.count == "paid" and target not in self._reserved:
            await self._require_room()
            self._reserve([target])

    def record_failure(self, error: ApiError) -> None:
        """Records a cap's refusal, if that is the error with which the turn ended."""
        if self._refusal == (error.status, error.message, error.headers):
            self._recorder.record_refusal()

    async def _require_room(self) -> None:
        """Raises `ApiError` at a cap. After one refusal, the turn does not wait again."""
        if self._refusal:
            raise ApiError(*self._refusal)
        try:
            await self._guard.admit(self._budget, self._request.caller.name)
        except ApiError as error:
            self._refusal = error.status, error.message, error.headers
            raise

    def _counted(self, routed: RoutedTurn) -> list[str]:
        """The models that the turn could call, and that the caps would count."""
        targets = self._reachable(routed) if self._is_capped else []
        if self._budget.count == "all":
            return targets
        # A held call fails over without `start_paying`, so a plan must cover its whole chain.
        covers = partial(self._subscription.covers, wholly=routed.decision.would_judge)
        return [target for target in targets if not covers(self._request.route(target))]

    def _reserve(self, targets: Iterable[str]) -> None:
        self._reserved += targets
        self._guard.reserve(self._recorder, self._request, self._reserved)

    def _downgrade_if_due(self) -> bool:
        client, turn = self._request.caller.name, self._request.turn
        if turn.over_budget or not self._guard.must_downgrade(self._budget, client, turn.time):
            return False
        self._request.downgrade()
        return True

    def _authorise(self, routed: RoutedTurn) -> None:
        request = self._request
        request.caller.authorise(request.turn.model, map(request.route, self._reachable(routed)))
        request.caller.require_allowed(request.named_models)

    def _reachable(self, routed: RoutedTurn) -> list[str]:
        """Every model that the turn could call, apart from a fallback."""
        core = self._request.core
        ids = [routed.decision.target] if routed.decision.target else []
        if routed.decision.would_judge and (section := routed.section):
            router = core.table.entries[core.model_for(self._request.turn)].router
            ids += [*section.target_ids, *section.judge_ids, *(router.target_ids if router else ())]
        return ids
