"""A temporary ledger of a whole replay, so that it has the same pages as recorded calls."""

import sqlite3
import time
from collections.abc import Sequence

from shunt.replay.timeline import Replayed
from shunt.replay.totals import ReplayTotals
from shunt.store import migrations, schema
from shunt.store.database import SqliteLedger
from shunt.store.writer import storable
from shunt.wire.ids import hashed


class ReplayLedger:
    def __init__(self) -> None:
        # With no name, SQLite spills it to a file that it deletes by itself.
        self._connection = sqlite3.connect("")
        migrations.migrate(self._connection)
        self.ledger = SqliteLedger(self._connection)
        self.totals = ReplayTotals()
        self.prompts: dict[tuple[str | None, int], str] = {}
        self.has_times = True

    def add(self, files: Sequence[Replayed]) -> None:
        """One transcript and its subagents', which count under their session's project."""
        names: dict[str | None, tuple[str | None, str | None]] = {}
        for timeline in (timeline for file in files for timeline in file.sessions):
            self.has_times &= bool(timeline.started)
            if timeline.project:
                names.setdefault(timeline.session, (timeline.project, timeline.branch))
        for file in files:
            self.totals += file.totals
            if not (file.ledger_rows and file.sessions):
                continue
            unnamed = hashed(str(file.sessions[0].file))
            # A log gives 0 for a time that it lacks, which would stretch the chart back to 1970.
            began = next((row.time for row in file.ledger_rows.rows if row.time), time.time())
            for row in file.ledger_rows.rows:
                project, branch = names.get(row.session, (None, None))
                named = row._replace(session=row.session or unnamed, project=project, branch=branch)
                dated = named._replace(time=row.time or began)
                self._connection.execute(schema.INSERT, storable(dated))
            for (session, task), prompt in file.ledger_rows.prompts.items():
                self.prompts.setdefault((session or unnamed, task), prompt)

    def close(self) -> None:
        self._connection.close()
