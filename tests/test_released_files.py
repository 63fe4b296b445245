"""What a release stored opens whole. Each fixture folder is as that commit wrote it.

Beside the ledger, capture, trained file and config are that release's own reports on them.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from shunt.config import paths
from shunt.config_loader import load
from shunt.routing.core import NOT_ROUTED
from shunt.store import database, migrations, totals
from shunt.store.stores import Store
from tests.support.cli import shunt
from tests.support.daemon import ledger_rows
from tests.support.ledger import record, recorded, row
from tests.support.turns import turn

RELEASE = Path(__file__).with_name("fixtures") / "aa80450"
ROWS = 8


@pytest.fixture(autouse=True)
def released(home, monkeypatch, dead_url):
    shutil.copy(RELEASE / "ledger.db", home)
    variables = {"OTHER_URL": dead_url, "OTHER_KEY": "dummy", "SHUNT_CLIENT_TOKENS": "ann:a,ci:c"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def holds(newer, older):
    """Whether `newer` has all that `older` has. It may have more fields."""
    if isinstance(older, dict):
        return all(key in newer and holds(newer[key], value) for key, value in older.items())
    if isinstance(older, list):
        return len(newer) == len(older) and all(map(holds, newer, older))
    return newer == older


def assert_reports_as_released():
    exported = shunt("export").out, (RELEASE / "export.jsonl").read_text()
    assert holds(*([json.loads(line) for line in text.splitlines()] for text in exported))
    figures = json.loads((RELEASE / "stats.json").read_text())
    assert figures["calls"] == ROWS
    assert holds(shunt("stats", "--since", "all", "--json").json, figures)
    for command in (["why"], ["statusline"], ["stats", "--since", "all", "--by", "day"]):
        assert shunt(*command).code == 0


def query(sql):
    with closing(sqlite3.connect(paths.ledger_file())) as ledger:
        return ledger.execute(sql).fetchall()


def test_commands_read_the_ledger_without_changing_it():
    assert_reports_as_released()
    assert paths.ledger_file().read_bytes() == (RELEASE / "ledger.db").read_bytes()


def test_the_daemon_migrates_the_ledger_and_adds_to_it(serve):
    before = ledger_rows()
    serve().stop()
    assert query("PRAGMA user_version") == [(migrations.VERSION,)]
    assert holds(ledger_rows(), before)
    assert_reports_as_released()
    daemon = serve()
    daemon.post(turn())
    assert daemon.rows(ROWS + 1)[-1]["outcome"] == "ok"
    assert shunt("stats", "--since", "all", "--json").json["calls"] == ROWS + 1


def test_a_migrated_ledger_has_the_tables_of_a_new_one():
    record()
    migrated = query("SELECT sql FROM sqlite_schema ORDER BY name")
    paths.ledger_file().unlink()
    record()
    assert [[" ".join(sql.split())] for (sql,) in migrated] == [
        [" ".join(sql.split())] for (sql,) in query("SELECT sql FROM sqlite_schema ORDER BY name")
    ]


def test_retention_takes_migrated_rows_out_of_the_totals():
    record(row(estimated=True, time=1))
    with closing(sqlite3.connect(paths.ledger_file())) as ledger, ledger:
        ledger.execute("DELETE FROM calls WHERE time > 1")
    with Store().reading() as ledger:
        [left] = totals.grouped(ledger, "model", 0).values()
    assert (left.calls, left.cost_usd, left.estimated_calls, left.estimated_cost) == (1, 1, 1, 1)


# Forks for each number of statements that it reads, and prints the exit code.
KILLED_MIGRATION = """
import os, sqlite3, sys
from shunt.store import migrations
for statements in sys.stdin:
    if not os.fork():
        ledger = sqlite3.connect(sys.argv[1])
        # Changed pages then reach the disk before the commit.
        ledger.execute("PRAGMA cache_size = 1")
        left = iter(range(int(statements)))
        ledger.set_trace_callback(lambda sql: next(left, None) is None and os._exit(9))
        migrations.migrate(ledger)
        sys.exit()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_a_migration_that_is_killed_at_any_statement_loses_nothing():
    before = ledger_rows()
    command = [sys.executable, "-c", KILLED_MIGRATION, paths.ledger_file()]
    statements = 0
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as forker:

        def killed_after(statements):
            print(statements, file=forker.stdin, flush=True)
            return int(forker.stdout.readline())

        while code := killed_after(statements):
            assert (code, query("PRAGMA user_version"), ledger_rows()) == (9, [(1,)], before)
            statements += 1
    assert (statements > 10, query("PRAGMA integrity_check")) == (True, [("ok",)])
    assert_reports_as_released()


def test_a_migration_that_fails_is_undone_and_tried_again(monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(migrations, "_trigger_statements", lambda: ["no statement"])
        assert "cannot write" in record(row()).problem
    assert query("PRAGMA user_version") == [(1,)]
    assert (record(row()).problem, len(recorded())) == (None, ROWS + 1)


def test_a_command_waits_for_a_ledger_that_is_locked(monkeypatch):
    monkeypatch.setattr(database, "_LOCK_WAIT_SECONDS", 0)
    other = sqlite3.connect(paths.ledger_file(), check_same_thread=False)
    other.execute("PRAGMA locking_mode = EXCLUSIVE")
    other.execute("BEGIN EXCLUSIVE")
    threading.Timer(1.5, other.close).start()
    assert shunt("stats", "--since", "all", "--json").json["calls"] == ROWS


def test_the_capture_replays_to_the_same_decisions(monkeypatch):
    monkeypatch.chdir(RELEASE)
    result = shunt("replay", "capture.jsonl", "--config", "config.toml", "--json")
    # One reason has been reworded since.
    text = (RELEASE / "replay.json").read_text()
    earlier = json.loads(text.replace("The id is no router, so it goes as it is", NOT_ROUTED))
    assert (result.err, earlier["summary"]["turns"]) == ("", ROWS)
    assert holds(result.json, {name: earlier[name] for name in ("sessions", "summary")})


@pytest.mark.cluster
def test_the_trained_file_opens_whole_and_routes(serve, home):
    table = load(RELEASE / "config.toml").require(secrets=True)
    opened = msgspec.to_builtins(table.entries["claude-by-topic"].router.trained)
    assert opened == json.loads((RELEASE / "router.json").read_text())
    shutil.copy(RELEASE / "router.json", home)
    daemon = serve((RELEASE / "config.toml").read_text())
    tasks = ("Rename x to y", "Design a distributed cache")
    ci = {"x-shunt-token": "c"}
    asked = (daemon.post(turn(model="claude-by-topic", task=t), "/v1/route", ci) for t in tasks)
    rename, design = (answer.json["reason"] for answer in asked)
    assert ("name" in rename.lower(), "name" in design.lower()) == (True, False)
    record(row(reason=rename))
    shunt("report", "--out", page := home / "report.html")
    assert "The nearest cluster is 1; " in page.read_text()
    assert rename.split('"')[1] not in page.read_text()
