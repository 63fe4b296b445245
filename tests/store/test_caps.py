from datetime import datetime

import pytest

from shunt.config.server import Budget, Caps
from shunt.store.caps import Cost, Spending
from shunt.store.stores import Store
from tests.support.ledger import record, row

pytestmark = pytest.mark.usefixtures("kathmandu")


def at(local):
    return datetime.fromisoformat(local).timestamp()


@pytest.fixture(params=["from the ledger", "while running"])
def spent(request):
    def spending(now, *rows):
        if request.param == "from the ledger":
            record(*rows)
            loaded = Spending()
            with Store().reading() as ledger:
                loaded.load(ledger, now)
            return loaded
        running = Spending()
        for each in rows:
            running.add(Cost.of(each))
        return running

    return spending


def test_a_day_starts_at_local_midnight(spent):
    now = at("2026-03-10 12:00")
    spending = spent(
        now,
        row(time=at("2026-03-09 23:59:59"), cost_usd=100),
        row(time=at("2026-03-10 00:00"), cost_usd=2),
        row(time=now, cost_usd=None),
    )
    assert spending.exceeded(Budget(daily_usd=2.01), None, now) is None
    action, message = spending.exceeded(Budget(daily_usd=2), None, now)
    assert action == "warn"
    assert "$2.00 spent today, and budget.daily_usd is 2" in message


def test_caps_follow_the_clock_forward_and_back(spent):
    now = at("2026-03-30 12:00")
    spending = spent(now, row(time=now, cost_usd=5))

    def reached(when):
        budgets = Budget(daily_usd=5), Budget(monthly_usd=5)
        return [bool(spending.exceeded(budget, None, at(when))) for budget in budgets]

    assert reached("2026-03-31 00:00") == [False, True]
    assert reached("2026-04-01 00:00") == [False, False]
    assert reached("2027-03-30 12:00") == [False, False]
    assert reached("2026-03-30 23:59") == [True, True]


def test_the_strictest_cap_wins_and_a_client_has_its_own_total(spent):
    now = at("2026-03-10 12:00")
    spending = spent(now, row(time=now, client="ci", cost_usd=3), row(time=now, client="ann"))
    own = Caps(monthly_usd=2, action="refuse")
    budget = Budget(daily_usd=4, action="downgrade", clients={"ci": own, "ann": own})
    action, message = spending.exceeded(budget, "ci", now)
    assert action == "refuse"
    assert "$3.00 spent this month, and budget.clients.ci.monthly_usd" in message
    assert spending.exceeded(budget, "ann", now).action == "downgrade"
