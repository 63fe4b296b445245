"""A ledger of format 3 and a session's state, as the commit that names their folder wrote them."""

import json
import shutil
from pathlib import Path

import pytest

from shunt.routing.session import decode_state
from tests.support.cli import shunt
from tests.support.ledger import record, row

EARLIER = Path(__file__).parents[1] / "fixtures" / "1a33a43"


@pytest.fixture(autouse=True)
def ledger(home):
    shutil.copy(EARLIER / "ledger.db", home)


def stats():
    return shunt("stats", "--since", "all", "--json").json


@pytest.mark.parametrize("migrated", [False, True])
def test_it_opens_whole_and_nothing_is_guessed_for_its_rows(migrated):
    if migrated:
        assert record().problem is None
    before = (EARLIER / "export.jsonl").read_text().splitlines()
    for old, new in zip(before, shunt("export").out.splitlines(), strict=True):
        kept = {name: value for name, value in json.loads(new).items() if value is not None}
        assert json.loads(old) | kept == json.loads(old)
        assert json.loads(old).items() <= json.loads(new).items()
    figures, now = json.loads((EARLIER / "stats.json").read_text()), stats()
    # The ledger does not store which prices are assumed: that follows the installed price data.
    stored = figures.keys() - {"groups", "assumed_prices"}
    assert {name: now[name] for name in stored} == {name: figures[name] for name in stored}
    assert (now["cheap_tier_usd"], now["calls_without_cheap_tier"]) == (None, len(before))
    assert "no experiment" in shunt("compare").err


def test_the_cheap_tier_is_known_once_its_rows_have_expired(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 4e9)
    record(row(cheap_tier_usd=0.5), retention_days=1)
    assert (stats()["calls"], stats()["cheap_tier_usd"]) == (1, 0.5)


def test_the_state_loads_with_no_task_and_no_figure_for_the_cheap_tier():
    state = decode_state((EARLIER / "session.json").read_bytes())
    assert (state.summary.turns, state.summary.cheap_tier_usd, state.task) == (2, None, None)
