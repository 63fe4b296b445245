"""Creating the shared store's tables, and upgrading those of any earlier format."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import psycopg

from shunt.store import schema
from shunt.store.postgres import locks

if TYPE_CHECKING:
    from shunt.store.postgres.database import Connection

# Never edit an entry, since released stores have it. A new format is a new entry.
_FORMATS = (
    """
    CREATE TABLE shunt_format (version integer NOT NULL);
    INSERT INTO shunt_format VALUES (0);
    CREATE TABLE calls (
        rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        time float8 NOT NULL, session text COLLATE "C", agent text, client text COLLATE "C",
        span_type text COLLATE "C" NOT NULL, kind text NOT NULL, model text NOT NULL,
        target text COLLATE "C", upstream text COLLATE "C", tier text COLLATE "C",
        source text COLLATE "C", flip integer NOT NULL, signals text, reason text, status bigint,
        input_tokens bigint NOT NULL, output_tokens bigint NOT NULL,
        cache_read_tokens bigint NOT NULL,
        cache_write_5m_tokens bigint NOT NULL, cache_write_1h_tokens bigint NOT NULL,
        cost_usd float8, baseline_usd float8, first_byte_ms float8, total_ms float8,
        outcome text, estimated integer DEFAULT 0, speed text, service_tier text,
        inference_geo text, web_searches bigint DEFAULT 0, tier_name text COLLATE "C",
        cheap_tier_usd float8, experiment text COLLATE "C", arm text COLLATE "C", control integer,
        deviation text, task bigint, housekeeping integer, corrects_previous integer,
        interrupts_previous integer, check_failing integer, project text COLLATE "C",
        branch text COLLATE "C", billing text COLLATE "C", off_plan text
    );
    CREATE INDEX calls_by_time ON calls (time);
    CREATE INDEX calls_by_session ON calls (session, time);
    CREATE INDEX calls_by_client ON calls (client, time) WHERE client IS NOT NULL;
    CREATE INDEX calls_by_project ON calls (project, time) WHERE project IS NOT NULL;
    CREATE INDEX calls_by_experiment ON calls (experiment, time) WHERE experiment IS NOT NULL;
    CREATE TABLE refusals (
        time float8 NOT NULL, session text COLLATE "C", experiment text COLLATE "C" NOT NULL,
        arm text COLLATE "C" NOT NULL, control integer NOT NULL, task bigint,
        client text COLLATE "C"
    );
    CREATE TABLE totals (
        dimension text COLLATE "C", key text COLLATE "C", slot bigint, calls bigint, flips bigint,
        input_tokens bigint, output_tokens bigint, cache_read_tokens bigint,
        cache_write_tokens bigint, known_cost float8, known_baseline float8, known_saving float8,
        unknown_costs bigint, unknown_baselines bigint, unknown_savings bigint,
        estimated_calls bigint, estimated_cost float8, known_cheap_tier float8,
        cheap_tier_calls bigint, subscription_cost float8,
        PRIMARY KEY (dimension, key, slot)
    );
    CREATE INDEX totals_by_slot ON totals (dimension, slot);
    CREATE TABLE written_batches (id text PRIMARY KEY);
    CREATE TABLE spending (
        period text, client text, count text, usd float8 NOT NULL,
        PRIMARY KEY (period, client, count)
    );
    CREATE TABLE reservations (daemon text PRIMARY KEY, seen timestamptz NOT NULL, turns text);
    CREATE TABLE sessions (
        key text COLLATE "C" PRIMARY KEY, main text COLLATE "C" NOT NULL, client text,
        revision bigint NOT NULL, updated float8 NOT NULL, expires float8 NOT NULL,
        state text NOT NULL
    ) WITH (fillfactor = 50);
    CREATE INDEX sessions_by_main ON sessions (main);
    CREATE INDEX sessions_by_client ON sessions (client);
    CREATE TABLE session_holders (
        main text COLLATE "C" PRIMARY KEY, daemon bigint NOT NULL, claimed timestamptz NOT NULL
    );
    CREATE TABLE forces (key text PRIMARY KEY, model text NOT NULL);
    CREATE TABLE used_keys (nonce text PRIMARY KEY, used timestamptz NOT NULL);
    CREATE TABLE tokens (
        name text PRIMARY KEY, digest text UNIQUE NOT NULL, admin boolean NOT NULL,
        created float8 NOT NULL
    )
    """,
    "ALTER TABLE calls ADD COLUMN effort text",
)
VERSION = len(_FORMATS)
# A team's day has too many calls to sum one by one, so all but the columns with many values go
# by quarter hour.
SLOT_SECONDS = {
    name: seconds if name in ("session", "project", "branch") else 900
    for name, seconds in schema.SLOT_SECONDS.items()
}


def version_of(connection: "Connection") -> int:
    """0 for an empty database."""
    # Unlike to_regclass, this is sure to see a table that another daemon has just made.
    made = "SELECT FROM pg_tables WHERE tablename = 'shunt_format' AND schemaname = current_schema"
    if not connection.execute(made).rowcount:
        return 0
    [[version]] = connection.execute("SELECT max(version) FROM shunt_format")
    if version is None:
        raise psycopg.DatabaseError("its table shunt_format is empty, as during a restore")
    if version > VERSION:
        raise psycopg.DatabaseError(f"a newer shunt wrote it (format {version}); upgrade shunt")
    return int(version)


def migrate(connection: "Connection") -> None:
    """It is one transaction. Of the daemons that start together, one does it and the rest wait."""
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.execute("SET LOCAL lock_timeout = '10s'")
        connection.execute(locks.MIGRATING)
        if missing := _FORMATS[version_of(connection) :]:
            for statement in (*missing, *_trigger_statements()):
                connection.execute(statement)
            connection.execute("UPDATE shunt_format SET version = %s", (VERSION,))


def slot_of(row: str, seconds: int) -> str:
    return f"CAST(floor({row}.time / {seconds}) AS bigint) * {seconds}"


def _trigger_statements() -> Iterator[str]:
    """Each runs once for a statement, so that a batch of calls changes a total only once."""
    moved = ("project", "branch")
    for name, event, tables, body in (
        ("in", "INSERT", "NEW TABLE added", _upsert("added", "+", SLOT_SECONDS)),
        ("out", "DELETE", "OLD TABLE removed", _upsert("removed", "-", SLOT_SECONDS)),
        (
            "moved",
            "UPDATE",
            "OLD TABLE removed NEW TABLE added",
            _upsert("removed", "-", moved) + _upsert("added", "+", moved),
        ),
    ):
        yield f"DROP TRIGGER IF EXISTS count_{name} ON calls"
        yield (
            f"CREATE OR REPLACE FUNCTION count_{name}() RETURNS trigger LANGUAGE plpgsql "
            f"SET search_path FROM CURRENT AS $$ BEGIN {body} RETURN NULL; END $$"
        )
        yield (
            f"CREATE TRIGGER count_{name} AFTER {event} ON calls REFERENCING {tables} "
            f"EXECUTE FUNCTION count_{name}()"
        )


def _upsert(rows: str, sign: str, dimensions: Iterable[str]) -> str:
    places = ", ".join(
        f"('{name}', {schema.key_of(rows, name)}, {slot_of(rows, SLOT_SECONDS[name])})"
        for name in dimensions
    )
    amounts = ", ".join(f"{sign}sum({sql})" for sql in schema.measures_of(rows))
    sums = ", ".join(f"{name} = totals.{name} + excluded.{name}" for name in schema.MEASURES)
    return (
        f"INSERT INTO totals SELECT place.*, {amounts} "
        f"FROM {rows}, LATERAL (VALUES {places}) AS place GROUP BY 1, 2, 3 ORDER BY 1, 2, 3 "
        f"ON CONFLICT (dimension, key, slot) DO UPDATE SET {sums};"
    )
