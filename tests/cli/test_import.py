"""`shunt import`, into both stores."""

import json
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from shunt.config import paths
from shunt.store import database, export, schema
from shunt.store.schema import LedgerRow, RefusalRow
from shunt.store.stores import Store
from tests.support.cli import PROGRAM, shunt
from tests.support.daemon import eventually
from tests.support.ledger import row
from tests.support.shared import ROOT
from tests.support.turns import HAIKU, turn

FIXTURES = ROOT / "tests" / "fixtures"
THEN = 1_790_000_000


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, home):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    (home / "config.toml").write_text(f'[store]\nurl = "{url}"\n' if url else "")
    with closing(Store(url)) as chosen:
        yield chosen


def stored(store, table="calls"):
    kind, order = (LedgerRow, "rowid") if table == "calls" else (RefusalRow, "time")
    with store.reading() as ledger:
        rows = ledger.execute(f"SELECT {', '.join(kind._fields)} FROM {table} ORDER BY {order}")
        return list(map(kind._make, rows))


def configure(text):
    with paths.default_config().open("a") as file:
        file.write(text)


@pytest.fixture
def saved(tmp_path):
    """Writes rows as an export or as a ledger."""

    def save(kind, *rows, refusals=()):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{kind}"
        if kind == "db":
            with closing(database.open_to_write(path)) as ledger, ledger:
                ledger.executemany(schema.INSERT, rows)
                ledger.executemany(schema.INSERT_REFUSAL, refusals)
        else:
            form = getattr(export, kind.upper())
            path.write_text(form.header + "".join(map(form.text_of, export.in_batches(rows))))
        return path

    return save


def imported(*arguments):
    """How many calls it added."""
    result = shunt("import", *arguments)
    assert result.code == 0, result.err
    return int(result.out.split()[1].replace(",", ""))


def test_each_format_gives_the_rows_that_it_was_made_from(store, saved):
    for number, kind in enumerate(("jsonl", "csv", "db")):
        rows = [
            row(time=THEN + number + 0.5, model='=a;+b,"é"\'); --', signals='{"a":[1]}', task=3),
            row(time=THEN + number + 0.5, cost_usd=None, status=None, signals=None, control=False),
            row(time=THEN + number, client="null", flip=True, signals=None, project="-x"),
        ]
        assert imported(saved(kind, *rows)) == 3
        assert stored(store)[-3:] == rows


def test_the_same_calls_are_added_once_whatever_file_they_come_in(store, saved):
    twin = row(time=THEN + 0.123456, model="a\tb", agent="", client="'=ann")
    # An export rounds these into the next second, or cuts them back by almost a millisecond.
    rows = [twin, twin, row(time=THEN + 0.9999997), row(time=THEN + 0.0009994)]
    assert imported(saved("csv", *rows[1:])) == 3
    assert imported(saved("jsonl", *reversed(rows))) == 1
    later = [each._replace(project="shunt", branch="main") for each in rows]
    assert [imported(saved(kind, *later)) for kind in ("db", "csv", "jsonl")] == [0, 0, 0]
    others = [
        twin._replace(time=twin.time + 0.001),
        twin._replace(client="bob"),
        twin._replace(output_tokens=1),
    ]
    assert imported(saved("db", *others)) == 3
    assert len(stored(store)) == 7


@pytest.mark.real
def test_a_stores_own_export_adds_nothing(store, saved, tmp_path):
    assert imported(saved("db", *(row(time=THEN + n * 0.00037) for n in range(50)))) == 50
    for kind in ("jsonl", "csv"):
        (path := tmp_path / "export").write_text(shunt("export", "--format", kind).out)
        assert shunt("import", path).out.endswith("it had 50 already\n")


@pytest.mark.parametrize("release", ["aa80450", pytest.param("1a33a43", marks=pytest.mark.real)])
def test_a_released_export_and_ledger_hold_the_same_calls(store, tmp_path, release):
    folder = shutil.copytree(FIXTURES / release, tmp_path / release)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    lines = [json.loads(line) for line in before["export.jsonl"].splitlines()]
    assert (imported(folder / "export.jsonl"), imported(folder / "ledger.db")) == (len(lines), 0)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before
    again = map(json.loads, shunt("export").out.splitlines())
    assert [{key: new[key] for key in lines[0]} for new in again] == lines


def test_a_laptops_rows_and_refusals_are_filed_under_a_name_once(store, saved):
    refusal = RefusalRow(THEN, "abc", "trial", "claude-auto", False, 2)
    path = saved("db", row(), row(client="ci", cost_usd=2), refusals=[refusal, refusal])
    assert "2 calls and 2 refusals" in shunt("import", path, "--client", "ann").out
    assert (imported(path), imported(path, "--client", "bob")) == (0, 0)
    assert [each.client for each in stored(store)] == ["ann", "ci"]
    assert stored(store, "refusals") == [refusal._replace(client="ann")] * 2


