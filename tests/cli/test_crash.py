"""The supervisor: a serving process that dies is replaced, and the daemon's pid ends both."""

import os
import signal
import sqlite3
from contextlib import closing, suppress

import pytest

from shunt.config import paths
from shunt.control import client
from shunt.daemon import state_files
from shunt.daemon.supervisor import MAX_CRASHES
from tests.support.cli import shunt
from tests.support.daemon import eventually
from tests.support.process import crash, is_alive, refuses, running
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, keyed, turn
from tests.support.upstream import Reply, in_order

pytestmark = pytest.mark.usefixtures("detached")


def is_saved(text):
    # The table may not have been created yet.
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(paths.sessions_file())) as file,
    ):
        return any(text in state for (state,) in file.execute("SELECT state FROM sessions"))


def test_a_session_goes_on_under_the_last_good_config(home):
    config = home / "config.toml"
    config.write_text(STAGE.replace(SONNET, "claude-sonnet-4-6"))
    shunt("start")
    config.write_text(STAGE)
    shunt("reload")
    before, daemon = client.call("status"), running()
    daemon.post(turn("Bash!", "Bash!"), session="s")
    daemon.post(turn(), session="forced")
    shunt("force", HAIKU, "--session", "forced")
    eventually(lambda: is_saved(HAIKU))
    config.write_text("[[models")
    crash()
    # These connect before there is a process to answer them.
    routes = [daemon.post(turn("Read"), session=name).route for name in ("s", "forced", "new")]
    assert routes == [(OPUS, "sticky"), (HAIKU, "forced"), (SONNET, "fall_open")]
    after = client.call("status")
    assert (after["pid"], after["serving_pid"] != before["serving_pid"]) == (before["pid"], True)
    assert "crash: the serving process was killed by SIGKILL" in shunt("logs").out
    assert "Recovered from a crash" in shunt("status").out
    eventually(lambda: "TOML syntax" in (client.call("status")["reload_error"] or ""))

    crash(signal.SIGTERM)
    assert daemon.post(turn("Read"), session="s").route == (OPUS, "sticky")
    assert "the serving process got SIGTERM" in shunt("logs").out


@pytest.mark.real
def test_a_crash_loop_gives_up_and_says_why(home, anthropic):
    (home / "key").write_text("secret")
    (home / "config.toml").write_text(keyed("anthropic", anthropic, key="${file:key}"))
    shunt("start")
    port = running().port
    (home / "key").unlink()
    crash()
    eventually(lambda: not state_files.is_running(), 120)
    status, log = shunt("status"), shunt("logs", "-n", 100).out
    assert (status.code, refuses(port)) == (3, True)
    assert f"gave up after {MAX_CRASHES} crashes" in status.out
    assert (log.count("cannot start again"), "gave up" in log) == (MAX_CRASHES - 1, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_daemons_pid_ends_both_processes(anthropic, number):
    def after_the_signal(handler):
        os.kill(status["pid"], number)
        eventually(lambda: refuses(daemon.port))
        handler.send(Reply("finished")) if number == signal.SIGTERM else handler.hang()

    shunt("start")
    status, daemon = client.call("status"), running()
    os.kill(status["pid"], signal.SIGHUP)
    eventually(lambda: "config.toml loaded" in shunt("logs").out)
    anthropic.script = in_order(after_the_signal)
    if number == signal.SIGTERM:
        assert daemon.post(turn()).text == "finished"
    else:
        with pytest.raises(ConnectionError):
            daemon.post(turn())
    eventually(lambda: not (is_alive(status["pid"]) or is_alive(status["serving_pid"])))
    assert (shunt("status").code, "crash" in shunt("logs").out) == (3, False)


def test_start_returns_if_the_first_serving_process_dies_just_before_it_reports(home, monkeypatch):
    (home / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def hook(event, arguments):\n"
        "    if event == 'open' and str(arguments[0]).endswith('ledger.db'):\n"
        "        os._exit(7)\n"
        "if 'shunt.daemon' in sys.orig_argv and 'exited' not in sys.orig_argv[-1]:\n"
        "    sys.addaudithook(hook)\n"
    )
    # With a cap, the ledger is opened before the daemon serves.
    (home / "config.toml").write_text("[budget]\ndaily_usd = 1")
    monkeypatch.setenv("PYTHONPATH", str(home), prepend=os.pathsep)
    assert shunt("start").code == 0
    assert "exited with code 7" in client.call("status")["last_crash"]
