import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from shunt.config import paths
from shunt.store import background, database, totals
from shunt.store import writer as writer_module
from shunt.store.stores import Store
from shunt.store.writer import LedgerWriter
from tests.support.ledger import record, recorded, row

DAY = 86400


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(background, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(database, "_LOCK_WAIT_SECONDS", 0.01)


@pytest.fixture
def writer(quick_retries):
    with closing(LedgerWriter(paths.ledger_file(), None)) as opened:
        opened.write(row(model="first"))
        eventually(recorded)
        yield opened


def models():
    return [each.model for each in recorded()]


def test_a_row_comes_back_as_it_was_written():
    written = row(flip=True, client="ci", cost_usd=None)
    assert record(written).problem is None
    assert recorded() == [written]


def test_every_file_is_private(writer, home):
    modes = {file.name: file.stat().st_mode & 0o777 for file in home.iterdir()}
    assert modes == dict.fromkeys(("ledger.db", "ledger.db-wal", "ledger.db-shm"), 0o600)


def test_odd_values_cost_neither_the_row_nor_its_neighbours():
    odd = row(model="\ud83d\0'; --" + "x" * 10**6, input_tokens=10**30, cost_usd=float("inf"))
    assert record(odd, row()).problem is None
    stored, _ = recorded()
    assert stored.model.startswith("?\ufffd'; --x")
    assert len(stored.model) == 1000
    assert stored.cost_usd is None


def test_rows_wait_out_a_lock(writer):
    with closing(sqlite3.connect(paths.ledger_file())) as other:
        other.execute("BEGIN IMMEDIATE")
        writer.write(row(model="second"))
        eventually(lambda: "locked" in (writer.problem or ""))
    eventually(lambda: writer.problem is None)
    assert models() == ["first", "second"]


def test_rows_wait_until_the_folder_can_be_used(home, quick_retries):
    blocker = home / "state"
    blocker.touch()
    writer = LedgerWriter(blocker / "ledger.db", None)
    writer.write(row())
    eventually(lambda: "cannot write" in (writer.problem or ""))
    blocker.unlink()
    writer.close()
    with closing(database.open_to_read(blocker / "ledger.db")) as ledger:
        assert ledger.execute("SELECT count(*) FROM calls").fetchone() == (1,)


def test_a_full_disk_is_reported_and_outlasted(monkeypatch, quick_retries):
    record(row())
    opener = database.open_to_write

    def full(path):
        ledger = opener(path)
        ledger.execute("PRAGMA max_page_count = 1")
        return ledger

    monkeypatch.setattr(database, "open_to_write", full)
    with closing(LedgerWriter(paths.ledger_file(), None)) as writer:
        for _ in range(200):
            writer.write(row())
        eventually(lambda: "disk is full" in (writer.problem or ""))
        monkeypatch.setattr(database, "open_to_write", opener)
        eventually(lambda: writer.problem is None)
    assert len(recorded()) == 201


def test_the_queue_is_bounded_and_counts_what_it_drops(monkeypatch, home):
    monkeypatch.setattr(writer_module, "MAX_WAITING_ROWS", 3)
    paths.ledger_file().mkdir()
    assert "7 calls went unrecorded" in record(*[row()] * 10).problem


@pytest.mark.parametrize("intact_bytes", [0, 4096])
def test_a_damaged_file_is_set_aside(home, intact_bytes):
    record(row())
    good = paths.ledger_file().read_bytes()
    damaged = good[:intact_bytes].ljust(len(good), b"x")
    paths.ledger_file().write_bytes(damaged)
    problem = record(row(model="after")).problem
    (aside,) = home.glob("ledger.db.damaged-*[0-9]")
    assert str(aside) in problem
    assert aside.read_bytes() == damaged
    assert models() == ["after"]


def test_a_newer_format_is_left_alone():
    with closing(sqlite3.connect(paths.ledger_file())) as newer:
        newer.execute("PRAGMA user_version = 99")
    before = paths.ledger_file().read_bytes()
    assert "upgrade shunt" in record(row()).problem
    assert paths.ledger_file().read_bytes() == before


def test_deleting_the_file_starts_a_new_ledger(writer):
    paths.ledger_file().unlink()
    writer.write(row(model="second"))
    writer.close()
    assert models() == ["second"]


def test_a_new_retention_removes_old_rows_and_their_totals(writer, monkeypatch):
    monkeypatch.setattr(writer_module, "PRUNE_ROWS", 2)
    for age in (40, 35, 31, 30.01, 29.99):
        writer.write(row(time=time.time() - age * DAY))
    eventually(lambda: len(recorded()) == 6)
    writer.retention_days = 30
    writer.write(row())
    eventually(lambda: len(recorded()) == 3)
    with Store().reading() as ledger:
        (kept,) = totals.grouped(ledger, "model", 0).values()
    assert (kept.calls, kept.cost_usd) == (3, 3)


BUSY = """
import itertools, time
from tests.support.ledger import *
writer = LedgerWriter(paths.ledger_file(), None)
for number in itertools.count():
    writer.write(row(input_tokens=number))
    time.sleep(0.0005)
"""


def test_kill_9_under_load_loses_no_row_that_was_visible():
    with subprocess.Popen([sys.executable, "-c", BUSY], cwd=Path(__file__).parents[2]) as child:
        try:
            eventually(lambda: len(recorded()) > 500)
            seen = len(recorded())
        finally:
            child.kill()
    numbers = [each.input_tokens for each in recorded()]
    assert len(numbers) >= seen
    assert numbers == list(range(len(numbers)))
    assert record(row()).problem is None
    with Store().reading() as ledger:
        assert ledger.connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert totals.of_session(ledger, row().session).calls == len(numbers) + 1
