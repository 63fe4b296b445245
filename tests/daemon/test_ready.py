"""What a load balancer's probes see while the daemon stops or restarts."""

from contextlib import closing
from subprocess import Popen

import pytest

from shunt.control import client
from tests.support.cli import PROGRAM
from tests.support.daemon import eventually
from tests.support.process import Process, refuses
from tests.support.turns import STAGE, turn
from tests.support.upstream import Handler, in_order

DELAYED = "[server]\nstop_delay_seconds = 29\n" + STAGE


@pytest.mark.real
def test_after_sigterm_it_serves_but_is_not_ready_until_a_second_signal(anthropic, home):
    with Process(DELAYED, home) as daemon:
        assert daemon.get("/ready").json == {"status": "ready"}
        daemon.child.terminate()
        eventually(lambda: daemon.get("/ready").status == 503)
        assert (daemon.get("/health").status, daemon.post(turn()).status) == (200, 200)
        daemon.child.terminate()
        assert daemon.child.wait(20) == 0


def test_the_port_closes_after_the_delay_while_a_turn_goes_on(serve, anthropic):
    anthropic.script = in_order(Handler.hang)
    daemon = serve("[server]\nstop_delay_seconds = 0.05\n" + STAGE)
    with closing(daemon.open(turn())):
        assert anthropic.wait_until(lambda: anthropic.requests)
        client.call("stop", {"timeout": 600})
        eventually(lambda: refuses(daemon.port))
        assert "stopped" not in daemon.log


def test_after_stop_it_serves_but_is_not_ready_until_no_time_is_left(serve):
    daemon, secret = serve(DELAYED), {"x-shunt-secret": client.find()["secret"]}
    assert daemon.get("/ready").status == 200
    client.call("stop", {"timeout": 600})
    assert (daemon.get("/ready").status, daemon.get("/health").status) == (503, 200)
    assert daemon.post(turn()).status == 200
    daemon.post({"timeout": 0}, "/_shunt/stop", secret)
    eventually(lambda: refuses(daemon.port))


@pytest.mark.real
def test_it_is_ready_throughout_a_restart(detached, serve):
    daemon, statuses = serve(DELAYED), set()
    with Popen([PROGRAM, "restart"]) as restart:
        while restart.poll() is None:
            statuses.add(daemon.get("/ready").status)
    assert (restart.returncode, statuses, daemon.get("/ready").status) == (0, {200}, 200)
