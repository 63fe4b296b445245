import time

from shunt.store.session_list import SessionQuery, search
from tests.support.ledger import record_in, row


def test_a_name_finds_each_session_that_spent_under_it_in_the_period(store):
    def found(text):
        return set(search(ledger, now - 100, now, SessionQuery(text=text), 9)[0])

    now = time.time()
    rows = (
        row(session="aa11", time=now - 200, branch="older"),
        row(session="aa11", time=now - 9, project="Über", branch="feature", client="ann"),
        row(session="aa11", time=now - 8, project="Über", branch="main", client="ci"),
        row(session=None, time=now - 7, project="shop", client="ann"),
        row(session=None, time=now - 6),
    )
    record_in(store, rows)
    with store.reading() as ledger:
        assert [found(text) for text in ("feature", "üBER", "AA1")] == [{"aa11"}] * 3
        assert (found("shop"), found("ann")) == ({None}, {"aa11", None})
        assert found("older") == found("%") == found("\0") == set()
