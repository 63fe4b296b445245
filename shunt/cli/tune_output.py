"""What `shunt tune` prints."""

from collections.abc import Iterator

from shunt.amounts import counted, dollars, percent
from shunt.cli.layout import wrapped
from shunt.config.document import BUILT_IN
from shunt.config.routers.ladder import Ladder
from shunt.replay.outcomes import OutcomeTally
from shunt.replay.totals import ReplayTotals
from shunt.replay.transcripts import Transcripts
from shunt.replay.tuning import GridPoint, Tuning, Tunings
from shunt.reports.replay_text import caveats

# The heading of each setting's column.
_LADDER_COLUMNS = {"patience": "patience", "payback_turns": "payback"}
_STAGE_COLUMNS = {
    "confidence_threshold": "threshold",
    "recent_turn_window": "window",
    "deescalate": "deescalate",
    "min_dwell_turns": "dwell",
    "payback_turns": "payback",
}


def tuning_reports(
    tunings: Tunings, pick: int | None, transcripts: Transcripts, config: str
) -> Iterator[str]:
    yield from wrapped(f"Config: {config}")
    for number, tuning in enumerate(tunings.used):
        if number:
            yield ""
        yield from _report(tuning, tuning.choose(pick), transcripts, config, picked=bool(pick))


def _report(
    tuning: Tuning, chosen: GridPoint, transcripts: Transcripts, config: str, *, picked: bool
) -> Iterator[str]:
    totals, outcomes = tuning.current.totals, chosen.outcomes
    if outcomes:
        about = f"{counted(outcomes.failed.runs, 'failed run')} and {outcomes.solved.runs:,} solved"
    else:
        about = f"{totals.troubled:,} troubled"
    yield from wrapped(f"{tuning.model}: {counted(totals.turns, 'turn')}, {about}.")
    yield from wrapped(_baselines(totals))
    yield ""
    yield from _grid(tuning)
    yield ""
    for line in _legend(outcomes):
        yield from wrapped(line, rest="  ")
    yield ""
    tallies = filter(None, (point.outcomes for point in tuning.points))
    if outcomes and not any(each.failed.escalated or each.solved.escalated for each in tallies):
        yield from wrapped("No run rose above its first tier, so only cost ranks these settings.")
    for caveat in (*_margin_notes(outcomes), *caveats(totals, transcripts)):
        yield from wrapped(caveat)
    yield ""
    number = tuning.ranked().index(chosen) + 1
    if picked:
        yield f"# Point {number}."
    else:
        best = "with the widest gap" if outcomes else "that covers as much as the current config"
        yield f"# Point {number}: the cheapest {best}."
        yield "# Use --pick N to print another."
    if config == BUILT_IN:
        yield "# `shunt init` writes the built-in config to a file that you can edit."
    yield f'# Set these in the [models.router] of "{tuning.model}":'
    yield from chosen.toml().splitlines()


def _baselines(totals: ReplayTotals) -> str:
    capable, efficient = totals.capable_only, totals.efficient_only
    line = f"Capable only costs {dollars(capable.usd)}, and efficient only {dollars(efficient.usd)}"
    share = efficient.saved(capable)
    return f"{line}." if share is None else f"{line}: an estimated {percent(share)} saved."


def _grid(tuning: Tuning) -> Iterator[str]:
    on_ladder = isinstance(tuning.current.router, Ladder)
    points = [_cells(tuning, point, on_ladder) for point in tuning.ranked()]
    widths = [max(len(heading), *(len(p[heading]) for p in points)) for heading in points[0]]
    # A stage router's five settings leave room for only one space between columns.
    gap = "  " if on_ladder else " "
    above = ["est." if heading in ("cost", "saved") else "" for heading in points[0]]
    for headings in (above, points[0]):
        yield (" " * 6 + gap.join(map(str.rjust, headings, widths))).rstrip()
    for number, (point, cells) in enumerate(zip(tuning.ranked(), points, strict=True), 1):
        marks = "*" if tuning.on_frontier(point) else ""
        marks += "<" if point is tuning.current else ""
        yield f"{number:>2} {marks:<2} " + gap.join(map(str.rjust, cells.values(), widths))


def _cells(tuning: Tuning, point: GridPoint, on_ladder: bool) -> dict[str, str]:
    """The row's cells, by their column's heading."""
    totals = point.totals
    columns = _LADDER_COLUMNS if on_ladder else _STAGE_COLUMNS
    cells = {heading: str(point.settings.get(key, "-")) for key, heading in columns.items()}
    cells["cost"] = dollars(totals.routed.usd)
    if on_ladder or not point.outcomes:  # Otherwise the row would not fit in 80 columns.
        cells["saved"] = percent(tuning.saved(point))
    if on_ladder:
        cells["climbs"] = f"{totals.climbs:,}"
    if outcomes := point.outcomes:
        failed, solved = percent(outcomes.failed.share), percent(outcomes.solved.share)
        return cells | {"failed": failed, "solved": solved, "gap": f"{100 * outcomes.gap:+z.0f}"}
    return cells | {"flips": str(totals.flips), "covered": percent(totals.coverage)}


def _legend(outcomes: OutcomeTally | None) -> Iterator[str]:
    if outcomes:
        yield "failed, solved: the share of those runs that escalated"
        yield "gap: the first share less the second, in points; escalating at random gives 0"
        yield "* the frontier: no cheaper row has as wide a gap    < the current config"
    else:
        yield "covered: the share of troubled turns that the capable tier served"
        yield "* the frontier: no cheaper row covers as much    < the current config"


def _margin_notes(outcomes: OutcomeTally | None) -> Iterator[str]:
    if not outcomes:
        return
    if outcomes.failed.runs and outcomes.solved.runs:
        points = round(100 * outcomes.margin)
        yield f"With this many runs, chance can move a gap by {points} points either way."
    else:
        kind = "solved" if outcomes.failed.runs else "failed"
        yield f"There is no {kind} run, so the gap says only how often a row escalates."
