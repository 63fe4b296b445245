import threading

from shunt.reports import recent_comparisons
from shunt.reports.experiments import compare
from shunt.reports.recent_comparisons import RecentComparisons
from shunt.store.stores import Store
from tests.support.daemon import eventually
from tests.support.ledger import record, row


def test_a_slow_comparison_is_pending_and_then_served_while_the_next_is_made(monkeypatch):
    def slow(ledger, name):
        allowed.acquire(timeout=60)
        return compare(ledger, name)

    def get(version):
        found, pending = recent.get(["trial"], version)
        return [len(each.tested.sessions) for each in found], pending

    def add_session(name):
        record(row(session=name, experiment="trial", arm="a", control=False, task=1))

    allowed, recent = threading.Semaphore(0), RecentComparisons(Store())
    monkeypatch.setattr(recent_comparisons, "compare", slow)
    monkeypatch.setattr(recent_comparisons, "_COOLDOWN_FACTOR", 0)
    add_session("a")
    assert (get(1), recent.finished) == (([], ["trial"]), 0)
    allowed.release()
    eventually(lambda: recent.finished)
    assert (get(1), recent.finished) == (([1], []), 1)
    add_session("b")
    assert get(2) == ([1], ["trial"])
    allowed.release()
    assert eventually(lambda: get(2) == ([2], []))
