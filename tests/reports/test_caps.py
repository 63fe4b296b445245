from datetime import datetime

import pytest

from shunt.config.server import Budget
from shunt.reports.caps import caps_in_use
from shunt.store.stores import Store
from tests.support.ledger import record, row


def at(day, hour=0, month=1):
    return datetime(2027, month, day, hour).timestamp()


def in_use(**budget):
    record(
        row(time=at(1) - 1, cost_usd=1000),
        row(time=at(2), cost_usd=70, client="ci"),
        row(time=at(11, 1), cost_usd=20, client="ci", billing="subscription"),
        row(time=at(11, 2), cost_usd=10),
    )
    with Store().reading() as ledger:
        return list(caps_in_use(ledger, Budget(**budget), at(11, 6)))


def test_a_cap_runs_out_at_the_average_pace_of_its_period():
    daily, monthly = in_use(daily_usd=60, monthly_usd=1000)
    assert (daily.spent_usd, daily.window.resets) == (30, at(12))
    assert daily.window.runs_out == pytest.approx(at(11, 12), abs=1)
    assert (monthly.spent_usd, monthly.window.resets) == (100, at(1, month=2))
    assert monthly.window.runs_out is None


def test_a_clients_cap_counts_its_own_paid_calls():
    clients = {"ci": {"monthly_usd": 70}, "idle": {"daily_usd": 5}, "barred": {"daily_usd": 0}}
    caps = in_use(count="paid", clients=clients)
    assert {cap.client: (cap.spent_usd, cap.window.spent) for cap in caps} == {
        "ci": (70, True),
        "idle": (0, False),
        "barred": (0, True),
    }
