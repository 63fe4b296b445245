import random
import sqlite3
import time
from collections import Counter
from contextlib import closing
from itertools import product
from typing import get_args

import pytest

from shunt.config import paths
from shunt.store import schema, totals
from shunt.store.stores import Store
from shunt.store.totals import Grouping, LedgerTotals
from tests.support.ledger import record, record_in, row

START = 1_780_000_000


def test_totals_has_the_schemas_measures_in_order():
    assert LedgerTotals._fields == schema.MEASURES


def test_running_totals_equal_the_sum_of_the_rows_from_any_moment(store, kathmandu):
    draw = random.Random(0)
    rows = [
        row(
            time=START + draw.randrange(1000) * 300,
            session=draw.choice([None, "aa", "bb"]),
            client=draw.choice([None, "ci"]),
            target=draw.choice([None, "big", "small"]),
            source=draw.choice([None, "sticky"]),
            span_type=draw.choice(["turn", "router.judge"]),
            cost_usd=draw.randrange(1, 100),
        )
        for _ in range(400)
    ]
    record_in(store, rows)

    def keys(each):
        day = time.strftime("%Y-%m-%d", time.localtime(each.time))
        return each._asdict() | {"model": each.target, "day": day}

    moments = (0, START + 10**6, *(each.time + d for each in rows[:6] for d in (0, 0.5)))
    for client, since in product((None, "ci"), moments):
        shown = [keys(r) for r in rows if r.time >= since and client in (None, r.client)]
        with store.reading(client) as ledger:
            for by in get_args(Grouping):
                expected = Counter()
                for each in shown:
                    expected[each[by]] += each["cost_usd"]
                groups = totals.grouped(ledger, by, since)
                assert {name: group.cost_usd for name, group in groups.items()} == expected
            groups = totals.grouped(ledger, "session", since)
            assert {name: totals.of_session(ledger, name, since) for name in groups} == groups


@pytest.mark.parametrize("file", ["current", "format 5", "migrated"])
def test_each_tier_is_totalled_by_local_day(file, kathmandu):
    tiers = [None, "sonnet", "opus"]
    rows = [row(time=START + n * 700, tier=None, tier_name=tiers[n % 3]) for n in range(400)]
    record(*rows)
    if file != "current":
        with closing(sqlite3.connect(paths.ledger_file())) as ledger, ledger:
            # Format 5 had a slot for each UTC day.
            by_day = "slot = slot / 86400 * 86400"
            ledger.execute(f"UPDATE OR REPLACE totals SET {by_day} WHERE dimension = 'tier'")
            ledger.executescript(
                "DROP INDEX calls_by_client; DROP INDEX calls_by_client_session; "
                "ALTER TABLE calls DROP COLUMN effort; "
                "ALTER TABLE refusals DROP COLUMN client; PRAGMA user_version = 5"
            )
    if file == "migrated":
        assert record().problem is None
    expected = Counter((time.strftime("%F", time.localtime(r.time)), r.tier_name) for r in rows[7:])
    with Store().reading() as ledger:
        parts = totals.by_day_and_tier(ledger, rows[7].time)
    assert {key: part.calls for key, part in parts.items()} == expected
