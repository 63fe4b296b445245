"""The end of a replay's text: counts, costs, and what the figures leave out."""

import math
from collections import Counter
from collections.abc import Iterator

from shunt.amounts import comparable_digits, counted, dollars, percent
from shunt.cli.layout import columns, figures, wrapped
from shunt.labels import legend
from shunt.replay.outcomes import OutcomeTally, RunCount
from shunt.replay.projects import ProjectTotals
from shunt.replay.totals import CostSum, ReplayTotals
from shunt.replay.transcripts import Transcripts
from shunt.reports.replay_text import baseline_notes, caveats


def summary_lines(
    totals: ReplayTotals, projects: ProjectTotals, tally: OutcomeTally, transcripts: Transcripts
) -> Iterator[str]:
    yield ""
    line = f"{counted(totals.turns, 'turn')}, {counted(totals.flips, 'flip')}."
    if totals.ladder_turns:
        line += f" The ladder {_climbs(totals.climbs)}."
    elif totals.troubled:
        line += (
            f" The capable tier served {totals.troubled_on_capable:,} of "
            f"{counted(totals.troubled, 'troubled turn')} ({percent(totals.coverage)})."
        )
    yield from wrapped(line)
    if transcripts.outcomes:
        yield from wrapped(
            f"The router escalated in {_runs(tally.failed, 'failed')} "
            f"and in {_runs(tally.solved, 'solved')}."
        )
    yield from _tally("Routers", totals.by_model)
    if totals.ladder_turns:
        yield from _tally("Tiers", totals.by_tier)
    yield from _tally("Targets", totals.by_target)
    yield from _tally("Sources", totals.by_source)
    yield from (f"  {line}" for line in legend(totals.by_source))
    yield ""
    if len(projects.sessions) > 1:
        yield from _by_project(projects)
        yield ""
    rows = [("Routed", totals.routed), ("Capable only", totals.capable_only)]
    rows.append(("Efficient only", totals.efficient_only))
    if totals.has_opusplan:
        rows.append(("Opusplan", totals.opusplan))
    if totals.has_recorded:
        rows.append(("As recorded", totals.recorded))
    digits = comparable_digits(totals.capable_only.known)
    amounts = ["unknown" if cost.unpriced else f"${cost.known:,.{digits}f}" for _, cost in rows]
    yield from columns(
        (name, figure.rjust(max(map(len, amounts))), _comparison(totals, cost, digits))
        for (name, cost), figure in zip(rows, amounts, strict=True)
    )
    yield ""
    for note in (*baseline_notes(totals), *caveats(totals, transcripts)):
        yield from wrapped(note)


def _by_project(projects: ProjectTotals) -> Iterator[str]:
    rows = [("project", "sessions", "turns", "routed", "capable only", "est. saved")]
    rows += [
        (
            project or "(none)",
            f"{projects.sessions[project]:,}",
            f"{totals.turns:,}",
            dollars(totals.routed.usd),
            dollars(totals.capable_only.usd),
            percent(totals.saved(totals.capable_only)),
        )
        for project, totals in projects.ranked()
    ]
    return figures(rows)


def _climbs(count: int) -> str:
    return {0: "never climbed", 1: "climbed once"}.get(count, f"climbed {count:,} times")


def _runs(count: RunCount, outcome: str) -> str:
    share = f" ({percent(count.share)})" if count.runs else ""
    return f"{count.escalated:,} of {counted(count.runs, f'{outcome} run')}{share}"


def _comparison(totals: ReplayTotals, cost: CostSum, digits: int) -> str:
    if cost.unpriced and cost.known:
        return f"at least {dollars(cost.known, digits)}"
    # The log's models may cost more or less than the config's, which is no effect of routing.
    if cost is totals.routed or cost is totals.recorded or (share := totals.saved(cost)) is None:
        return ""
    if math.isclose(cost.known, totals.routed.known):
        return "the same as routed"
    difference = dollars(abs(cost.known - totals.routed.known), digits)
    if share >= 0:
        return f"routing saves an estimated {difference} ({percent(share)})"
    return f"routing costs an estimated {difference} more ({percent(-share)})"


def _tally(title: str, counts: Counter[str]) -> list[str]:
    listed = ", ".join(f"{name}={number}" for name, number in counts.most_common())
    return wrapped(listed, f"{title}: ") if counts else []
