"""Comparisons for a live page, which cannot wait the seconds that a large experiment takes."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from shunt.reports.experiments import Comparison, compare
from shunt.store.stores import Store

_WAIT_SECONDS = 0.3
# A comparison that outlasts the wait is computed again only after so many times its duration.
_COOLDOWN_FACTOR = 4
# One thread for all clients, so that comparisons leave CPU time for drawing pages.
_THREAD = ThreadPoolExecutor(1)


class _Result(NamedTuple):
    comparison: Comparison
    ledger_version: int
    cooldown_ends: float


class RecentComparisons:
    def __init__(self, store: Store, client: str | None = None) -> None:
        """With a `client`, they cover only its sessions."""
        self._store = store
        self._client = client
        self._results: dict[str, _Result] = {}
        self._under_way: dict[str, Future[_Result]] = {}
        self._collected = 0

    @property
    def finished(self) -> int:
        """How many have been computed. Unlike a flag, this tells every open tab of a new one."""
        return self._collected + sum(future.done() for future in self._under_way.values())

    def get(self, names: Sequence[str], ledger_version: int) -> tuple[list[Comparison], list[str]]:
        """The latest of each, and the names of those that are missing or behind the ledger."""
        started = {
            name: _THREAD.submit(self._compute, name, ledger_version)
            for name in self._stale(names, ledger_version)
            if name not in self._under_way
            and (name not in self._results or self._results[name].cooldown_ends < time.monotonic())
        }
        self._under_way |= started
        wait(started.values(), _WAIT_SECONDS)
        for name in [name for name, future in self._under_way.items() if future.done()]:
            self._collected += 1
            self._results[name] = self._under_way.pop(name).result()
        known = [self._results[name].comparison for name in names if name in self._results]
        return known, self._stale(names, ledger_version)

    def _stale(self, names: Sequence[str], ledger_version: int) -> list[str]:
        current = {
            name for name, it in self._results.items() if it.ledger_version == ledger_version
        }
        return [name for name in names if name not in current]

    def _compute(self, name: str, ledger_version: int) -> _Result:
        began = time.monotonic()
        with self._store.reading(self._client) as ledger:
            comparison = compare(ledger, name)
        # Its intervals are worked out when first asked for, which is better done on this thread.
        comparison.as_json()
        ended = time.monotonic()
        cooldown = (ended - began) * _COOLDOWN_FACTOR if ended - began > _WAIT_SECONDS else 0
        return _Result(comparison, ledger_version, ended + cooldown)
