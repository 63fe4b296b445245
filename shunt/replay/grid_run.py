"""One file replayed under every setting of a grid, in one pass.

A setting changes few decisions. So the grid's points share one simulator until they would
route a turn differently, and only then does each group go on with a copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shunt.config.table import RouteTable
from shunt.replay.climbs import ClimbTracker
from shunt.replay.grids import Tunable
from shunt.replay.recorded import Phase, RecordedTurn
from shunt.replay.simulator import Simulator
from shunt.replay.totals import ReplayTotals, is_troubled
from shunt.routing.turn import Turn


class Variant(NamedTuple):
    """A router under one point's settings, and the config with that router in it."""

    router: Tunable
    table: RouteTable


class FileResult(NamedTuple):
    """One file under one point. Its baselines and sources hold only for the grid's first point."""

    totals: ReplayTotals
    escalated: bool


@dataclass
class _Group:
    """Points that have routed every turn alike. The simulator has the first one's settings."""

    points: list[int]
    simulator: Simulator
    totals: ReplayTotals = field(default_factory=ReplayTotals)
    tracker: ClimbTracker = field(default_factory=ClimbTracker)


class GridRun:
    def __init__(self, model: str, variants: Sequence[Variant]) -> None:
        """The first of the `variants` is the current config."""
        self._model, self._variants = model, variants
        self._groups = [_Group(list(range(len(variants))), Simulator(variants[0].table, model))]

    def handle(self, phase: Phase, recorded: RecordedTurn) -> None:
        if phase == "decide":
            recorded.turn = replace(recorded.turn, model=self._model, control=None)
            for group in [group for group in self._groups if len(group.points) > 1]:
                self._split(group, recorded.turn)
        turns = [group.simulator.handle(phase, recorded, group.totals) for group in self._groups]
        # The current config decides which turns are troubled, so all points compare alike.
        troubled = bool(turns[0] and is_troubled(turns[0].decision))
        for group, routed in zip(self._groups, turns, strict=True):
            if routed:
                climbed = bool(group.tracker.follow(routed))
                group.totals.count(routed, troubled=troubled, climbed=climbed)

    def results(self) -> list[FileResult]:
        """In the order of the variants."""
        by_point = {
            point: FileResult(group.totals, group.tracker.escalated)
            for group in self._groups
            for point in group.points
        }
        return [by_point[point] for point in sorted(by_point)]

    def _split(self, group: _Group, turn: Turn) -> None:
        """Move the points that would route this turn differently to groups of their own."""
        by_outcome: dict[object, list[int]] = {}
        for point, outcome in zip(group.points, self._outcomes(group, turn), strict=True):
            by_outcome.setdefault(outcome, []).append(point)
        group.points, *others = by_outcome.values()
        for points in others:
            simulator = group.simulator.continued_under(self._variants[points[0]].table)
            totals = ReplayTotals() + group.totals
            self._groups.append(_Group(points, simulator, totals, group.tracker.copy()))

    def _outcomes(self, group: _Group, turn: Turn) -> Sequence[object]:
        # Only a capture has requests. Its turns overlap and bring verdicts and saved states, so
        # more than the next pin can differ.
        if turn.request:
            return group.points
        router = group.simulator.core.router_for(turn)
        if not router or router.config.is_overlay:
            return [None] * len(group.points)
        configs = [self._variants[point].router for point in group.points]
        return router.pins_under(configs, router.identify(turn)) or group.points
