"""An eval's report, as `shunt eval run` and `shunt eval report` print it."""

from collections.abc import Iterator
from pathlib import Path

from shunt.amounts import counted
from shunt.cli import layout, output
from shunt.cli.html_file import write_html
from shunt.cli.options import require_writable_folder
from shunt.config.problems import suggest
from shunt.evaluation import csv_results
from shunt.failure import Failure
from shunt.reports import eval_results, eval_text
from shunt.reports.evals import EvalData, EvalReport
from shunt.reports.known_evals import KnownEval, name_of


def read_data(path: Path, baseline: str | None) -> EvalData:
    if path.suffix == ".toml":
        path = eval_results.results_path(path)
    if path.suffix != ".jsonl":
        data = csv_results.read_runs(path)
    elif path.exists() and (found := eval_results.read_results(path)).plan:
        warn_of_damage(path, found)
        data = found.under(found.plan)
    else:
        raise Failure(f"there are no results in {path}; `shunt eval run` writes them")
    if baseline is not None and baseline not in data.arms:
        raise Failure(f'"{baseline}" is not an arm in {path}; {suggest(baseline, data.arms)}')
    return data._replace(baseline=baseline or data.baseline)


def require_outcomes_path(outcomes: Path | None, source: Path) -> None:
    """Call it before any run is paid for. It also keeps the results from being overwritten."""
    if not outcomes:
        return
    if outcomes.resolve() in (source.resolve(), eval_results.results_path(source).resolve()):
        raise Failure(f"--outcomes would overwrite {outcomes}; name another file")
    require_writable_folder(outcomes.parent)


def warn_of_damage(path: Path, found: eval_results.Results) -> None:
    if lines := found.damaged_lines:
        first = f"the first is line {lines[0]}"
        output.note(f"warning: {path}: skipped {counted(len(lines), 'damaged line')}; {first}")


def print_report(data: EvalData, outcomes: Path | None, *, as_json: bool) -> None:
    report = EvalReport.of(data)
    if as_json:
        output.print_json(report.as_json())
    else:
        output.say(*_lines(report))
    if outcomes:
        tasks = csv_results.write_outcomes(data, outcomes)
        output.note(f"Wrote {counted(len(tasks), 'task')} to {outcomes}.")
        if not data.prompts.keys() >= set(tasks):
            output.note("warning: task ids stand in for prompts; add a `prompt` column to train")


def write_page(data: EvalData, source: Path, html: Path) -> None:
    from shunt.web.report import evidence_report
    from shunt.web.site import Evidence

    known = KnownEval(name_of(source), EvalReport.of(data))
    write_html(html, evidence_report(Evidence(evals=[known])))


def _lines(report: EvalReport) -> Iterator[str]:
    yield from layout.figures(eval_text.arm_rows(report))
    if differences := eval_text.difference_rows(report):
        yield ""
        yield f"Against {report.baseline}, on the tasks that both finished:"
        yield from layout.figures(differences)
    for paragraph in (list(eval_text.notes(report)), report.verdict):
        if paragraph:
            yield ""
        for sentence in paragraph:
            yield from layout.wrapped(sentence, "", "  ")
