"""Creating the ledger's tables, and upgrading a ledger of any earlier format."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from shunt.store import schema

_T = TypeVar("_T")

# Never edit this: released ledgers have it. A new format adds an entry to `_NEW_COLUMNS`.
_FORMAT_1 = (
    """CREATE TABLE calls (
        time REAL NOT NULL, session TEXT, agent TEXT, client TEXT,
        span_type TEXT NOT NULL, kind TEXT NOT NULL, model TEXT NOT NULL,
        target TEXT, upstream TEXT, tier TEXT, source TEXT, flip INTEGER NOT NULL,
        signals TEXT, reason TEXT, status INTEGER,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL,
        cache_write_5m_tokens INTEGER NOT NULL, cache_write_1h_tokens INTEGER NOT NULL,
        cost_usd REAL, baseline_usd REAL, first_byte_ms REAL, total_ms REAL
    )""",
    "CREATE INDEX calls_by_time ON calls (time)",
    "CREATE INDEX calls_by_session ON calls (session, time)",
    """CREATE TABLE totals (
        dimension TEXT, key TEXT, slot INTEGER, calls, flips, input_tokens, output_tokens,
        cache_read_tokens, cache_write_tokens, known_cost, known_baseline, known_saving,
        unknown_costs, unknown_baselines, unknown_savings,
        PRIMARY KEY (dimension, key, slot)
    ) WITHOUT ROWID""",
)

# Keyed by the format that added them: table, column, type, and the value for older rows.
_NEW_COLUMNS = {
    2: (
        ("calls", "outcome", "TEXT", "NULL"),
        ("calls", "estimated", "INTEGER", "0"),
        ("calls", "speed", "TEXT", "NULL"),
        ("calls", "service_tier", "TEXT", "NULL"),
        ("calls", "inference_geo", "TEXT", "NULL"),
        ("calls", "web_searches", "INTEGER", "0"),
        ("totals", "estimated_calls", "", "0"),
        ("totals", "estimated_cost", "", "0"),
    ),
    3: (("calls", "tier_name", "TEXT", "NULL"),),
    4: (
        ("calls", "cheap_tier_usd", "REAL", "NULL"),
        ("calls", "experiment", "TEXT", "NULL"),
        ("calls", "arm", "TEXT", "NULL"),
        ("calls", "control", "INTEGER", "NULL"),
        ("calls", "deviation", "TEXT", "NULL"),
        ("calls", "task", "INTEGER", "NULL"),
        ("calls", "housekeeping", "INTEGER", "NULL"),
        ("calls", "corrects_previous", "INTEGER", "NULL"),
        ("calls", "interrupts_previous", "INTEGER", "NULL"),
        ("calls", "check_failing", "INTEGER", "NULL"),
        ("totals", "known_cheap_tier", "", "0"),
        ("totals", "cheap_tier_calls", "", "0"),
    ),
    5: (
        ("calls", "project", "TEXT", "NULL"),
        ("calls", "branch", "TEXT", "NULL"),
        ("calls", "billing", "TEXT", "NULL"),
        ("calls", "off_plan", "TEXT", "NULL"),
        ("totals", "subscription_cost", "", "0"),
    ),
    7: (("refusals", "client", "TEXT", "NULL"),),
    8: (("calls", "effort", "TEXT", "NULL"),),
}
# Keyed in the same way: each table's name and columns.
_NEW_TABLES = {
    4: (
        "refusals (time REAL NOT NULL, session TEXT, experiment TEXT NOT NULL, "
        "arm TEXT NOT NULL, control INTEGER NOT NULL, task INTEGER)",
    ),
}
_NEW_INDEXES = {
    4: (
        "calls_by_experiment ON calls (experiment, session, task, time) "
        "WHERE experiment IS NOT NULL",
    ),
    5: ("calls_by_project ON calls (project, time) WHERE project IS NOT NULL",),
    7: (
        "calls_by_client ON calls (client, time) WHERE client IS NOT NULL",
        # Without it, SQLite might look for a session among all of a member's calls.
        "calls_by_client_session ON calls (client, session, time) WHERE client IS NOT NULL",
    ),
}
# The columns that have had their present totals only since that format.
_NEW_DIMENSIONS = {5: ("upstream", "billing", "project", "branch"), 6: ("tier",)}
VERSION = max(*_NEW_COLUMNS, *_NEW_DIMENSIONS)


def version_of(file: sqlite3.Connection, newest: int = VERSION) -> int:
    """0 for an empty file. Raises `sqlite3.Error` above `newest`, by default the ledger's."""
    version: int = file.execute("PRAGMA user_version").fetchone()[0]
    if version > newest:
        raise sqlite3.DatabaseError(f"a newer shunt wrote it (format {version}); upgrade shunt")
    return version


