"""The same transcripts under a grid of settings for a ladder or a stage router."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import tomlkit

from shunt.config.routers.ladder import Ladder
from shunt.config.routers.stage import Auto, Stage
from shunt.config.table import RouteTable
from shunt.failure import Failure
from shunt.replay.grid_run import FileResult, GridRun, Variant
from shunt.replay.grids import Tunable, settings_of, variants_of
from shunt.replay.outcomes import OutcomeTally
from shunt.replay.recorded import TurnEvent
from shunt.replay.router_choice import chosen_router, router_for
from shunt.replay.sources import TranscriptFiles
from shunt.replay.totals import ReplayTotals, rounded
from shunt.replay.transcripts import FileHandler
from shunt.wire.jsonio import Json


@dataclass(eq=False)
class GridPoint:
    router: Tunable
    table: RouteTable
    # None unless the runs' outcomes are known.
    outcomes: OutcomeTally | None
    totals: ReplayTotals = field(default_factory=ReplayTotals)

    @property
    def settings(self) -> Json:
        return settings_of(self.router)

    @property
    def cost(self) -> float:
        return round(self.totals.routed.known, 6)

    @property
    def benefit(self) -> float:
        """What the cost is weighed against. Higher is better."""
        return round(self.outcomes.gap, 9) if self.outcomes else self.totals.troubled_on_capable

    def beats(self, other: "GridPoint") -> bool:
        is_as_good = self.cost <= other.cost and self.benefit >= other.benefit
        return is_as_good and (self.cost, self.benefit) != (other.cost, other.benefit)

    def toml(self) -> str:
        """The keys that the grid varies, for `[models.router]`."""
        # An `auto` router takes none of these keys until it becomes a stage router.
        kind = {"type": "stage_router"} if isinstance(self.router, Stage) else {}
        return tomlkit.dumps(kind | self.settings)


class Tuning:
    """One router's grid of settings, and the results of each."""

    def __init__(
        self, table: RouteTable, model: str, router: Tunable, *, by_outcomes: bool
    ) -> None:
        self.model = model
        self.current = GridPoint(router, table, OutcomeTally() if by_outcomes else None)
        self.points = [self.current]
        for varied in variants_of(router):
            entry = table.entries[self.model].model_copy(update={"router": varied})
            changed = replace(table, entries=table.entries | {self.model: entry})
            self.points.append(GridPoint(varied, changed, OutcomeTally() if by_outcomes else None))

    def add(self, files: Sequence[list[FileResult]], solved: bool | None) -> None:
        for index, point in enumerate(self.points):
            results = [file[index] for file in files]
            point.totals = sum((result.totals for result in results), point.totals)
            if point.outcomes and solved is not None:
                point.outcomes.count(solved=solved, escalated=any(r.escalated for r in results))

    def ranked(self) -> list[GridPoint]:
        """By outcomes if they are known, else cheapest first. A point's number is its place."""
        unpriced = {model for point in self.points for model in point.totals.routed.unpriced}
        if unpriced:
            names = ", ".join(sorted(unpriced))
            raise Failure(f"no price is known for {names}; give its entry a [models.price]")

        def order(point: GridPoint) -> tuple[float, float, int]:
            # Of points that did equally well, the one that changes least comes first.
            changes = len(point.settings.items() - self.current.settings.items())
            if point.outcomes:
                return -point.benefit, point.cost, changes
            return point.cost, -point.benefit, changes

        return sorted(self.points, key=order)

    def on_frontier(self, point: GridPoint) -> bool:
        return not any(other.beats(point) for other in self.points)

    def choose(self, number: int | None) -> GridPoint:
        """By its number, or else the first whose benefit is at least the current config's."""
        ranked = self.ranked()
        if number is not None:
            return ranked[number - 1]
        return next(point for point in ranked if point.benefit >= self.current.benefit)

    def saved(self, point: GridPoint) -> float | None:
        return point.totals.saved(self.current.totals.capable_only)

    def as_json(self, chosen: GridPoint) -> Json:
        summary, ranked = self.current.totals.as_json(), self.ranked()
        return {
            "model": self.model,
            **{key: summary[key] for key in ("turns", "troubled_turns", "baselines", "estimated")},
            "points": [self._described(number, point) for number, point in enumerate(ranked, 1)],
            "chosen": ranked.index(chosen) + 1,
            "toml": chosen.toml(),
        }

    def _described(self, number: int, point: GridPoint) -> Json:
        described = {
            "point": number,
            "settings": point.settings,
            "cost_usd": rounded(point.totals.routed),
            "flips": point.totals.flips,
            "climbs": point.totals.climbs,
            "troubled_on_capable": point.totals.troubled_on_capable,
            "frontier": self.on_frontier(point),
            "current": point is self.current,
        }
        if point.outcomes:
            described |= {"outcomes": point.outcomes.as_json(), "gap": round(point.benefit, 4)}
        return described


class Tunings:
    """A `Tuning` for each router that the transcripts' clients could use."""

    def __init__(self, table: RouteTable, model: str | None, *, by_outcomes: bool = False) -> None:
        tunable: dict[str, Tunable] = {
            entry.id: entry.router.as_stage() if isinstance(entry.router, Auto) else entry.router
            for entry in table.routers
            if isinstance(entry.router, Auto | Stage | Ladder)
        }
        first = chosen_router(table, model or next(iter(tunable), None))
        if first not in tunable:
            raise Failure(
                f'tune needs a stage_router, an auto or a ladder, and "{first}" is not one'
            )
        self._table = table
        self._by_model = {
            name: Tuning(table, name, tunable[name], by_outcomes=by_outcomes)
            for name in ([first] if model else tunable)
        }

    @property
    def most_points(self) -> int:
        return max(len(tuning.points) for tuning in self._by_model.values())

    @property
    def used(self) -> list[Tuning]:
        """Those that had a turn, in the config's order. If none had, the first."""
        tunings = list(self._by_model.values())
        return [tuning for tuning in tunings if tuning.current.totals.turns] or tunings[:1]

    def handler_for(self, _: TranscriptFiles) -> FileHandler[dict[str, list[FileResult]]]:
        return self.replay_file

    def replay_file(self, _: Path, events: Iterator[TurnEvent]) -> dict[str, list[FileResult]]:
        """By router, since a capture can hold the turns of several clients."""
        choose = cache(partial(router_for, self._table, among=list(self._by_model)))
        runs: dict[str, GridRun] = {}
        for phase, recorded_turn in events:
            if (model := choose(recorded_turn.client_info)) not in runs:
                points = self._by_model[model].points
                runs[model] = GridRun(model, [Variant(p.router, p.table) for p in points])
            runs[model].handle(phase, recorded_turn)
        return {model: run.results() for model, run in runs.items()}

    def add(self, files: Sequence[dict[str, list[FileResult]]], solved: bool | None) -> None:
        """Count one run, from what `replay_file` gave for its own file and its subagents'."""
        for model, tuning in self._by_model.items():
            if own := [file[model] for file in files if model in file]:
                tuning.add(own, solved)

    def as_json(self, pick: int | None) -> Json:
        first, *others = (tuning.as_json(tuning.choose(pick)) for tuning in self.used)
        return first | {"other_routers": others}
