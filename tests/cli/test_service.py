"""The service's files, with a stand-in for systemctl."""

import plistlib
import shlex
import sys

import pytest

from shunt.control import service
from tests.support.cli import shunt

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="installs a systemd unit")


@pytest.fixture
def unit(tmp_path, monkeypatch):
    (tmp_path / "systemctl").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls')
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return tmp_path / "systemd" / "user" / "shunt.service"


def test_install_and_uninstall(unit, tmp_path, home, monkeypatch):
    monkeypatch.setenv("WORK_KEY", "a-secret")
    config = tmp_path / "100% my $config.toml"
    config.write_text('[[upstreams]]\nname = "anthropic"\nauth = { env = "WORK_KEY" }')
    result = shunt("service", "install", "--config", config)
    assert (result.code, "secrets.env" in result.out) == (0, True)
    text = unit.read_text()
    [start] = [line for line in text.splitlines() if line.startswith("ExecStart=")]
    escaped = f"{tmp_path}/100%% my $$config.toml"
    assert shlex.split(start)[-4:] == ["start", "--foreground", "--config", escaped]
    assert (f'"SHUNT_HOME={home}"' in text, "a-secret" in text) == (True, False)
    assert (shunt("service", "uninstall").code, unit.exists()) == (0, False)
    assert (tmp_path / "calls").read_text().splitlines() == [
        "--user daemon-reload",
        "--user enable --now shunt.service",
        "--user disable --now shunt.service",
    ]
    assert "No service" in shunt("service", "uninstall").out


def test_a_system_without_systemd_is_told_so(unit, tmp_path):
    (tmp_path / "systemctl").unlink()
    result = shunt("service", "install")
    assert (result.code, "has no systemctl" in result.err) == (1, True)


def test_the_launchd_agent_restarts_only_after_a_crash():
    agent = plistlib.loads(service.describe("darwin", "/a <b>.toml").text)
    assert agent["ProgramArguments"][-3:] == ["--foreground", "--config", "/a <b>.toml"]
    assert (agent["RunAtLoad"], agent["KeepAlive"]) == (True, {"SuccessfulExit": False})