@pytest.mark.real
def test_imported_cost_counts_against_a_cap(store, saved, serve, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:a,bob:b")
    caps = '[budget.clients.NAME]\nmonthly_usd = 5\naction = "refuse"\n'
    configure('[server.auth]\n[budget]\ncount = "paid"\n')
    configure(caps.replace("NAME", "ann") + caps.replace("NAME", "bob"))
    daemon = serve()
    covered = row(client="bob", cost_usd=6, billing="subscription")
    result = shunt("import", saved("jsonl", row(cost_usd=6), covered), "--client", "ann")
    assert ("`shunt restart`" in result.err) == (not store.url)
    if not store.url:
        daemon.stop()
        daemon = serve()

    def status(token):
        return daemon.post(turn(model=HAIKU), headers={"x-shunt-token": token}).status

    eventually(lambda: status("a") == 429)
    assert status("b") == 200


def test_the_ledgers_settings_apply(home, saved):
    configure("[ledger]\nrecord_projects = false\nretention_days = 1\n")
    path = saved("jsonl", row(project="secret", branch="b"), row(time=time.time() - 2 * 86400))
    assert "will delete 1 call older" in shunt("import", path).err
    assert {(each.project, each.branch) for each in stored(Store())} == {(None, None)}


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_file_from_windows_or_joined_from_two_reads_the_same(saved, kind):
    rows = [row(time=THEN + number, signals=None) for number in range(2)]
    parts = [b"\xef\xbb\xbf" + saved(kind, each).read_bytes() + b" \n" for each in rows]
    (path := saved(kind)).write_bytes(b"\n".join([b"", *parts]).replace(b"\n", b"\r\n"))
    assert (imported(path), stored(Store())) == (2, rows)


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("jsonl", b"null}\n", b"nu", "line 2: it is cut short"),
        ("jsonl", b"4242", b"-1", "line 2: `input_tokens` is not valid"),
        ("jsonl", b"4242", b"1" * 30, "line 2: "),
        ("jsonl", b"4242", b"[" * 9000, "line 2: it is cut short"),
        ("jsonl", b'"input_tokens": 4242, ', b"", "line 2: it lacks `input_tokens`"),
        ("jsonl", b"4242", b'1, "\\u001b[2J": 1', "line 2: `?[2J` is no column"),
        ("jsonl", b'"turn"', b'"spin"', "line 1: `span_type` is not valid"),
        ("jsonl", b"+00:00", b"", "line 1: `time` must be"),
        ("jsonl", b"2026-", b"0001-", "line 1: `time` is not valid"),
        ("jsonl", b"4242", b"\xff", "line 2: it is not UTF-8"),
        ("jsonl", b"4242", b" " * 2**20, "line 2: it is over 1 MiB"),
        ("csv", b",high\n", b",hi", "line 3: it has no line feed"),
        ("csv", b",high\n", b"\n", "line 3: it has"),
        ("csv", b",high\n", b',"hi\n', "line 3: it is cut short"),
        ("csv", b"7.25", b"nan", "line 3: `cost_usd` is not valid"),
        ("csv", b'"{""severity"": 0.0}"', b"[1]", "line 2: `signals` is not valid"),
        ("csv", b",", b";", "line 1: it is neither"),
        ("db", b"CREATE TABLE calls", b"CREATE TABLE balls", "as a ledger"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_explained_and_adds_nothing(saved, kind, old, new, message):
    last = row(time=THEN, input_tokens=4242, cost_usd=7.25, effort="high" * (kind == "csv") or None)
    path = saved(kind, row(time=THEN, effort="low"), last)
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    result = shunt("import", path)
    assert (result.code, message in result.err, stored(Store())) == (1, True, []), result.err


def test_a_newer_ledger_is_refused(saved):
    with closing(sqlite3.connect(path := saved("db", row()))) as ledger:
        ledger.execute("PRAGMA user_version = 999")
    assert "upgrade shunt" in shunt("import", path).err


def test_a_ledger_in_use_is_read_with_its_latest_rows(saved):
    with closing(database.open_to_write(path := saved("db", row()))) as ledger:
        with ledger:
            ledger.execute(schema.INSERT, row(model="latest"))
        assert imported(path) == 2


def test_under_shunt_url_nothing_goes_into_the_members_own_ledger(saved, dead_url, monkeypatch):
    monkeypatch.setenv("SHUNT_URL", dead_url)
    result = shunt("import", saved("jsonl", row()))
    assert (result.code, "$SHUNT_URL" in result.err, stored(Store())) == (1, True, [])


@pytest.mark.real
def test_a_failure_while_writing_leaves_nothing(store, saved):
    imported(saved("jsonl"))
    # The refusals are written after the calls.
    change = "ALTER TABLE refusals ADD COLUMN extra integer CHECK (extra IS NOT NULL)"
    if store.url:
        with store.postgres.transaction(None) as connection:
            connection.execute(change)
    else:
        with closing(sqlite3.connect(paths.ledger_file())) as ledger:
            ledger.execute(change)
    path = saved("db", row(), refusals=[RefusalRow(THEN, None, "trial", "arm", True, None)])
    assert (shunt("import", path).code, stored(store)) == (1, [])


@pytest.mark.real
def test_imports_at_once_beside_a_busy_daemon_add_each_row_once(store, saved, serve):
    path = saved("jsonl", *(row(time=time.time() - number) for number in range(20_000)))
    daemon, turns = serve(), 0
    imports = [subprocess.Popen([PROGRAM, "import", path]) for _ in range(3)]
    while any(each.poll() is None for each in imports):
        assert daemon.post(turn(model=HAIKU)).status == 200
        turns += 1
        time.sleep(0.01)
    assert [each.returncode for each in imports] == [0, 0, 0]
    daemon.stop()
    assert len(stored(store)) == 20_000 + turns
    with store.reading() as ledger:
        [[counted]] = ledger.execute("SELECT sum(calls) FROM totals WHERE dimension = 'client'")
    assert counted == 20_000 + turns
