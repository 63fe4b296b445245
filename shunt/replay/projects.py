"""A replay's sums for each project."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from shunt.replay.timeline import Timeline
from shunt.replay.totals import ReplayTotals, rounded
from shunt.wire.jsonio import Json


class ProjectTotals:
    def __init__(self) -> None:
        # None stands for the sessions that name no project.
        self._totals: defaultdict[str | None, ReplayTotals] = defaultdict(ReplayTotals)
        self.sessions: Counter[str | None] = Counter()

    def add(self, timelines: Sequence[Timeline]) -> None:
        """A subagent counts under its session's project, whichever folder it worked in."""
        projects: dict[str | None, str | None] = {}
        for timeline in timelines:
            projects[timeline.session] = projects.get(timeline.session) or timeline.project
        for timeline in timelines:
            project = projects[timeline.session]
            self._totals[project] += timeline.totals
            self.sessions[project] += timeline.agent is None

    def ranked(self) -> list[tuple[str | None, ReplayTotals]]:
        """The most expensive first."""
        return sorted(self._totals.items(), key=lambda item: -item[1].routed.known)

    def as_json(self) -> list[Json]:
        return [
            {
                "project": project,
                "sessions": self.sessions[project],
                "turns": totals.turns,
                "cost_usd": rounded(totals.routed),
                "baselines": totals.as_json()["baselines"],
            }
            for project, totals in self.ranked()
        ]
