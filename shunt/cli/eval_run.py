"""What `shunt eval run` says and asks before it starts, and shows while it runs."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import trio
from rich.live import Live

from shunt.amounts import counted, dollars, duration
from shunt.cli import layout, output
from shunt.cli.eval_report import print_report, require_outcomes_path, warn_of_damage
from shunt.config import paths
from shunt.config_loader import load
from shunt.evaluation.agents import PERMISSIONS
from shunt.evaluation.interrupts import INTERRUPTED, run_until_interrupted
from shunt.evaluation.plan import Evaluation
from shunt.evaluation.run import Attempt
from shunt.evaluation.runner import Runner
from shunt.failure import Failure
from shunt.reports import known_evals
from shunt.reports.eval_results import Results, open_results, results_path
from shunt.reports.intervals import MIN_TASKS


class RunOptions(NamedTuple):
    max_usd: float
    repeat: int
    jobs: int
    yes: bool
    outcomes: Path | None
    as_json: bool


def run_eval(path: Path, config: Path | None, options: RunOptions) -> None:
    require_outcomes_path(options.outcomes, path)
    evaluation = trio.run(Evaluation.load, path, load(paths.chosen_config(config)))
    with open_results(results_path(path)) as file:
        warn_of_damage(results_path(path), file.results)
        planned = evaluation.runs_to_make(options.repeat, file.results.runs)
        runner = Runner(evaluation, planned, file, options.max_usd)
        if planned and runner.may_spend():
            output.note(*_plan_lines(evaluation, len(planned), file.results, options))
            if not options.yes:
                _confirm()
        file.begin(evaluation.plan)
        known_evals.remember(results_path(path))
        interrupted = _run_with_progress(runner, options)
    left = counted(runner.total - runner.finished, "run")
    if interrupted:
        output.note(f"Interrupted with {left} to make. The same command resumes.")
        sys.exit(INTERRUPTED)
    print_report(file.results.under(evaluation.plan), options.outcomes, as_json=options.as_json)
    if runner.finished < runner.total and not runner.may_spend():
        spent = dollars(runner.spent_usd)
        output.note(f"Stopped by --max-usd at {spent}, with {left} to make. Raise it to go on.")
    elif runner.failed:
        cause = runner.gave_up or "errors"
        raise Failure(f"{left} still to make after {cause}; the same command tries again")


def _plan_lines(
    evaluation: Evaluation, runs: int, results: Results, options: RunOptions
) -> Iterator[str]:
    file, tasks = evaluation.file, evaluation.tasks
    factors = [counted(len(tasks), "task"), counted(len(file.arms), "arm")]
    if options.repeat > 1:
        factors.append(counted(options.repeat, "repeat"))
    done = len(tasks) * len(file.arms) * options.repeat - runs
    less = f", less {done:,} done" if done else ""
    yield f"{counted(runs, 'run')} to make: {' x '.join(factors)}{less}."
    yield f"Arms: {', '.join(file.arms)}"
    current = results.under(evaluation.plan).runs
    kept = {run.fingerprint for run in current}
    if outdated := sum(run.is_finished and run.fingerprint not in kept for run in results.runs):
        yield f"Not counted, since their task or settings have changed: {counted(outdated, 'run')}."
    earlier = f", of which {dollars(results.spent_usd)} is spent" if results.spent_usd else ""
    yield f"It stops at {dollars(options.max_usd)} in list prices{earlier}."
    if costs := [run.cost_usd or 0 for run in current if run.is_finished]:
        yield f"At the cost so far, these runs take about {dollars(runs * fmean(costs))}."
    yield "Each run is unattended, in a fresh copy of the repository."
    yield PERMISSIONS[file.agent]
    if file.client_args:
        yield "Your `client_args` may allow more."
    if file.wrapper:
        yield f"The agent and the check run inside your wrapper, {file.wrapper[0]}."
    if unguarded := sum(not task.check_files for task in tasks):
        yield f"The agent can edit the tests of {counted(unguarded, 'task')} without `check_files`."
    if len(tasks) < MIN_TASKS:
        yield f"With fewer than {MIN_TASKS} tasks there will be figures, but no verdict."


def _confirm() -> None:
    print("Start? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise Failure("nothing was run; answer y, or pass --yes")


def _run_with_progress(runner: Runner, options: RunOptions) -> bool:
    """Shows each attempt and, on a terminal, the runs under way. True if it was interrupted."""
    console = output.console(stderr=True)
    work = partial(runner.run, options.jobs, partial(_show_attempt, runner))
    if not console.is_terminal:
        return run_until_interrupted(work)
    view = partial(_runs_under_way, runner, options.max_usd)
    with Live(console=console, get_renderable=view, transient=True, redirect_stdout=False):
        return run_until_interrupted(work)


def _show_attempt(runner: Runner, attempt: Attempt) -> None:
    result = attempt.result
    count = f"[{runner.finished + runner.failed}/{runner.total}]"
    output.note(f"{count} {result.status:8}  {_describe(attempt)}, {duration(attempt.seconds)}")
    if result.reason:
        output.note(f"  {': '.join(filter(None, (result.reason, attempt.output)))}")


def _runs_under_way(runner: Runner, max_usd: float) -> str:
    lines = [f"  {attempt.step:8}  {_describe(attempt)}" for attempt in list(runner.under_way)]
    lines.append(
        f"{runner.finished} of {counted(runner.total, 'run')} finished, "
        f"{dollars(runner.spent_usd)} of {dollars(max_usd)} spent"
    )
    return "\n".join(layout.shortened(layout.clean(line), layout.width()) for line in lines)


def _describe(attempt: Attempt) -> str:
    meter, task = attempt.meter, layout.shortened(attempt.task.id, 24)
    return f"{task}, {attempt.arm.id}: {dollars(meter.spent_usd)}, {counted(meter.turns, 'turn')}"
