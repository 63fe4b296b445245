"""`shunt ui` and `shunt report`: the ledger as web pages."""

import time
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from shunt.cli import output
from shunt.cli.daemon_choice import local_or_remote, note_local_only
from shunt.cli.html_file import require_html_path, write_html
from shunt.cli.options import Since, parse_since
from shunt.control.active_store import active_store
from shunt.control.dashboard import address_with_key
from shunt.failure import Failure
from shunt.reports.period import DEFAULT_PERIOD


@local_or_remote()
def ui(
    no_open: Annotated[
        bool, typer.Option("--no-open", help="Only print the address, and open no browser.")
    ] = False,
) -> None:
    """Open the running daemon's live dashboard in a browser.

    The address holds a key that works for ten minutes, which the browser trades for a cookie.
    With no daemon, `shunt report` writes the same pages to a file.

    Example: shunt ui
    """
    # Other users can read a browser's command line, so a key that goes there works only once.
    address = address_with_key(once=not no_open)
    output.say(address)
    if not (no_open or _open_browser(address)):
        output.note("No browser could be started; open the printed address in one.")


def _open_browser(address: str) -> bool:
    try:
        return webbrowser.open(address)
    except ValueError as error:
        raise Failure(f"$BROWSER is not a command: {error}") from None


def report(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")],
    since: Since = DEFAULT_PERIOD,
) -> None:
    """Write the dashboard's pages as one HTML file.

    It needs no daemon. The file holds no prompt text, and loads nothing from the network.

    Example: shunt report --since 30d --out report.html
    """
    start = parse_since(since)
    require_html_path(out)
    note_local_only()
    from shunt.control.active_config import active_table
    from shunt.web.report import ledger_report
    from shunt.web.site import Site

    table = active_table()
    with active_store().reading() as ledger:
        page = ledger_report(Site(ledger, table, start, time.time()))
    write_html(out, page)
