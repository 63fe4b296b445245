"""The daemon outlives what happens to its machine, and to its own code."""

import json
import resource
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from shunt.control import client
from shunt.daemon import recorder, request_reader, state_files
from shunt.upstream import sender
from shunt.wire.messages_api import MessagesInbound
from shunt.wire.relay import Relay
from tests.faults.kinds import KINDS, PATHS, ask, body_for, config, ending
from tests.support.daemon import Response, eventually, ledger_rows
from tests.support.upstream import Reply, frames, in_order

NOBODY = 65534


def serves_every_kind(daemon):
    return all(
        ending(ask(daemon, api, model, session=None, stream=stream)) == "whole"
        for api, model in KINDS
        for stream in (True, False)
    )


def pausing_until(gate):
    def answer(handler):
        first, *rest = frames(handler.received, Reply("ok"))
        handler.start_stream()
        handler.write(first)
        gate.wait(30)
        handler.write(rest)
        handler.end_stream()

    return in_order(answer)


def test_reloads_under_load_drop_no_turn(gateway, provider, judge):
    daemon, done = gateway(), threading.Event()

    def work():
        while not done.is_set():
            assert serves_every_kind(daemon)

    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work) for _ in range(4)]
        try:
            for number in range(1, 13):
                changed = config(provider, judge, bounds=f"max_judge_calls = {number}")
                assert daemon.reload(changed) is None
                assert daemon.reload("[[[")
                assert provider.wait_until(lambda n=number: len(provider.requests) > 10 * n)
        finally:
            done.set()
    for worker in workers:
        worker.result()


def test_a_stop_finishes_the_turns_under_way_and_those_not_yet_accepted(spawn, provider):
    daemon, gate = spawn(), threading.Event()
    provider.script = pausing_until(gate)

    def begin():
        return [daemon.open(body_for(api, m, stream=True), PATHS[api]) for api, m in KINDS * 3]

    connections = begin()
    assert provider.wait_until(lambda: len(provider.requests) == len(connections))
    # While it is suspended, the system connects new clients on its behalf.
    daemon.child.send_signal(signal.SIGSTOP)
    connections += begin()
    daemon.child.send_signal(signal.SIGTERM)
    daemon.child.send_signal(signal.SIGCONT)
    eventually(lambda: state_files.last_published().get("stopping"))
    gate.set()
    for connection in connections:
        with closing(connection):
            assert ending(Response.read(connection.getresponse())) == "whole"
    assert daemon.child.wait(30) == 0
    assert sum(row["span_type"] == "turn" for row in ledger_rows()) == len(connections)


def test_a_full_disk_costs_no_turn_and_no_row(spawn, tmp_path):
    daemon = spawn(capture=tmp_path)
    assert serves_every_kind(daemon)
    (capture,) = tmp_path.iterdir()
    # First a line is cut in the middle, and then no file can grow at all.
    for size in (capture.stat().st_size + 100, 0):
        daemon.limit(resource.RLIMIT_FSIZE, size)
        assert serves_every_kind(daemon)
    assert "cannot write" in eventually(lambda: client.call("status")["ledger_error"])
    daemon.limit(resource.RLIMIT_FSIZE, None)
    assert serves_every_kind(daemon)
    eventually(lambda: sum(row["span_type"] == "turn" for row in ledger_rows()) == 8 * len(KINDS))
    assert len([json.loads(line) for line in capture.read_text().splitlines()]) == 4 * len(KINDS)
    daemon.limit(resource.RLIMIT_FSIZE, 0)
    client.call("stop")
    assert daemon.child.wait(30) == 0


def test_a_state_folder_that_turns_read_only_costs_no_turn(spawn, monkeypatch):
    # Root may write anywhere, so on this signal the daemon becomes another user.
    prelude = f"""
import os, signal, shunt.daemon.log
shunt.daemon.log._FILE_BYTES = 2000
signal.signal(signal.SIGUSR1, lambda *_: os.geteuid() or os.seteuid({NOBODY}))
"""
    with tempfile.TemporaryDirectory() as name:
        monkeypatch.setenv("SHUNT_HOME", name)
        daemon = spawn(folder=Path(name), prelude=prelude)
        assert serves_every_kind(daemon)
        eventually(ledger_rows)
        daemon.child.send_signal(signal.SIGUSR1)
        for file in Path(name).glob("ledger.db*"):
            file.unlink()
        Path(name).chmod(0o555)
        assert serves_every_kind(daemon) and serves_every_kind(daemon)
        assert "cannot write" in eventually(lambda: client.call("status")["ledger_error"])
        client.call("stop")
        assert daemon.child.wait(30) == 0


