"""`shunt stats` and `shunt export`: the ledger's calls, summed up or row by row."""

import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

import typer

from shunt import amounts
from shunt.cli import layout, output
from shunt.cli.daemon_choice import local_or_remote
from shunt.cli.options import AsJson, Since, parse_since
from shunt.control import queries
from shunt.labels import legend
from shunt.reports import spending
from shunt.reports.period import DEFAULT_PERIOD, period_text
from shunt.reports.stats import ExperimentResult, Group
from shunt.store.export import BATCH_ROWS, CSV, JSONL, in_batches
from shunt.store.schema import LedgerRow, SpanType
from shunt.store.totals import Grouping, LedgerTotals

_ROWS_PER_PROGRESS = 50 * BATCH_ROWS


@local_or_remote()
def stats(
    since: Since = DEFAULT_PERIOD,
    by: Annotated[
        Grouping,
        typer.Option(metavar="KEY", help=f"Group the calls by {', '.join(get_args(Grouping))}."),
    ] = "model",
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Count only this project's calls.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show spending, cache hits, tier flips and the saving.

    The saving is an estimate: the same tokens on the capable model. Once a live experiment has
    enough sessions, its measured saving comes first.

    Example: shunt stats --since 30d --by day
    """
    start = parse_since(since)
    if project:
        from shunt.features.workspace import shown_name

        # As the daemon would have recorded it.
        project = shown_name(project) or project
    found = queries.stats(start, by, project)
    total, groups = found.total, found.groups
    if as_json:
        measured = [each.summary for each in found.experiments if each.finding]
        first = {"measured": measured, "by": by, "project": project}
        prices = {"prices": "list", "assumed_prices": found.assumed_prices}
        listed = [{"key": group.key, **group.totals.as_json()} for group in groups]
        output.print_json({**first, **prices, **total.as_json(), "groups": listed})
        return
    period = period_text(start)
    if project is not None:
        period += f' in the project "{project}"'
    if groups:
        output.say(*_measured_lines(found.experiments), *_summary(total, period))
        output.say("", *_table(by, groups))
        notes = spending.notes(total, found.assumed_prices, found.without_payer)
        output.say("", *(line for note in notes for line in layout.wrapped(note)))
        output.say(*_pending_lines(found.experiments))
    elif project is not None:
        output.say(f"No calls are recorded {period}.", "`shunt stats --by project` lists them.")
    else:
        output.say(f"No calls are recorded {period}." if start else "No calls are recorded yet.")


def _measured_lines(experiments: list[ExperimentResult]) -> Iterator[str]:
    for each in experiments:
        if each.finding:
            yield from (*layout.wrapped(f"Measured: {each.finding}"), "")


def _pending_lines(experiments: list[ExperimentResult]) -> Iterator[str]:
    for each in experiments:
        if not each.finding:
            yield from layout.wrapped(
                f"The experiment has no verdict so far; `shunt compare {each.name}` says why."
            )


def _summary(total: LedgerTotals, period: str) -> Iterator[str]:
    yield (
        f"{amounts.counted(total.calls, 'call')} {period}: {amounts.counted(total.flips, 'flip')}, "
        f"cache hit rate {amounts.percent(total.cache_hit_rate)}"
    )
    yield ""
    saved, baseline = total.priced_saved_usd, total.baseline_usd
    rows = [
        ("Spent", total.known_cost, total.unknown_costs),
        ("Cheap tier alone (estimate)", total.known_cheap_tier, total.unknown_cheap_tiers),
        ("Capable model alone (estimate)", total.known_baseline, total.unknown_baselines),
        (f"{'Lost' if saved < 0 else 'Saved'} (estimate)", abs(saved), total.unknown_savings),
    ]
    *spent, result = layout.figures(
        [(name, amounts.known_dollars(usd, unpriced)) for name, usd, unpriced in rows]
    )
    yield from spent
    yield f"{result}  ({abs(saved) / baseline:.0%})" if total.saved_usd and baseline else result


def _table(by: Grouping, groups: list[Group]) -> Iterator[str]:
    rows = [
        (
            key or "(none)",
            f"{sums.calls:,}",
            f"{sums.flips:,}",
            amounts.percent(sums.cache_hit_rate),
            amounts.known_dollars(sums.known_cost, sums.unknown_costs),
            amounts.known_dollars(sums.priced_saved_usd, sums.unknown_savings),
        )
        for key, sums, *_ in groups
    ]
    head, now = (by, "calls", "flips", "cached", "spent", "est. saved"), time.time()
    names = [amounts.session_name(each.project, each.branch, each.started, now) for each in groups]
    yield from layout.figures([head, *rows], ["", *names])
    if by == "source":
        yield from ("", *legend([group.key for group in groups]))


@local_or_remote()
def export(
    file_format: Annotated[
        Literal["jsonl", "csv"], typer.Option("--format", help="JSON Lines, or CSV with a header.")
    ] = "jsonl",
    since: Since = "all",
    span_type: Annotated[
        SpanType | None,
        typer.Option(
            metavar="TYPE",
            help="Only turn, router.auxiliary_inference, router.judge or router.discarded.",
        ),
    ] = None,
) -> None:
    """Print a ledger row for each upstream call, oldest first.

    Example: shunt export --format csv --since 30d > calls.csv
    """
    start = parse_since(since)
    form = CSV if file_format == "csv" else JSONL
    with queries.rows(start, span_type) as rows, closing(_with_progress(rows)) as batches:
        sys.stdout.write(form.header)
        sys.stdout.writelines(map(form.text_of, batches))


def _with_progress(rows: Iterator[LedgerRow]) -> Generator[list[LedgerRow], None, None]:
    # Rows that appear on a terminal show the progress themselves, and must not be drawn over.
    if sys.stdout.isatty():
        yield from in_batches(rows)
        return
    written = 0
    try:
        for batch in in_batches(rows):
            yield batch
            if (written := written + len(batch)) % _ROWS_PER_PROGRESS == 0:
                reached = datetime.fromtimestamp(batch[-1].time, UTC).date()
                output.show_progress(f"Exported {written:,} rows, up to {reached}")
    finally:
        if written >= _ROWS_PER_PROGRESS:
            output.erase_progress()
