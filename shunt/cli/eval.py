"""`shunt eval init`, `run` and `report`. Each imports its slow modules only when it runs."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from shunt.cli.html_file import require_html_path
from shunt.cli.options import AsJson, ConfigFile, HtmlFile

eval = typer.Typer(
    help="Measure routers and models on your own tasks.\n\nExample: shunt eval init",
    no_args_is_help=True,
)

_DEFAULT_FILE = Path("shunt-eval.toml")
_Outcomes = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Also write the CSV that `shunt train` reads."),
]


@eval.command()
def init(
    check: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="What decides a task; {tests} stands for its test files. Default: by language.",
        ),
    ] = None,
    setup: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Prepares each fresh copy, such as `npm ci`."),
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Stop at so many tasks.")] = 30,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write them.")] = _DEFAULT_FILE,
    agent: Annotated[
        Literal["claude", "codex"], typer.Option(help="The client to write the file and arms for.")
    ] = "claude",
    config: ConfigFile = None,
) -> None:
    """Find tasks in this repository's history.

    Keeps a commit if its tests fail before it and pass after it. Runs those tests in temporary
    copies, and calls no model.

    Example: shunt eval init --check "pytest {tests}" --limit 20
    """
    for flag, command in (("--check", check), ("--setup", setup)):
        if command is not None and not (command.strip() and command.isprintable()):
            raise typer.BadParameter("write a shell command, on one line", param_hint=flag)
    from shunt.cli.eval_init import write_eval_file

    write_eval_file(out, config, check, setup, limit, agent)


@eval.command()
def run(
    max_usd: Annotated[
        float,
        typer.Option(metavar="X", help="Stop at this cost, counting runs that were made earlier."),
    ],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The eval file.")] = _DEFAULT_FILE,
    repeat: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="Runs of each task under each arm.")
    ] = 1,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Runs at a time.")] = 1,
    yes: Annotated[bool, typer.Option("--yes", help="Start without asking.")] = False,
    config: ConfigFile = None,
    outcomes: _Outcomes = None,
    as_json: AsJson = False,
) -> None:
    """Have an agent do each task under each arm.

    This spends real money or quota. After Ctrl-C or an error, the same command resumes.

    Example: shunt eval run --max-usd 50 --jobs 2
    """
    if not 0 < max_usd < math.inf:
        raise typer.BadParameter("write dollars above 0, such as 50", param_hint="--max-usd")
    from shunt.cli.eval_run import RunOptions, run_eval

    run_eval(file, config, RunOptions(max_usd, repeat, jobs, yes, outcomes, as_json))


@eval.command()
def report(
    results: Annotated[
        Path,
        typer.Argument(
            metavar="RESULTS",
            help="An eval file, its results, or a CSV of task,model,solved,cost_usd.",
        ),
    ] = _DEFAULT_FILE,
    baseline: Annotated[
        str | None, typer.Option(metavar="ARM", help="What to compare the other arms with.")
    ] = None,
    outcomes: _Outcomes = None,
    as_json: AsJson = False,
    html: HtmlFile = None,
) -> None:
    """Show an eval's figures and its verdict.

    Example: shunt eval report --baseline claude-sonnet-5-6
    """
    from shunt.cli.eval_report import print_report, read_data, require_outcomes_path, write_page

    require_outcomes_path(outcomes, results)
    require_html_path(html, outcomes)
    data = read_data(results, baseline)
    print_report(data, outcomes, as_json=as_json)
    if html:
        write_page(data, results, html)
