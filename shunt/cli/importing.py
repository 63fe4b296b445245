"""`shunt import`."""

from pathlib import Path
from typing import Annotated

import typer

from shunt.amounts import counted
from shunt.cli import output
from shunt.cli.options import ConfigFile


def import_(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A file from `shunt export`, or a ledger.db.")
    ],
    name: Annotated[
        str | None,
        typer.Option("--client", metavar="NAME", help="File rows that have no client under this."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Add an export's or a ledger's calls to the configured store.

    Calls that the store has already are left out, so doing it twice adds nothing. If any row is
    invalid, none is added.

    Example: shunt import ledger.db --client ann
    """
    from shunt.control import client
    from shunt.control.owned_store import owned_store
    from shunt.store.importing import import_file
    from shunt.store.tokens import require_valid_name

    if name is not None:
        require_valid_name(name)
    with owned_store("import", config) as (store, table):
        try:
            added = import_file(file, store, table.ledger, name, output.show_progress)
        finally:
            output.erase_progress()
        place = "PostgreSQL" if store.url else "the local ledger"
    refusals = f" and {counted(added.refusals, 'refusal')}" if added.refusals else ""
    known = f"; it had {added.duplicates:,} already" if added.duplicates else ""
    output.say(f"Added {counted(added.calls, 'call')}{refusals} to {place}{known}")
    if added.expired:
        older = f"{counted(added.expired, 'call')} older than ledger.retention_days"
        output.note(f"note: the daemon will delete {older}")
    if added.calls and table.budget.has_cap and not store.url and client.find():
        output.note("note: the spending caps count these calls after `shunt restart`")
