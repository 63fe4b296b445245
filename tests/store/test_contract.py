"""What the ledger does on either store. `test_totals` and `test_session_list` run on both too."""

import random
import time
from contextlib import closing
from typing import get_args

import pytest

from shunt.config import paths
from shunt.failure import Failure
from shunt.labels import Deviation
from shunt.reports.experiments import compare
from shunt.store import calls, session_list, totals
from shunt.store.schema import RefusalRow, SessionProject
from shunt.store.session_list import Order, SessionQuery, Subset
from shunt.store.stores import Store
from shunt.store.totals import Grouping
from shunt.wire.ids import hashed
from tests.support.cli import shunt
from tests.support.ledger import OPUS, SONNET, record_in, row

DAY = 86400
NOW = float(int(time.time()))


def everything(store, client=None):
    with store.reading(client) as ledger:
        return list(calls.since(ledger, 0, None))


def varied_rows(number=600):
    """Amounts are whole eighths, whose sums do not depend on their order."""
    draw = random.Random(1)
    for _ in range(number):
        session = draw.randrange(30)
        yield row(
            time=NOW - draw.randrange(9 * DAY // 600) * 600,
            session=hashed(f"s{session}") if session else None,
            agent=draw.choice([None, None, "helper"]),
            client=[None, "ann", "O'Neil"][session % 3],
            span_type=draw.choice(["turn", "turn", "router.judge"]),
            kind=draw.choice(["main", "subagent"]),
            target=draw.choice([OPUS, SONNET, None, "claude-auto"]),
            tier_name=draw.choice([None, "opus", "Sonnet"]),
            source=draw.choice([None, "sticky", "side_request", "forced"]),
            flip=draw.random() < 0.2,
            status=draw.choice([200, 200, 200, 529, None]),
            outcome=draw.choice(["ok", "ok", "failed", "broken", None]),
            cost_usd=draw.choice([None, *(n / 8 for n in range(30))]),
            baseline_usd=draw.choice([None, 0, 2.5]),
            cheap_tier_usd=draw.choice([None, 0.25]),
            estimated=draw.random() < 0.1,
            total_ms=draw.randrange(9) * 125.0,
            experiment="trial" if session % 5 else None,
            arm=OPUS if session % 2 else "claude-auto",
            control=bool(session % 2),
            deviation=draw.choice([*[None] * 30, *(each.value for each in Deviation)]),
            task=draw.choice([None, 1, 2, 3]),
            housekeeping=draw.choice([None, False, False, True]),
            corrects_previous=draw.choice([None, False, True]),
            interrupts_previous=draw.choice([None, False, True]),
            check_failing=draw.choice([None, False, True]),
            project=draw.choice([None, "shop", "Über", "100%"]),
            branch=draw.choice([None, "main"]),
            billing=draw.choice([None, "key", "subscription"]),
            off_plan=draw.choice([None, None, "limit reached"]),
        )


REFUSALS = [
    RefusalRow(NOW, hashed("s1"), "trial", OPUS, True, 2, "ann"),
    RefusalRow(NOW, hashed("new"), "trial", "claude-auto", False, None, "O'Neil"),
]


def answers(ledger):
    """What every query gives."""
    since, found = NOW - 5.3 * DAY, {}
    for by in get_args(Grouping):
        found[by] = [list(totals.grouped(ledger, by, since, p).items()) for p in (None, "100%")]
    for order in get_args(Order):
        for subset, text in zip(get_args(Subset), ("übe", "", ""), strict=True):
            query = SessionQuery(order, subset == "live", subset, text, 1)
            listed, matches = session_list.search(ledger, since, NOW, query, 9)
            found[order, subset] = list(listed.items()), matches
    for session in (None, *(hashed(f"s{number}") for number in range(1, 7))):
        turn = calls.latest_turn(ledger, session, main_only=True)
        found[session] = (
            calls.first_of_session(ledger, session),
            calls.of_session(ledger, session, 5, 2),
            calls.latest_of_last_task(ledger, session, "ann"),
            sorted(session_list.names_of(ledger, session, since)),
            turn and calls.turns_since_pin(ledger, turn, 5 * DAY),
            turn and calls.first_with_same_payer(ledger, turn),
            turn and calls.latest_off_plan(ledger, turn),
        )
    return found | {
        "rows": list(calls.since(ledger, since, "turn")),
        "version": calls.version(ledger),
        "experiments": calls.experiments_since(ledger, since),
        "compared": compare(ledger, "trial", since),
        "latest": calls.latest_session_in(ledger, ["shop", "Über"]),
        "upstreams": calls.by_upstream(ledger, since),
        "tiers": totals.by_day_and_tier(ledger, since),
        "projects": totals.keys_of(ledger, "project"),
    }


@pytest.fixture
def both(postgres_url):
    with closing(Store(postgres_url)) as shared:
        for each in (Store(), shared):
            record_in(each, list(varied_rows()), REFUSALS)
        yield Store(), shared


def test_every_query_gives_the_same_on_both_stores(both):
    local, shared = both
    for client in (None, "O'Neil"):
        with local.reading(client) as one, shared.reading(client) as other:
            assert answers(one) == answers(other)


def test_commands_print_the_same_from_both_stores(both, monkeypatch):
    commands = [
        *(("stats", "--by", by, "--json") for by in get_args(Grouping)),
        *(("stats",), ("export",), ("export", "--format", "csv"), ("compare", "--json")),
    ]
    monkeypatch.setattr(time, "time", lambda: NOW)
    from_local = [shunt(*command) for command in commands]
    assert {result.code for result in from_local} == {0}
    paths.ledger_file().unlink()
    paths.default_config().write_text('[store]\nurl = "${THE_URL}"\n')
    monkeypatch.setenv("THE_URL", both[1].url)
    assert [shunt(*command) for command in commands] == from_local


def test_a_clients_reading_is_as_if_no_one_else_had_a_row(store):
    rows = list(varied_rows())
    record_in(store, [each for each in rows if each.client == "ann"], REFUSALS[:1])
    with store.reading() as ledger:
        alone = answers(ledger)
    # Someone has even used her session's id.
    others = [each._replace(session=hashed("s1")) for each in rows[:99]] + rows
    record_in(store, [each for each in others if each.client != "ann"], REFUSALS[1:])
    with store.reading("ann") as ledger:
        assert answers(ledger) == alone
        assert calls.find_session(ledger, hashed("s4")[:5]) == hashed("s4")
        with pytest.raises(Failure, match="no session"):
            calls.find_session(ledger, "s2")
    assert everything(store, "' OR ''='") == everything(store, "") == []


def test_rows_come_back_as_written_and_odd_values_cost_no_row(store):
    usual = list(varied_rows(20))
    odd = row(model="\ud83d\0\t\\N'\n" + "x" * 10**5, input_tokens=10**30, cost_usd=float("inf"))
    record_in(store, [*usual, odd._replace(time=NOW + 1, cost_usd=None, baseline_usd=float("nan"))])
    *stored, last = everything(store)
    assert stored == sorted(usual, key=lambda each: each.time)
    assert (last.model[:9], last.input_tokens, last.baseline_usd) == (
        "?\ufffd\t\\N'\nxx",
        2**32,
        None,
    )


def test_a_project_that_is_named_later_moves_only_its_clients_calls(store):
    rows = [row(time=NOW - age, client=client) for age, client in ((9, "a"), (2, "a"), (2, "b"))]
    record_in(store, rows, projects=[SessionProject("shop", "main", hashed("s1"), NOW - 5, "a")])
    assert [each.project for each in everything(store)] == [None, "shop", None]
    with store.reading() as ledger:
        by_project = totals.grouped(ledger, "project", 0)
    assert {name: sums.calls for name, sums in by_project.items()} == {None: 2, "shop": 1}


def test_expired_rows_leave_the_totals(store):
    rows = [row(time=NOW - age * DAY, target=f"m{age}") for age in (40, 30.01, 29.99)]
    record_in(store, rows)
    record_in(store, retention_days=30)
    with store.reading() as ledger:
        assert (list(totals.grouped(ledger, "model", 0)), calls.version(ledger)) == (["m29.99"], 1)
