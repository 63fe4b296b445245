"""What release 0.2.0 stored opens whole: ledger 7, sessions 1, spool 1 and PostgreSQL store 1."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from shunt.config import paths
from shunt.routing.session import decode_state, encode_state
from shunt.store import calls
from shunt.store.spool import Spool
from shunt.store.stores import Store
from tests.support.cli import shunt
from tests.support.ledger import record_in, row
from tests.support.postgres import query
from tests.support.turns import turn

RELEASE = Path(__file__).parents[1] / "fixtures" / "df2ecc7"


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_ledger_gains_the_effort_column(serve, home):
    shutil.copy(RELEASE / "ledger.db", home)
    old_rows = parse_lines((RELEASE / "export.jsonl").read_text())
    expected = [old_row | {"effort": None} for old_row in old_rows]
    assert parse_lines(shunt("export").out) == expected
    daemon = serve()
    daemon.post(turn(), session="new")
    assert daemon.rows(3)[-1]["effort"] == "high"
    assert parse_lines(shunt("export").out)[:2] == expected


def test_session_states_decode_unchanged(home):
    with closing(sqlite3.connect(shutil.copy(RELEASE / "sessions.db", home))) as database:
        [(saved,)] = database.execute("SELECT state FROM sessions")
    assert msgspec.json.decode(encode_state(decode_state(saved))) == json.loads(saved)


def test_spooled_rows_gain_the_effort_field():
    shutil.copytree(RELEASE / "spool", paths.spool_folder())
    [batch] = Spool(paths.spool_folder()).oldest(10).values()
    assert [(each.off_plan, each.effort) for each in batch.rows] == [("last column", None)]


def test_postgres_store_gains_the_effort_column(postgres_url):
    with closing(Store(postgres_url)) as store:
        record_in(store, [stored_row := row()])
    query(postgres_url, "ALTER TABLE calls DROP COLUMN effort")
    query(postgres_url, "UPDATE shunt_format SET version = 1")
    with closing(Store(postgres_url)) as store:
        record_in(store, [new_row := row(effort="high")])
        with store.reading() as ledger:
            assert list(calls.since(ledger, 0, None)) == [stored_row, new_row]
