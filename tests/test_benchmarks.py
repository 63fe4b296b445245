"""The benchmarks are not run in CI, so this keeps them in step with the package."""

import sys
from contextlib import closing
from importlib import import_module

import pytest

from benchmarks.rig import bodies, servers
from benchmarks.rig.client import Client, request
from shunt.config.extra import missing_extra
from tests.support.shared import ROOT


@pytest.mark.parametrize("name", sorted(file.stem for file in ROOT.glob("benchmarks/*.py")))
def test_each_loads(name):
    if name == "cluster_settings" and (missing := missing_extra()):
        pytest.skip(missing)
    assert callable(import_module(f"benchmarks.{name}").main)


@pytest.mark.skipif(sys.platform != "linux", reason="needs TCP_QUICKACK")
def test_the_rig_takes_only_a_whole_reply():
    body = bodies.agent_turn(100_000)
    with servers.provider() as upstream, servers.shunt(upstream) as daemon:
        servers.script(upstream, 7)
        with closing(Client(daemon.port)) as client:
            for model in (bodies.MODEL, servers.TRANSLATED):
                sent = request(body.replace(bodies.MODEL.encode(), model.encode()))
                client.time(sent, 7)
                with pytest.raises(RuntimeError, match="not a whole reply"):
                    client.time(sent, 8)
