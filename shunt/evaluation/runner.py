"""Making an eval's runs: several at a time, within `--max-usd`, and again after an error."""

from collections import Counter, deque
from collections.abc import Callable, Sequence

import trio

from shunt.evaluation.meter import Meter
from shunt.evaluation.plan import Evaluation, PlannedRun
from shunt.evaluation.run import Attempt
from shunt.reports.eval_results import ResultsFile

# Clients retry each call by themselves, so one more run is enough.
_ATTEMPTS = 2
_PAUSE_SECONDS = 2
# After so many of an arm's runs in a row that no model served, the rest would fail too.
_MAX_UNSERVED = 3


class Runner:
    def __init__(
        self,
        evaluation: Evaluation,
        planned: Sequence[PlannedRun],
        file: ResultsFile,
        max_usd: float,
    ) -> None:
        self._evaluation, self._file, self._max_usd = evaluation, file, max_usd
        self._waiting = deque(planned)
        # By arm: how many of its latest runs in a row no model served.
        self._unserved: Counter[str] = Counter()
        # Why it starts no more runs, unless that is `--max-usd`.
        self.gave_up: str | None = None
        self.total = len(planned)
        # The runs that have a result, and those given up after errors.
        self.finished = self.failed = 0
        self.under_way: list[Attempt] = []

    @property
    def spent_usd(self) -> float:
        """Including earlier commands on the same results, and the runs under way."""
        return self._file.results.spent_usd

    def may_spend(self) -> bool:
        return self.spent_usd < self._max_usd

    async def run(self, jobs: int, on_attempt: Callable[[Attempt], None]) -> None:
        async with trio.open_nursery() as nursery:
            for _ in range(min(jobs, self.total)):
                nursery.start_soon(self._take_runs, on_attempt)

    def _may_start(self) -> bool:
        return self.may_spend() and not self.gave_up

    async def _take_runs(self, on_attempt: Callable[[Attempt], None]) -> None:
        while self._waiting and self._may_start():
            planned = self._waiting.popleft()
            for tries_left in reversed(range(_ATTEMPTS)):
                attempt = await self._attempt(planned)
                if attempt.meter.unpriced:
                    self.gave_up = "a call that --max-usd cannot count (add [models.price])"
                is_last = not (attempt.status == "error" and tries_left and self._may_start())
                if is_last:
                    self._count(attempt)
                on_attempt(attempt)
                if is_last:
                    break
                await trio.sleep(_PAUSE_SECONDS * attempt.is_unserved)

    async def _attempt(self, planned: PlannedRun) -> Attempt:
        attempt = Attempt(self._evaluation.file, *planned, Meter(self._file.charge))
        self.under_way.append(attempt)
        try:
            await attempt.perform(self._evaluation.repository, self.may_spend)
        finally:
            self.under_way.remove(attempt)
            self._file.add(attempt.result)
        return attempt

    def _count(self, attempt: Attempt) -> None:
        arm = attempt.arm.id
        if attempt.result.is_finished:
            self.finished += 1
            self._unserved[arm] = 0
        elif attempt.status == "error":
            self.failed += 1
            self._unserved[arm] += attempt.is_unserved
            if self._unserved[arm] >= _MAX_UNSERVED:
                self.gave_up = f"several runs in a row that {arm} did not serve"