def migrate(ledger: sqlite3.Connection) -> None:
    """It is one transaction, so an interrupted migration leaves the file as it was."""
    if version_of(ledger) == VERSION:
        return
    with ledger:
        ledger.execute("BEGIN IMMEDIATE")
        # Another process may have migrated it meanwhile.
        version = version_of(ledger)
        for statement in _FORMAT_1 if version == 0 else ():
            ledger.execute(statement)
        for table in _after(version, _NEW_TABLES):
            ledger.execute(f"CREATE TABLE {table}")
        for table, name, kind, default in _after(version, _NEW_COLUMNS):
            ledger.execute(f"ALTER TABLE {table} ADD COLUMN {name} {kind} DEFAULT {default}")
        for index in _after(version, _NEW_INDEXES):
            ledger.execute(f"CREATE INDEX {index}")
        if dimensions := _after(version, _NEW_DIMENSIONS):
            _add_totals(ledger, dimensions)
        for statement in _trigger_statements():
            ledger.execute(statement)
        ledger.execute(f"PRAGMA user_version = {VERSION}")


def view_as_current(ledger: sqlite3.Connection, version: int, client: str | None) -> None:
    """Lets one connection read an older ledger, which an older daemon may still be writing.

    With a `client`, it sees only that client's rows.
    """
    sources = {}
    for table in _after(version, _NEW_TABLES):
        ledger.execute(f"CREATE TEMP TABLE empty_{table}")
        sources[table.split()[0]] = f"empty_{table.split()[0]}"
    added = _after(version, _NEW_COLUMNS)
    [[name]] = ledger.execute("SELECT quote(?)", (client,))
    own = f"client = {name}"
    for table, shown, only in (
        ("calls", "rowid AS rowid, *", own),
        ("refusals", "*", own),
        ("totals", "*", "0"),
    ):
        columns = [shown, *(f"{value} AS {new}" for to, new, _, value in added if to == table)]
        rows = f"SELECT {', '.join(columns)} FROM {sources.get(table, f'main.{table}')}"
        if client is not None:
            ledger.execute(f"CREATE TEMP VIEW {table} AS SELECT * FROM ({rows}) WHERE {only}")
        elif columns[1:] or table in sources:
            ledger.execute(f"CREATE TEMP VIEW {table} AS {rows}")


def slot_seconds(version: int) -> dict[str, int]:
    """For the dimensions whose totals a ledger of that format has."""
    newer = _after(version, _NEW_DIMENSIONS)
    return {name: seconds for name, seconds in schema.SLOT_SECONDS.items() if name not in newer}


def slot_of(row: str, seconds: int) -> str:
    return f"CAST({row}.time / {seconds} AS INTEGER) * {seconds}"


def _trigger_statements() -> Iterator[str]:
    moved = ("project", "branch")
    for name, event, body in (
        ("in", "INSERT", _upserts("new", "+", schema.SLOT_SECONDS)),
        ("out", "DELETE", _upserts("old", "-", schema.SLOT_SECONDS)),
        (
            "moved",
            f"UPDATE OF {', '.join(moved)}",
            _upserts("old", "-", moved) + _upserts("new", "+", moved),
        ),
    ):
        yield f"DROP TRIGGER IF EXISTS count_{name}"
        yield f"CREATE TRIGGER count_{name} AFTER {event} ON calls BEGIN {body} END"


def _upserts(row: str, sign: str, dimensions: Iterable[str]) -> str:
    amounts = ", ".join(sign + sql for sql in schema.measures_of(row))
    sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in schema.MEASURES)
    return "".join(
        f"INSERT INTO totals VALUES ('{name}', {schema.key_of(row, name)}, "
        f"{slot_of(row, schema.SLOT_SECONDS[name])}, {amounts}) "
        f"ON CONFLICT (dimension, key, slot) DO UPDATE SET {sums};"
        for name in dimensions
    )


def _add_totals(ledger: sqlite3.Connection, dimensions: Sequence[str]) -> None:
    """The calls are read once for all the dimensions, since a daemon waits for this."""
    keys = [schema.key_of("calls", name) for name in dimensions]
    finest = min(schema.SLOT_SECONDS[name] for name in dimensions)
    groups = ", ".join([*keys, slot_of("calls", finest)])
    own_sums = ", ".join(f"sum({sql})" for sql in schema.measures_of("calls"))
    ledger.execute(f"CREATE TEMP TABLE sums ({', '.join([*dimensions, 'time', *schema.MEASURES])})")
    ledger.execute(f"INSERT INTO sums SELECT {groups}, {own_sums} FROM calls GROUP BY {groups}")
    sums = ", ".join(f"sum({measure})" for measure in schema.MEASURES)
    for name in dimensions:
        slot = slot_of("sums", schema.SLOT_SECONDS[name])
        ledger.execute("DELETE FROM totals WHERE dimension = ?", (name,))
        ledger.execute(
            f"INSERT INTO totals SELECT '{name}', {name}, {slot}, {sums} FROM sums GROUP BY 2, 3"
        )
    ledger.execute("DROP TABLE sums")


def _after(version: int, by_format: Mapping[int, Sequence[_T]]) -> list[_T]:
    return [item for since, added in by_format.items() if since > version for item in added]
