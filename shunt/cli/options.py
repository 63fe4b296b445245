"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from shunt.failure import Failure
from shunt.reports.period import period_start

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Use this config file instead of the default."),
]
HtmlFile = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Also write it as one HTML file.")
]
Since = Annotated[
    str, typer.Option(metavar="WHEN", help="An age (30m, 12h, 7d, 4w), a date, `today` or `all`.")
]


def parse_since(since: str) -> float:
    try:
        return period_start(since)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--since") from None


def require_writable_folder(folder: Path) -> None:
    """For a command that works for long before it writes its file."""
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise Failure(f"{folder} is not a folder that you can write to")
