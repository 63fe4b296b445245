"""`shunt restart`: the new daemon serves while the old one finishes its turns."""

import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shunt.control import client
from shunt.daemon import state_files
from tests.support.cli import installed, shunt
from tests.support.daemon import Response, eventually, ledger_rows
from tests.support.process import crash, is_alive, refuses, running
from tests.support.turns import HAIKU, OPUS, PRICED, SONNET, STAGE, entry, turn
from tests.support.upstream import Reply, Usage

pytestmark = pytest.mark.usefixtures("detached")

TROUBLE, CALM = ("Bash!", "Bash!"), turn("Read")
PINNED = (OPUS, "sticky")


@pytest.fixture
def slow(anthropic):
    """Opens a turn whose upstream answers only when the returned function is called."""
    gates = {}

    def script(request):
        if gate := gates.get(request.json["messages"][0]["content"]):
            gate.wait(120)
            return Reply("finished", usage=Usage(0, 10_000, 0, 0))
        return Reply("ok")

    def begin(*steps, session, **fields):
        gate = gates[task := f"slow {len(gates)}"] = threading.Event()
        count = len(anthropic.requests)
        connection = running().open(turn(*steps, task=task, **fields), session=session)
        assert anthropic.wait_until(lambda: len(anthropic.requests) > count)

        def finish():
            gate.set()
            with closing(connection):
                return Response.read(connection.getresponse())

        return finish

    anthropic.script = script
    yield begin
    for gate in gates.values():
        gate.set()


def test_no_connection_is_refused_and_sessions_carry_over(home, slow):
    (home / "config.toml").write_text(STAGE)
    shunt("start")
    first, daemon, done = client.call("status"), running(), threading.Event()
    daemon.post(turn(*TROUBLE), session="pinned")
    daemon.post(CALM, session="forced")
    shunt("force", HAIKU, "--session", "forced")
    escalates = slow(*TROUBLE, session="late", stream=True)
    overtaken = slow("Read", session="overtaken")

    def keep_asking():
        routes = set()
        while not done.wait(0.005):
            routes.add(daemon.post(CALM, session="pinned").route)
        return routes

    with ThreadPoolExecutor() as pool:
        asked = pool.submit(keep_asking)
        # Two at once take turns, so the first daemon's changes have to pass through the second.
        restarts = list(pool.map(installed, ["restart"] * 2))
        done.set()
    assert (asked.result(), [result.code for result in restarts]) == ({PINNED}, [0, 0])
    assert all("old daemon is finishing its turns" in result.err for result in restarts)
    status = client.call("status")
    assert (status["url"], status["pid"] != first["pid"]) == (first["url"], True)
    assert daemon.post(CALM, session="forced").route == (HAIKU, "forced")

    daemon.post(turn(*TROUBLE), session="overtaken")
    assert [escalates().text, overtaken().text] == ["finished"] * 2
    eventually(lambda: not client.call("status")["draining"])
    eventually(lambda: not is_alive(first["pid"]))
    assert [daemon.post(CALM, session=name).route for name in ("late", "overtaken")] == [PINNED] * 2


def test_a_cap_counts_the_old_daemons_turns_once(serve, slow):
    # Each turn costs $0.50, and reserves a little more.
    dear = {"model": OPUS, "max_tokens": 10_000}
    serve('[budget]\ndaily_usd = 1\naction = "warn"\n' + STAGE + PRICED)
    slow(session="a", **dear)()
    under_way = slow(session="b", **dear)
    assert shunt("restart").code == 0
    assert client.call("status")["budget_warning"] is None
    under_way()
    assert "$1.00 spent today" in eventually(lambda: client.call("status")["budget_warning"])
    eventually(lambda: len(ledger_rows()) == 2)


@pytest.mark.real
def test_the_old_daemon_stays_if_the_new_one_cannot_start(serve, home):
    daemon = serve(STAGE)
    daemon.post(turn(*TROUBLE), session="s")
    (home / "file").touch()
    (home / "daemon.new").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, cause in (
            (("--bind", f"127.0.0.1:{taken.getsockname()[1]}"), "already in use"),
            (("--capture", home / "file"), "where a folder is needed"),
            ((), "daemon.new: Is a directory"),
        ):
            result = shunt("restart", *flags)
            assert (result.code, cause in result.err) == (1, True)
    assert client.call("status")["pid"] == os.getpid()
    assert daemon.post(CALM, session="s").route == PINNED


def test_it_moves_to_another_config_and_address(serve, tmp_path):
    port = serve(STAGE + entry("private", anthropic=HAIKU)).port
    shunt("force", "private")
    (other := tmp_path / "other.toml").write_text(STAGE)
    assert shunt("restart", "--bind", f"localhost:{port}", "--config", other).code == 0
    assert (running().port, running().post(CALM).route[0]) == (port, SONNET)
    assert 'a force has ended: cannot force "private"' in shunt("logs").out
    assert shunt("restart", "--bind", "127.0.0.1:0").code == 0
    assert (refuses(port), running().post(CALM).status) == (True, 200)


@pytest.mark.parametrize("ending", ["timeout", "stop", "kill", "crash", "restart"])
@pytest.mark.real
def test_the_old_daemons_turns_end_with(serve, slow, ending):
    old = serve(STAGE)
    cut_off = slow(session="s")
    shunt("restart", "--timeout", 0 if ending == "timeout" else 600)
    if ending == "stop":
        assert shunt("stop", "--timeout", 0).code == 0
    elif ending == "kill":
        os.kill(client.find()["pid"], signal.SIGKILL)
    elif ending == "crash":
        crash()
    elif ending == "restart":
        shunt("restart", "--timeout", 0)
    eventually(lambda: "replaced daemon has finished" in old.log)
    with pytest.raises(ConnectionError):
        cut_off()
    assert [row["outcome"] for row in old.rows(1)] == ["cancelled"]


def test_a_daemon_of_an_earlier_release_is_stopped_first_and_its_force_kept(serve):
    old = serve(STAGE)
    shunt("force", HAIKU)
    published = state_files.last_published()
    del published["handover"]
    state_files.publish(published)
    assert shunt("restart").code == 0
    assert "takes over" not in old.log
    assert running().post(CALM).route == (HAIKU, "forced")
    shunt("force", "--clear")
    assert running().post(CALM).route[0] == SONNET
