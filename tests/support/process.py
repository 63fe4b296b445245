"""The real daemon as a process of its own, for what a thread cannot show: limits and signals."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from shunt.control import client
from shunt.daemon.options import Options
from tests.support.daemon import Client, eventually

MEGABYTE = 1024 * 1024


class Process(Client):
    """Serves `config` from the folder `home`. `prelude` is Python that runs in it first."""

    def __init__(self, config, home, prelude="", capture=None):
        self.home = home
        home.mkdir(exist_ok=True)
        (home / "config.toml").write_text(config)
        program = f"from shunt.daemon.__main__ import main\n{prelude}\nmain()"
        options = Options(bind="127.0.0.1:0", capture=capture and str(capture))
        self.child = subprocess.Popen(
            [sys.executable, "-c", program, json.dumps(options)],
            stdout=subprocess.PIPE,
            env=os.environ | {"SHUNT_HOME": str(home)},
        )
        with self.child.stdout as report:
            outcome = json.loads(report.readline())
        assert "url" in outcome, outcome
        super().__init__(int(outcome["url"].rpartition(":")[2]))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.child.kill()
        self.child.wait()

    def limit(self, kind, value):
        """Set a soft limit; None lifts it."""
        hard = resource.prlimit(self.child.pid, kind)[1]
        resource.prlimit(self.child.pid, kind, (hard if value is None else value, hard))

    def megabytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024

    @property
    def descriptors(self):
        return len(list(Path(f"/proc/{self.child.pid}/fd").iterdir()))

    @property
    def log(self):
        return (self.home / "shunt.log").read_text()


def query_processes():
    children = psutil.Process().children()
    return {child for child in children if "shunt.daemon.query_worker" in child.cmdline()}


def running():
    """A client of whichever daemon serves the test's home."""
    return Client(client.find()["port"])


def refuses(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) != 0


def is_alive(pid):
    """An orphan that has exited may stay a zombie, where nothing reaps them."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def crash(number=signal.SIGKILL):
    """Ends the serving process of a background daemon, and returns once it has gone."""
    pid = client.call("status", timeout=60)["serving_pid"]
    os.kill(pid, number)
    eventually(lambda: not is_alive(pid))
