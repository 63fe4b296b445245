"""`shunt compare`: the two arms of a live experiment, side by side."""

from collections.abc import Iterator
from typing import Annotated

import typer

from shunt.cli import layout, output
from shunt.cli.daemon_choice import local_or_remote
from shunt.cli.html_file import require_html_path, write_html
from shunt.cli.options import AsJson, HtmlFile, Since, parse_since
from shunt.control import queries
from shunt.reports import experiment_text
from shunt.reports.experiments import Comparison
from shunt.reports.period import period_text


@local_or_remote()
def compare(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Default: the latest experiment.")
    ] = None,
    since: Since = "all",
    as_json: AsJson = False,
    html: HtmlFile = None,
) -> None:
    """Compare a live experiment's model with its control.

    Shows the cost, turns and time for a task in each arm, and how the tasks ended.

    Example: shunt compare ladder-vs-opus --since 30d
    """
    start = parse_since(since)
    require_html_path(html)
    result, others = queries.experiment(name, start)
    period = f", {period_text(start)}" if start else ""
    if html:
        from shunt.web.report import evidence_report
        from shunt.web.site import Evidence

        write_html(html, evidence_report(Evidence([result]), period))
    if as_json:
        output.print_json(result.as_json() | {"other_experiments": others})
        return
    output.say(*layout.wrapped(f"Experiment {result.name}{period}"))
    if any(arm.assigned for arm in result.arms):
        output.say(*_report(result))
    else:
        output.say("No task is recorded for either arm.")
    notes = list(experiment_text.left_out(result))
    if others and name is None:
        notes.append(f"Other experiments: {', '.join(others)}.")
    output.say(*_paragraphs(*notes))


def _report(result: Comparison) -> Iterator[str]:
    for label, arm in zip(("tested", "control"), result.arms, strict=True):
        yield from layout.wrapped(", ".join(arm.ids) or "(no sessions yet)", f"  {label:9}")
    yield ""
    yield from layout.figures(list(experiment_text.figure_rows(result)))
    yield ""
    yield from layout.figures(list(experiment_text.deviation_rows(result)))
    if result.has_deviations:
        yield from layout.wrapped(experiment_text.without_deviations(result))
    yield from _paragraphs(experiment_text.conclusion(result))
    yield from _paragraphs(experiment_text.METHOD)


def _paragraphs(*texts: str) -> list[str]:
    """The texts, wrapped, after a blank line. Nothing if there are none."""
    lines = [line for text in texts for line in layout.wrapped(text)]
    return ["", *lines] if lines else []
