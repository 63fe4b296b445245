"""Starting and stopping real daemon processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from shunt.control import client
from shunt.daemon import state_files
from tests.support.cli import PROGRAM, installed, shunt
from tests.support.daemon import eventually
from tests.support.process import Process, refuses, running
from tests.support.turns import HAIKU, SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Handler, Reply, in_order

pytestmark = pytest.mark.usefixtures("detached")


def test_start_serves_until_stop(home):
    started = installed("start")
    status = installed("status", "--json").json
    assert (started.code, status["running"], status["config"]) == (0, True, "the built-in config")
    assert status["url"] in started.out
    assert running().post(turn(), session="s").text == "ok"
    assert SONNET in shunt("status").out
    assert f"claude-auto -> {SONNET} steady 200 " in shunt("logs", "-n", 1).out
    again = shunt("start")
    assert (again.code, "already running" in again.out) == (0, True)
    other = shunt("start", "--capture", home / "captures")
    assert (other.code, "shunt restart" in other.err) == (1, True)
    assert shunt("stop").code == 0
    assert [shunt(*words).code for words in (["status"], ["stop"], ["reload"], ["force", "m"])] == [
        3
    ] * 4
    assert installed("status", "--json").json["running"] is False


def test_status_fits_80_columns_with_a_long_id(serve):
    long_id = "us.anthropic.claude-sonnet-4-5-20250929-v1:0-provisioned"
    serve().post(turn(model=long_id), session="s")
    eventually(lambda: long_id in shunt("status").out)
    assert max(map(len, shunt("status").out.splitlines())) <= 80


def test_status_asks_for_a_restart_after_an_upgrade(serve, monkeypatch):
    serve()
    assert "shunt restart" not in shunt("status").out
    monkeypatch.setattr("shunt.cli.status_text.__version__", "99.0")
    assert "version 99.0; `shunt restart`" in shunt("status").out


def test_two_starts_at_once_give_one_daemon():
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(installed, ["start"] * 2))
    assert [result.code for result in results] == [0, 0]
    assert sorted("already" in result.out for result in results) == [False, True]
    assert all(running().url in result.out for result in results)


def test_a_killed_daemon_blocks_nothing_and_its_pid_is_never_signalled(home):
    shunt("start")
    published = client.find()
    os.kill(published["pid"], signal.SIGKILL)
    eventually(lambda: not state_files.is_running())
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        (home / "daemon.json").write_text(json.dumps(published | {"pid": bystander.pid}))
        assert (shunt("status").code, shunt("stop").code) == (3, 3)
        assert shunt("start").code == 0
        bystander.communicate(b"\n")
    assert (bystander.returncode, running().post(turn()).status) == (0, 200)


@pytest.mark.parametrize("name", ["", "daemon.lock", "daemon.json"])
def test_a_daemon_whose_files_are_deleted_finishes_its_turn_and_stops(home, anthropic, name):
    def after_the_deletion(handler):
        (home / name).unlink() if name else shutil.rmtree(home)
        eventually(lambda: refuses(daemon.port))
        handler.send(Reply("finished"))

    anthropic.script = in_order(after_the_deletion)
    with Process(STAGE + "[ledger]\nenabled = false", home) as daemon:
        assert daemon.post(turn()).text == "finished"
        assert daemon.child.wait(60) == 0


def test_a_daemon_that_lost_its_lock_leaves_its_successor_alone(home):
    with Process(STAGE, home) as first:
        first.child.send_signal(signal.SIGSTOP)
        (home / "daemon.lock").unlink()
        assert shunt("start").code == 0
        first.child.terminate()
        first.child.send_signal(signal.SIGCONT)
        assert first.child.wait(60) == 0
    assert running().post(turn()).status == 200


def test_start_and_reload_show_the_configs_warnings(home):
    (home / "config.toml").write_text(STAGE.replace(SONNET, "unpriced"))
    for result in (shunt("start"), shunt("reload")):
        assert (result.code, result.err[:8], "price" in result.err) == (0, "warning:", True)
    assert "price" in shunt("logs").out


def test_a_file_in_place_of_the_capture_folder_is_the_error(home):
    (home / "turns").touch()
    result = shunt("start", "--capture", home / "turns")
    assert (result.code, "where a folder is needed" in result.err) == (1, True)


def test_a_busy_port_is_the_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = installed("start", "--bind", f"127.0.0.1:{taken.getsockname()[1]}")
    assert (result.code, result.out, "already in use" in result.err) == (1, "", True)


def test_a_log_that_cannot_be_opened_is_the_error(home):
    (home / "shunt.log").mkdir()
    result = installed("start")
    assert (result.code, result.out) == (1, "")
    assert result.err == f"error: {home / 'shunt.log'}: Is a directory\n"


def test_a_bad_config_or_a_missing_secret_is_the_error(home):
    (home / "config.toml").write_text(
        '[[upstreams]]\nname = "anthropic"\nauth = { env = "NO_KEY" }'
    )
    result = shunt("start")
    assert (result.code, state_files.is_running()) == (1, False)
    assert str(home / "config.toml") in result.err
    assert "$NO_KEY is not set" in result.err


@pytest.mark.real
def test_restart_keeps_the_options_and_takes_the_new_environment(tmp_path, upstreams, monkeypatch):
    work, file = upstreams(), tmp_path / "own.toml"
    file.write_text(keyed("work", work, key="${WORK_KEY}") + entry("m", work=SONNET))
    monkeypatch.setenv("WORK_KEY", "old")
    installed("start", "--config", "own.toml", cwd=tmp_path)
    monkeypatch.delenv("WORK_KEY")
    assert (installed("restart").code, running().post(turn(model="m")).status) == (1, 200)
    monkeypatch.setenv("WORK_KEY", "new")
    assert str(file) in installed("restart").out
    running().post(turn(model="m"))
    assert [seen.credential for seen in work.requests] == ["old", "new"]


def test_a_changed_bind_asks_for_a_restart(home, monkeypatch):
    monkeypatch.delenv("SHUNT_SERVER__BIND")
    (home / "config.toml").write_text('[server]\nbind = "127.0.0.1:0"')
    shunt("start")
    (home / "config.toml").write_text('[server]\nbind = "localhost:0"')
    result = shunt("reload")
    assert (result.code, "shunt restart" in result.err) == (1, True)
    assert "shunt restart" in shunt("status").out


def test_stop_waits_for_a_turn_but_no_longer_than_its_timeout(anthropic):
    def slow(handler):
        eventually(lambda: not client.find())
        handler.send(Reply("finished"))

    anthropic.script = in_order(slow, Handler.hang)
    for timeout, count in ((30, 1), (0.1, 2)):
        shunt("start")
        waiting = running().open(turn())
        assert anthropic.wait_until(lambda: len(anthropic.requests) == count)  # noqa: B023
        assert (shunt("stop", "--timeout", timeout).code, state_files.is_running()) == (0, False)
        if count == 1:
            assert b"finished" in waiting.getresponse().read()
    with pytest.raises(ConnectionError):
        waiting.getresponse()


def test_in_the_foreground_it_obeys_signals(home):
    file = home / "config.toml"
    command = [sys.executable, "-m", "shunt", "start", "--foreground"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as daemon:
        try:
            assert daemon.stdout.readline().startswith("shunt is running at")
            # It is one process, so that under systemd or launchd nothing supervises twice.
            status = client.call("status")
            assert status["pid"] == status["serving_pid"] == daemon.pid
            # No file has changed, so only the signal can cause this reload.
            daemon.send_signal(signal.SIGHUP)
            eventually(lambda: f"{file} loaded" in shunt("logs").out)
            file.write_text(STAGE.replace(SONNET, HAIKU))
            eventually(lambda: running().post(turn()).route[0] == HAIKU)
            file.write_text("")
            daemon.send_signal(signal.SIGHUP)
            eventually(lambda: "no settings" in (client.call("status")["reload_error"] or ""))
            assert running().post(turn()).route[0] == HAIKU
        finally:
            daemon.terminate()
        assert HAIKU in daemon.communicate()[1]
    assert daemon.returncode == 0


def test_logs_follows_across_a_rotation(home):
    log = home / "shunt.log"
    assert shunt("logs").code == 1
    log.write_text("one\ntwo \x1b[2J\n")
    with subprocess.Popen([PROGRAM, "logs", "-f", "-n", "1"], stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == b"two ?[2J\n"
        log.rename(home / "shunt.log.1")
        log.write_text("three\n")
        assert follower.stdout.readline() == b"three\n"
        follower.terminate()
    assert shunt("logs").out == "one\ntwo ?[2J\nthree\n"


@pytest.mark.parametrize("words", [["status"], ["status", "--json"], ["statusline"]])
def test_the_quick_commands_load_neither_trio_nor_pydantic(serve, words):
    serve()
    traced = installed(*words, input="{}", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in traced.err.splitlines()}
    assert (traced.code, "shunt.cli.output" in loaded) == (0, True)
    assert not loaded & {"trio", "pydantic", "rich"}
