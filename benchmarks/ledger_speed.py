"""Time the reports over a million rows, how soon a written row can be read, and an export."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from typing import get_args

from benchmarks.replay_speed import time_shunt
from benchmarks.rig import servers
from shunt.config import paths
from shunt.store import calls, database, schema
from shunt.store.schema import LedgerRow
from shunt.store.stores import Store
from shunt.store.totals import Grouping
from shunt.store.writer import LedgerWriter, storable
from tests.support import postgres

ROWS = 1_000_000
EXPORTED_ROWS = 500_000
DAYS = 90
ROWS_PER_SESSION = 50
TIERS = {"haiku": "claude-haiku-5-5", "sonnet": "claude-sonnet-5-6", "opus": "claude-opus-5-6"}


def rows(count: int, start: float, end: float) -> Iterator[LedgerRow]:
    """A team of ten, with about twenty sessions going at a time."""
    draw = random.Random(0)
    for number in range(count):
        session = number // ROWS_PER_SESSION + draw.randrange(20)
        tier = draw.choice(list(TIERS))
        yield LedgerRow(
            time=start + (end - start) * number / count,
            session=f"{session:012x}",
            agent=None,
            client=f"client-{session % 10}",
            span_type=draw.choice(["turn", "turn", "router.judge"]),
            kind="main",
            model="claude-auto",
            target=TIERS[tier],
            upstream="anthropic",
            tier="efficient",
            source=draw.choice(["sticky", "fall_open", "dimensions", "override"]),
            flip=draw.random() < 0.05,
            signals='{"severity":0.7,"spinning":0,"exploring":1,"production_intensity":0.0}',
            reason="Grep failed, and nothing was edited in the last 3 turns",
            status=200,
            input_tokens=3,
            output_tokens=draw.randrange(2000),
            cache_read_tokens=draw.randrange(100_000),
            cache_write_5m_tokens=draw.randrange(4000),
            cache_write_1h_tokens=0,
            cost_usd=draw.random() / 20,
            baseline_usd=draw.random() / 15,
            first_byte_ms=700,
            total_ms=4000,
            outcome="ok",
            tier_name=tier,
            cheap_tier_usd=draw.random() / 25,
            project=f"project-{session % 40}",
            branch=f"branch-{session % 2000}",
            billing="key",
        )


def time_command(*arguments: str) -> None:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        command = [sys.executable, "-m", "shunt", *arguments]
        subprocess.run(command, input=b"", capture_output=True, check=True)
        seconds.append(time.perf_counter() - start)
    print(f"{statistics.median(seconds):5.2f} s  {' '.join(arguments)}")


def time_writes() -> None:
    delays = []
    with closing(LedgerWriter(paths.ledger_file(), None)) as writer:
        for row in rows(200, 0, 0):
            row = row._replace(time=time.time())
            writer.write(row)
            while not is_readable(row):
                time.sleep(0.001)
            delays.append((time.time() - row.time) * 1000)
    print(f"Readable after {statistics.median(delays):.0f} ms, and {max(delays):.0f} ms at worst")


def is_readable(row: LedgerRow) -> bool:
    with Store().reading() as ledger:
        return any(calls.since(ledger, row.time, None))


def put_all_in_an_experiment() -> None:
    """A fifth of the sessions are controls, and a task has about ten calls."""
    with closing(database.open_to_write(paths.ledger_file())) as ledger, ledger:
        ledger.execute(
            "UPDATE calls SET experiment = 'trial', control = session GLOB '*[012]', "
            "arm = iif(session GLOB '*[012]', 'claude-opus-5-6', model), housekeeping = 0, "
            "task = 1 + rowid / 200"
        )


def exported_rows() -> Iterator[LedgerRow]:
    """One member's, on a ladder. An export is slowest where no two rows have the same values."""
    draw, now = random.Random(0), time.time()
    for row in rows(EXPORTED_ROWS, now - (DAYS - 1) * 86400, now):
        signals = json.loads(row.signals or "") | {
            "struggle": round(draw.random(), 4),
            "failures": draw.randrange(9),
            "failures_in_a_row": 0,
            "same_errors": 1,
            "failing_checks": 0,
            "written_bytes": draw.randrange(45_000),
            "plan_mode": False,
        }
        yield storable(
            row._replace(
                client="ann",
                signals=json.dumps(signals, separators=(",", ":")),
                first_byte_ms=draw.random() * 3000,
                total_ms=draw.random() * 30_000,
            )
        )


def time_export(label: str, **variables: str) -> None:
    for form in ("jsonl", "csv"):
        print(
            f"{label:12}{form:6}{time_shunt('export', '--format', form, **variables)}", flush=True
        )


def time_exports() -> None:
    print(f"An export of {EXPORTED_ROWS:,} rows:")
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as other:
        os.environ["SHUNT_HOME"] = home
        with closing(database.open_to_write(paths.ledger_file())) as ledger, ledger:
            ledger.executemany(schema.INSERT, exported_rows())
        time_export("SQLite", SHUNT_HOME=home)
        token = "token-of-the-benchmark"
        team = {"SHUNT_HOME": home, "SHUNT_CLIENT_TOKENS": f"ann:{token}"}
        with (
            servers.provider() as upstream,
            servers.shunt(upstream, "[server.auth]\n", **team) as daemon,
        ):
            time_export("A member", SHUNT_HOME=other, SHUNT_URL=daemon.url, SHUNT_TOKEN=token)
        if missing := postgres.missing():
            print(f"PostgreSQL is skipped: {missing}")
            return
        with postgres.Postgres() as server:
            copy_into(url := server.new_database(), exported_rows())
            paths.default_config().write_text(f'[store]\nurl = "{url}"\n')
            time_export("PostgreSQL", SHUNT_HOME=home)


def copy_into(url: str, copied: Iterator[LedgerRow]) -> None:
    with (
        closing(Store(url)) as store,
        store.postgres.transaction(None) as connection,
        connection.cursor().copy(f"COPY calls ({schema.COLUMNS}) FROM STDIN") as copy,
    ):
        for row in copied:
            copy.write_row(row)
    postgres.query(url, "VACUUM ANALYZE")


def time_reports() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["SHUNT_HOME"] = home
        now = time.time()
        with closing(database.open_to_write(paths.ledger_file())) as ledger, ledger:
            ledger.executemany(schema.INSERT, rows(ROWS, now - DAYS * 86400, now))
        size = paths.ledger_file().stat().st_size / 1e6
        print(f"{ROWS:,} rows, {size:.0f} MB, written in {time.time() - now:.0f} s")
        for by in get_args(Grouping):
            time_command("stats", "--since", f"{DAYS - 1}d", "--by", by)
        time_command("stats", "--since", "all", "--by", "session", "--json")
        time_command("statusline")
        time_writes()
        put_all_in_an_experiment()
        print("With every row in one experiment:")
        time_command("compare")
        time_command("stats")


def main() -> None:
    time_reports()
    time_exports()


if __name__ == "__main__":
    main()
