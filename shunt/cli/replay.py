"""`shunt replay` and `shunt tune`: running saved conversations through the routing core."""

from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from shunt.cli import output
from shunt.cli.html_file import require_html_path
from shunt.cli.options import AsJson, ConfigFile, HtmlFile
from shunt.config.paths import chosen_config

Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="PATH",
        help="Transcripts, folders of them, or - for stdin. "
        "Default: this folder's newest Claude Code session.",
        show_default=False,
    ),
]
Model = Annotated[
    str | None, typer.Option("--model", metavar="ID", help="The router to send every turn to.")
]
Outcomes = Annotated[
    Path | None,
    typer.Option(
        "--outcomes",
        metavar="FILE",
        help="A CSV with the columns file and solved. With no PATH, its files are replayed.",
    ),
]


def replay(
    paths: Paths = None,
    config: ConfigFile = None,
    model: Model = None,
    outcomes: Outcomes = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show how each turn was scored and decided.")
    ] = False,
    climbs: Annotated[
        int,
        typer.Option(metavar="N", min=0, help="How many climbs to list after a folder's table."),
    ] = 20,
    live_judges: Annotated[
        bool, typer.Option("--live-judges", help="Call the judge models. This can cost money.")
    ] = False,
    as_json: AsJson = False,
    html: HtmlFile = None,
) -> None:
    """Route saved conversations, and estimate the cost.

    The estimate assumes that every model takes the same turns with the same tokens.
    The cost of the capable tier alone and of the efficient tier alone is shown beside it.

    Reads Claude Code and Codex logs, ATIF trajectories, shunt captures and Messages requests.

    Example: shunt replay ~/.claude/projects --html replay.html
    """
    from shunt.cli.replay_output import print_json, print_text, write_page
    from shunt.cli.replay_progress import warn
    from shunt.config_loader import load
    from shunt.replay.ledger import ReplayLedger
    from shunt.replay.outcomes import RunOutcomes
    from shunt.replay.router_choice import chosen_router
    from shunt.replay.timeline import Replay
    from shunt.replay.transcripts import Transcripts

    require_html_path(html)
    table = load(chosen_config(config)).require(secrets=live_judges)
    run = Replay(
        table, model and chosen_router(table, model), live_judges, with_ledger_rows=bool(html)
    )
    transcripts = Transcripts(paths or [], warn, RunOutcomes(outcomes) if outcomes else None)
    with closing(ReplayLedger()) if html else nullcontext() as ledger:
        if as_json:
            print_json(run, transcripts, explain, ledger)
        else:
            print_text(run, transcripts, explain, climbs, ledger)
        if html and ledger:
            write_page(html, ledger, table, transcripts)


def tune(
    paths: Paths = None,
    config: ConfigFile = None,
    model: Model = None,
    outcomes: Outcomes = None,
    pick: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Print the TOML for this numbered point.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare a router's settings on your own logs.

    Estimates each setting's cost and saving, beside those of the efficient tier alone.
    Shows each one's share of troubled turns that the capable tier serves.
    With --outcomes, ranks settings by how well they tell failed runs from solved ones.

    Example: shunt tune ~/.claude/projects
    """
    from shunt.cli.replay_progress import read_sources, warn
    from shunt.cli.tune_output import tuning_reports
    from shunt.config_loader import load
    from shunt.replay.outcomes import RunOutcomes
    from shunt.replay.parallel import usable_cores
    from shunt.replay.transcripts import Transcripts
    from shunt.replay.tuning import Tunings

    table = load(chosen_config(config)).require(secrets=False)
    tunings = Tunings(table, model, by_outcomes=outcomes is not None)
    _check_pick(pick, tunings.most_points)
    transcripts = Transcripts(paths or [], warn, RunOutcomes(outcomes) if outcomes else None)
    with read_sources(transcripts, tunings.handler_for, usable_cores()) as sources:
        for source, files in sources:
            if files:
                tunings.add(files, transcripts.outcome_of(source))
    _check_pick(pick, min(len(tuning.points) for tuning in tunings.used))
    if as_json:
        output.print_json({"config": table.source} | tunings.as_json(pick) | transcripts.as_json())
    else:
        output.say(*tuning_reports(tunings, pick, transcripts, table.source))


def _check_pick(pick: int | None, points: int) -> None:
    if pick and pick > points:
        raise typer.BadParameter(f"there are {points} points", param_hint="--pick")
