"""Two daemons on one PostgreSQL: one in a thread, which commands reach, and one in a process."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle

import pytest
import trio

from shunt.config import paths
from shunt.config_loader import load
from shunt.control import client
from shunt.store.caps import Reservation, Spending
from shunt.store.spool import Spool
from shunt.store.stores import Store
from shunt.wire.ids import hashed
from tests.support.cli import shunt
from tests.support.daemon import Response, eventually
from tests.support.judges import CAPABILITY, chance, with_judge
from tests.support.postgres import PASSWORD, query
from tests.support.process import Process
from tests.support.turns import HAIKU, OPUS, PRICED, SONNET, STAGE, turn
from tests.support.upstream import Reply, Usage, frames, in_order

STORE = '[store]\nurl = "${SHUNT_DATABASE_URL}"\n'
TROUBLE, CALM = turn("Bash!", "Bash!"), turn("Read")
# On Opus as PRICED has it, this turn reserves a little over $0.50, and that reply costs $0.50.
DEAR = turn(model=OPUS, max_tokens=10_000)
WRITES_IT_ALL = Reply("a", usage=Usage(0, 10_000, 0, 0))


@pytest.fixture(autouse=True)
def url(postgres_url, monkeypatch):
    monkeypatch.setenv("SHUNT_DATABASE_URL", postgres_url)
    return postgres_url


@pytest.fixture
def pair(serve, tmp_path):
    started = []

    def start(config):
        started.append(Process(STORE + config, tmp_path / "other"))
        return serve(STORE + config), started[0]

    yield start
    for other in started:
        with other:
            assert "internal error" not in other.log, other.log


def calls_in(url, number):
    """Waits for at least so many."""
    return eventually(
        lambda: (found := query(url, "SELECT count(*) FROM calls")[0][0]) >= number and found
    )


def shown(session):
    return next(s for s in client.call("status")["sessions"] if s["session"] == hashed(session))


def test_round_robin_routes_and_prices_as_one_daemon_does(pair, anthropic, judge, url):
    anthropic.script = in_order(Reply("a", usage=Usage(10, 50, 9000, 1000)))
    judge.script = in_order(chance(1))
    judged = CAPABILITY.replace("claude-auto", "judged") + "max_judge_calls = 1\n"
    one, other = pair(with_judge(judged, judge) + STAGE + 'deescalate = "cache_aware"\n' + PRICED)
    steps = ["Read", "Bash!", "Bash!", *["Read", "Edit"] * 4]
    bodies = [turn(*steps[:size], stream=True) for size in range(len(steps) + 1)]
    bodies += [turn(model="judged"), turn("Now do more", model="judged")]
    for session, daemons in (("alone", [one]), ("moving", [one, other])):
        for body, daemon in zip(bodies, cycle(daemons)):
            assert daemon.post(body, session=session).status == 200
    calls_in(url, 2 * len(bodies) + 2)
    facts = "SELECT target, source, flip, baseline_usd, task FROM calls WHERE session = %s"
    alone, moving = (
        query(url, f"{facts} ORDER BY time, rowid", [hashed(s)]) for s in ("alone", "moving")
    )
    assert moving == alone
    assert {(OPUS, "sticky"), (SONNET, "no_signal")} <= {each[:2] for each in alone}
    assert len(judge.requests) == 2
    eventually(lambda: shown("moving")["tiers"] == shown("alone")["tiers"])

    # Turns of one session that overlap on two daemons lose none of each other's changes.
    with ThreadPoolExecutor(6) as pool:
        served = pool.map(lambda d: d.post(CALM, session="busy").status, [one, other] * 20)
    assert set(served) == {200}
    one.post(CALM, session="busy")
    assert shown("busy")["turns"] == 41
    assert shown("busy")["cost_usd"] == pytest.approx(41 * (40 + 1000 + 3600 + 5000) / 1e6)

    # A turn that began on one daemon ends there, after the session has moved.
    gate = threading.Event()
    anthropic.script = in_order(lambda handler: slowly(handler, gate), Reply("ok"))
    with closing(other.open(turn("Read", stream=True), session="long")) as connection:
        response = connection.getresponse()
        assert one.post(TROUBLE, session="long").route[0] == OPUS
        gate.set()
        assert Response.read(response).status == 200
    assert one.post(CALM, session="long").route == (OPUS, "sticky")
    assert shown("long")["turns"] == 3


def slowly(handler, gate):
    first, *rest = frames(handler.received, Reply("late"))
    handler.start_stream()
    handler.write([first])
    gate.wait(30)
    handler.write(rest)
    handler.end_stream()


def test_forces_and_pins_outlive_the_daemon_that_had_them(pair, url):
    one, other = pair(STAGE)
    assert other.post(TROUBLE, session="s").route[0] == OPUS
    assert eventually(lambda: client.call("status")["sessions"])[0]["target"] == OPUS
    assert shunt("force", HAIKU, "--session", "s").code == 0
    eventually(lambda: other.post(CALM, session="s").route == (HAIKU, "forced"))
    assert shunt("force", "--clear").code == 0
    eventually(lambda: other.post(TROUBLE, session="s").route[0] == OPUS)
    other.child.kill()
    assert one.post(CALM, session="s").route == (OPUS, "sticky")
    assert shunt("force", HAIKU).code == 0
    one.stop()
    assert query(url, "SELECT model FROM forces") == [(HAIKU,)]


def test_a_session_that_stays_waits_for_no_query(serve, url):
    import psycopg

    daemon = serve(STORE + STAGE + '[budget]\ndaily_usd = 1000\naction = "refuse"\n')
    daemon.post(CALM, session="s")
    with psycopg.connect(url) as blocker:
        blocker.execute("LOCK calls, sessions, session_holders, spending, reservations")
        assert daemon.post(TROUBLE, session="s").route[0] == OPUS
        assert daemon.post(CALM, session="s").route == (OPUS, "sticky")
        # Had a turn waited, it would have gone on only once the store was given up.
        assert daemon.metric("shunt_store_up") == 1
    assert calls_in(url, 3) == 3


@pytest.mark.parametrize(
    "scope", ["budget", pytest.param("budget.clients.ci", marks=pytest.mark.real)]
)
def test_a_cap_holds_for_the_team(pair, anthropic, url, monkeypatch, scope):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ci:the-token")
    anthropic.script = in_order(WRITES_IT_ALL)
    daemons = pair(f'[server.auth]\n[{scope}]\ndaily_usd = 40\naction = "refuse"\n{PRICED}')

    def spend(daemon):
        served = 0
        while (
            "x-should-retry"
            not in (r := daemon.post(DEAR, headers={"x-shunt-token": "the-token"})).headers
        ):
            served += r.status == 200
        return served

    with ThreadPoolExecutor(12) as pool:
        served = sum(pool.map(spend, daemons * 6))
    assert 80 <= served <= 80 + len(daemons)
    assert calls_in(url, served) == served


def test_a_turn_under_way_elsewhere_counts_against_a_cap(pair, anthropic, url):
    gate = threading.Event()
    anthropic.script = in_order(lambda handler: slowly(handler, gate), Reply("ok"))
    one, other = pair(f'[budget]\ndaily_usd = 0.0000001\naction = "downgrade"\n{STAGE}{PRICED}')
    with closing(other.open(turn(stream=True))):
        eventually(lambda: query(url, "SELECT 1 FROM reservations WHERE turns != '[]'"))
        assert one.post(TROUBLE).route == (SONNET, "budget")
        gate.set()


def test_turns_go_on_through_an_outage_and_each_is_written_once(serve, postgres, url):
    daemon = serve(STORE + STAGE)
    daemon.post(TROUBLE, session="before")
    calls_in(url, 1)
    with postgres.stopped(crash=True):
        assert daemon.post(CALM, session="before").route == (OPUS, "sticky")
        assert daemon.post(TROUBLE, session="during").route[0] == OPUS
        eventually(lambda: daemon.metric("shunt_store_waiting_calls") == 2)
        assert daemon.metric("shunt_store_up") == 0
        status = shunt("status").out
        assert "PostgreSQL" in status and "2 calls waiting" in " ".join(status.split())
        assert len(client.call("status")["sessions"]) == 2
        assert "PostgreSQL" in shunt("force", HAIKU).err
    eventually(
        lambda: client.call("status")["store"] == {"shared": True, "up": True, "waiting_calls": 0}
    )
    assert (calls_in(url, 3), client.call("status")["ledger_error"]) == (3, None)
    daemon.stop()
    assert serve().post(CALM, session="during").route == (OPUS, "sticky")
    files = [path.read_bytes() for path in paths.state_folder().rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in data for data in [*files, status.encode()])


def test_a_daemon_starts_and_stops_during_an_outage_and_loses_nothing(serve, postgres, url):
    capped = f'{STORE}[budget]\ndaily_usd = 0.0000001\naction = "refuse"\n{PRICED}'
    with postgres.stopped():
        daemon = serve(capped)
        assert [daemon.post(DEAR).status for _ in range(2)] == [200, 429]
        assert "leave out earlier calls" in client.call("status")["budget_warning"]
        daemon.stop()
    assert serve().post(DEAR).status == 429
    assert calls_in(url, 1) == 1


def test_a_reload_cannot_leave_the_store(serve):
    daemon = serve(STAGE + STORE)
    assert "half written" in daemon.reload(STAGE)
    assert "shunt restart" in daemon.reload(STAGE, force=True)


@pytest.mark.real
def test_a_daemon_that_has_never_seen_a_session_does_not_undo_it_after_an_outage(pair, postgres):
    one, other = pair(STAGE)
    for body in (CALM, TROUBLE, TROUBLE):
        other.post(body, session="s")
    with postgres.stopped():
        assert one.post(CALM, session="s").route[0] == SONNET
    eventually(lambda: one.metric("shunt_store_up") == other.metric("shunt_store_up") == 1)
    assert one.post(CALM, session="s").route == (OPUS, "sticky")


@pytest.mark.real
def test_a_frozen_daemon_loses_its_sessions_and_learns_so(pair, url):
    one, other = pair(STAGE)
    other.post(CALM, session="s")
    eventually(lambda: query(url, "SELECT 1 FROM sessions"))
    other.child.send_signal(signal.SIGSTOP)
    assert one.post(TROUBLE, session="s").route[0] == OPUS
    other.child.send_signal(signal.SIGCONT)
    other.post(CALM, session="another")
    assert other.post(CALM, session="s").route == (OPUS, "sticky")


@pytest.mark.real
def test_turns_go_on_while_the_server_hangs(serve, postgres, url):
    daemon = serve(STORE + STAGE + '[budget]\ndaily_usd = 1000\naction = "refuse"\n')
    daemon.post(TROUBLE, session="s")
    with postgres.frozen():
        assert daemon.post(CALM, session="s").route == (OPUS, "sticky")
        assert daemon.post(CALM, session="new").status == 200
        eventually(lambda: daemon.metric("shunt_store_waiting_calls") >= 2, 40)
    eventually(lambda: daemon.metric("shunt_store_waiting_calls") == 0)
    daemon.stop()
    assert calls_in(url, 3) == 3


@pytest.mark.real
def test_a_restart_moves_the_sessions_into_the_shared_store_and_keeps_them(detached, url):
    from tests.support.process import running

    paths.default_config().write_text(STAGE)
    assert shunt("start").code == 0
    running().post(TROUBLE, session="s")
    paths.default_config().write_text(STORE + STAGE)
    for turns in (2, 3):
        assert shunt("restart").code == 0
        assert running().post(TROUBLE, session="s").route[0] == OPUS
        assert shown("s")["turns"] == turns
    assert calls_in(url, 2) == 2


@pytest.mark.real
def test_a_cap_holds_while_the_store_is_too_slow_to_ask(serve, anthropic, url):
    import psycopg

    anthropic.script = in_order(WRITES_IT_ALL)
    daemon = serve(f'{STORE}[budget]\ndaily_usd = 1\naction = "refuse"\n{PRICED}')
    with psycopg.connect(url) as blocker, ThreadPoolExecutor(30) as pool:
        blocker.execute("LOCK reservations")
        statuses = list(pool.map(lambda _: daemon.post(DEAR).status, range(30)))
    assert sorted(statuses) == [200] * 2 + [429] * 28


async def test_far_from_a_cap_others_turns_do_not_keep_a_new_client_waiting(url):
    from shunt.daemon.shared_ledger import SharedLedger
    from shunt.store.postgres.writer import BatchWriter

    paths.default_config().write_text('[budget]\ndaily_usd = 1000\naction = "refuse"\n')
    table, spending = load(paths.default_config()).table, Spending()
    with closing(Store(url)) as store:
        writer = BatchWriter(store.postgres, Spool(paths.spool_folder()))
        ledger = SharedLedger(writer, spending, table, None)

        def admits(client, begun):
            caps = spending.caps(table.budget, client, time.time(), with_reserved=True)
            return ledger.admit(caps, client, begun)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(ledger.run)
            assert not admits("new", begun := ledger.begun)
            while not spending.loaded:
                await ledger.refresh()
            ledger.add_reservation(Reservation("busy", 1, 1))
            assert [admits(name, begun) for name in ("new", "newer")] == [True, True]
            # Close to it, each exchange lets in one.
            ledger.add_reservation(Reservation("dear", 400, 400))
            assert [admits(name, begun) for name in ("dear", "busy")] == [True, False]
            nursery.cancel_scope.cancel()
