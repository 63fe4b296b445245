"""What the next daemon knows of the last one's sessions."""

import sqlite3
import time
from contextlib import closing

import pytest

from shunt.config import paths
from shunt.control import client
from tests.support.cli import shunt
from tests.support.daemon import eventually
from tests.support.judges import ADVISOR, CAPABILITY, chance, with_judge
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Reply, error, in_order

TROUBLE, CALM = turn("Bash!", "Bash!"), turn("Read")
PINNED, FRESH = (OPUS, "sticky"), (SONNET, "fall_open")


def execute(statement, *values):
    with closing(sqlite3.connect(paths.sessions_file())) as file, file:
        return file.execute(statement, values).fetchall()


def set_aside(home):
    return [path for path in home.glob("sessions.db.damaged-*") if path.name[-1].isdigit()]


@pytest.fixture
def saved(serve):
    """The sessions `s` and `t` are on the capable tier, and their daemon has stopped."""
    daemon = serve(STAGE)
    for session in "st":
        daemon.post(TROUBLE, session=session)
    daemon.stop()


@pytest.mark.usefixtures("saved")
def test_a_pin_and_the_live_view_outlive_stop(serve):
    daemon = serve()
    assert [daemon.post(CALM, session=name).route for name in "su"] == [PINNED, FRESH]
    assert sorted(shown["tiers"] for shown in client.call("status")["sessions"]) == ["c", "cc", "e"]


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize(
    ("added", "route"), [("min_dwell_turns = 9", FRESH), ("min_dwell_turns = 3", PINNED)]
)
def test_a_pin_holds_only_under_the_same_settings(serve, added, route):
    assert serve(STAGE + added).post(CALM, session="s").route == route


@pytest.mark.usefixtures("saved")
def test_a_pin_expires_while_no_daemon_runs_and_an_idle_session_is_deleted(serve, monkeypatch):
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 3700)
    daemon = serve()
    assert daemon.post(CALM, session="s").route == FRESH
    daemon.stop()
    assert execute("SELECT count(*) FROM sessions") == [(1,)]


@pytest.mark.parametrize(
    ("config", "answer", "spent"),
    [
        (CAPABILITY + "max_judge_calls = 1\n", chance(1), "classifier_fail_open"),
        (ADVISOR, Reply("APPROVE"), "advisor_exhausted"),
    ],
)
def test_a_budget_stays_spent(serve, judge, config, answer, spent):
    judge.script = in_order(answer)
    first = serve(with_judge(config, judge))
    assert first.post(turn(), session="s").route[1] != spent
    first.stop()
    assert (serve().post(turn(), session="s").route[1], len(judge.requests)) == (spent, 1)


def test_a_session_keeps_its_key_even_if_the_pool_is_reordered(serve, upstreams, monkeypatch):
    def config(*keys):
        for name, key in zip(("KEY_A", "KEY_B"), keys, strict=True):
            monkeypatch.setenv(name, key)
        pool = keyed("pool", server).replace('key = "key-of-pool"', 'env = ["KEY_A", "KEY_B"]')
        return pool + entry("m", pool=SONNET)

    server = upstreams(in_order(lambda h: h.send(error(h.received, 429, "no")), Reply("ok")))
    first = serve(config("secret-one", "secret-two"))
    first.post(turn(model="m"), session="s")
    first.stop()
    for keys in (("secret-one", "secret-two"), ("secret-two", "secret-one")):
        daemon = serve(config(*keys))
        daemon.post(turn(model="m"), session="s")
        daemon.stop()
    refused, *served = (request.credential for request in server.requests)
    assert (len(served), len(set(served)), refused in served) == (3, 1, False)
    assert b"secret-" not in paths.sessions_file().read_bytes()


def test_a_force_ends_with_stop(serve):
    first = serve(STAGE)
    first.post(CALM, session="s")
    shunt("force", HAIKU)
    shunt("force", OPUS, "--session", "s")
    first.stop()
    assert serve().post(CALM, session="s").route == FRESH
    assert client.call("status")["forced"] == {"all": None, "sessions": {}}


def test_the_file_holds_nothing_of_the_conversation(serve, home):
    daemon = serve(STAGE)
    daemon.post(turn("Private!", task="a private task"), session="private-id", agent="private-too")
    daemon.stop()
    assert execute("SELECT count(*) FROM sessions") == [(2,)]
    assert b"private" not in paths.sessions_file().read_bytes().lower()


def test_a_turn_does_not_wait_for_a_locked_file(serve, saved):
    daemon = serve()
    with closing(sqlite3.connect(paths.sessions_file())) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        daemon.post(TROUBLE, session="u")
        assert daemon.post(CALM, session="u").route == PINNED
        eventually(lambda: "Sessions: cannot write" in shunt("status").out)
    daemon.stop()
    assert serve().post(CALM, session="u").route == PINNED


DAMAGE = {
    "not a database": lambda path: path.write_bytes(b"\xff" * 5000),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "overwritten": lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(12288, b"x")),
    "another table": lambda _: execute("ALTER TABLE sessions RENAME TO other"),
}


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_set_aside_and_saving_goes_on(serve, home, damage):
    DAMAGE[damage](paths.sessions_file())
    daemon = serve()
    [aside] = set_aside(home)
    assert str(aside) in daemon.log
    assert str(aside) in client.call("status")["sessions_error"]
    assert daemon.post(CALM, session="s").route == FRESH
    daemon.post(TROUBLE, session="u")
    daemon.stop()
    assert (serve().post(CALM, session="u").route, set_aside(home)) == (PINNED, [aside])


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize(
    "state",
    [
        '{"version": 1, "routers": 7}',
        '{"version": 1, "routers": {"r": {"cache": {"turns": -1}}}}',
        b"\xff{",
        "[" * 100_000,
    ],
    ids=["shape", "range", "bytes", "depth"],
)
def test_one_damaged_session_costs_only_that_session(serve, home, state):
    execute("UPDATE sessions SET state = ? WHERE rowid = (SELECT min(rowid) FROM sessions)", state)
    serve().stop()
    daemon = serve()
    routes = {daemon.post(CALM, session=name).route for name in "st"}
    assert (routes, len(set_aside(home))) == ({FRESH, PINNED}, 1)


@pytest.mark.usefixtures("saved")
def test_the_file_of_a_newer_shunt_is_left_as_it_is(serve):
    execute("PRAGMA user_version = 99")
    before, daemon = paths.sessions_file().read_bytes(), serve()
    daemon.post(TROUBLE, session="u")
    assert daemon.post(CALM, session="u").route == PINNED
    assert "a newer shunt wrote it" in client.call("status")["sessions_error"]
    daemon.stop()
    assert paths.sessions_file().read_bytes() == before


@pytest.mark.usefixtures("saved")
def test_a_deleted_file_is_written_again_in_full(serve, home):
    daemon = serve()
    for path in home.glob("sessions.db*"):
        path.unlink()
    daemon.post(CALM, session="t")
    daemon.stop()
    assert serve().post(CALM, session="s").route == PINNED


@pytest.mark.usefixtures("saved")
def test_a_capture_that_begins_mid_session_replays_as_it_was_served(serve, tmp_path):
    daemon = serve(capture=tmp_path)
    served = [daemon.post(CALM, session=name).route for name in "ssu"]
    daemon.stop()
    sessions = shunt("replay", tmp_path, "--json").json["sessions"]
    replayed = [(turn["target"], turn["source"]) for each in sessions for turn in each["turns"]]
    assert served == replayed == [PINNED, PINNED, FRESH]
