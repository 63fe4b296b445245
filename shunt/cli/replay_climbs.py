"""The list of climbs that follows a folder's table."""

import heapq
from collections.abc import Iterator
from itertools import groupby

from shunt.cli.layout import width, wrapped
from shunt.cli.replay_timeline import quoted
from shunt.replay.timeline import Climb, Timeline


class LatestClimbs:
    """Keeps at most `limit`, so that memory does not grow with the number of logs."""

    def __init__(self, limit: int) -> None:
        self._limit, self._total = limit, 0
        # A heap of (time, order found, session's title, climb).
        self._kept: list[tuple[float, int, tuple[str, str], Climb]] = []

    def add(self, session: Timeline) -> None:
        agent = f", agent {session.agent}" if session.agent else ""
        title = (f"{session.session or '-'}{agent}  {session.file}", session.name)
        for climb in session.climbs:
            self._total += 1
            heapq.heappush(self._kept, (climb.time, self._total, title, climb))
            if len(self._kept) > self._limit:
                heapq.heappop(self._kept)

    def lines(self) -> Iterator[str]:
        if not (kept := sorted(self._kept, key=lambda entry: entry[1])):
            return
        yield ""
        if len(kept) < self._total:
            yield from wrapped(
                f"The latest {len(kept):,} of {self._total:,} climbs "
                f"(--climbs {self._total} lists them all):"
            )
        else:
            yield "Climbs:"
        for (title, name), entries in groupby(kept, key=lambda entry: entry[2]):
            yield title
            yield from wrapped(name, "  ")
            for *_, climb in entries:
                move = f"turn {climb.turn}, {climb.lower} to {climb.upper}, {climb.source}"
                yield from wrapped(f"{move}: {climb.reason}", "  ", "    ")
                if climb.excerpt:
                    yield f"    {quoted(climb.excerpt, width() - 4)}"