@pytest.mark.parametrize("spare", [1, 2, 3])
@pytest.mark.real
def test_with_few_descriptors_a_turn_is_served_or_told_why_not(spawn, home, spare):
    daemon = spawn()
    eventually((home / "ledger.db-shm").exists)
    daemon.limit(resource.RLIMIT_NOFILE, daemon.descriptors + spare)
    for api, model in KINDS:
        response = ask(daemon, api, model, session=None)
        assert response.status == 200 or "open files" in response.error, daemon.log
    daemon.limit(resource.RLIMIT_NOFILE, None)
    assert serves_every_kind(daemon)
    assert "internal error" not in daemon.log


def test_idle_clients_that_use_up_the_descriptors_make_room(spawn):
    daemon = spawn()
    assert serves_every_kind(daemon)
    daemon.limit(resource.RLIMIT_NOFILE, daemon.descriptors + 20)
    with ExitStack() as idle:
        for _ in range(30):
            connection = idle.enter_context(closing(daemon.open(None, "/health", method="GET")))
            assert connection.getresponse().read()
        assert serves_every_kind(daemon)
    assert "cannot accept connections: Too many open files" in daemon.log


@pytest.mark.parametrize("days", [400, -400])
def test_a_jump_of_the_clock_ends_no_turn(gateway, provider, monkeypatch, days):
    daemon = gateway(head="[ledger]\nretention_days = 900\n")
    assert serves_every_kind(daemon)
    gate, real, usual = threading.Event(), time.time, provider.script
    provider.script = pausing_until(gate)
    with closing(daemon.open(body_for("anthropic", "staged", stream=True), session="s")) as waiting:
        response = waiting.getresponse()
        monkeypatch.setattr(time, "time", lambda: real() + days * 86400)
        provider.script, pooled = usual, provider.connections
        assert serves_every_kind(daemon)
        gate.set()
        assert ending(Response.read(response)) == "whole"
    assert provider.connections > pooled
    assert client.call("status")["uptime_seconds"] >= 0
    assert all(0 <= row["total_ms"] < 3_600_000 for row in daemon.rows(4 * len(KINDS) + 1))


@pytest.mark.plants_a_bug
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (request_reader, "read_turn"),
        (sender, "prepare"),
        (Relay, "whole"),
        (recorder.TurnRecorder, "_price_remaining_calls"),
    ],
)
def test_a_bug_fails_its_own_turn_alone(gateway, provider, monkeypatch, owner, name):
    daemon, gate, usual = gateway(), threading.Event(), provider.script
    provider.script = pausing_until(gate)
    with closing(daemon.open(body_for("anthropic", "plain", stream=True))) as bystander:
        response = bystander.getresponse()
        provider.script = usual
        with monkeypatch.context() as planted:
            planted.setattr(owner, name, lambda *_, **__: {}["a secret"])
            assert ending(ask(daemon, "anthropic", "plain")) == 500
        gate.set()
        assert ending(Response.read(response)) == "whole"
    assert serves_every_kind(daemon)
    assert "internal error: KeyError" in daemon.log
    assert "a secret" not in daemon.log
    assert daemon.metric("shunt_requests_total", status="499") == 0


@pytest.mark.plants_a_bug
def test_a_bug_in_reporting_an_error_closes_one_connection(gateway, monkeypatch):
    daemon = gateway()
    with monkeypatch.context() as planted, pytest.raises(ConnectionError):
        planted.setattr(MessagesInbound, "error_body", lambda *_: 1 / 0)
        daemon.post(b"{")
    assert serves_every_kind(daemon)
    assert "internal error: ZeroDivisionError" in daemon.log
