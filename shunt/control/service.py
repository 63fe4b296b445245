"""Having the system start the daemon at login: a systemd user unit, or a launchd agent."""

import os
import plistlib
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from shunt.config import paths
from shunt.config_loader import load
from shunt.control import client, lifecycle
from shunt.daemon.supervisor import CRASH_WINDOW_SECONDS, MAX_CRASHES
from shunt.failure import Failure

_LABEL = "shunt-router"
# What the daemon must see as the shell does. None of these is a secret.
_INHERITED = (
    *("SHUNT_ANTHROPIC_BASE_URL", "SHUNT_OPENAI_BASE_URL", "SHUNT_CHATGPT_BASE_URL"),
    *("SSL_CERT_FILE", "XDG_CONFIG_HOME", "XDG_STATE_HOME"),
)
_UNIT = """\
[Unit]
Description=shunt, a model router for coding agents
StartLimitIntervalSec={window}
StartLimitBurst={crashes}

[Service]
ExecStart={command}
ExecReload=kill -HUP $MAINPID
{environment}EnvironmentFile=-{secrets}
Restart=on-failure
RestartSec=200ms

[Install]
WantedBy=default.target
"""


@dataclass(frozen=True)
class Service:
    path: Path
    text: bytes
    enable: Sequence[Sequence[str]]
    disable: Sequence[str]
    # Advice on how to give the service a secret.
    secrets: str


def install(config: Path | None) -> Iterator[str]:
    """Yields what to tell the user."""
    chosen = lifecycle.options_from(config, None, None).config
    loaded = load(paths.chosen_config(config), environment=_environment())
    loaded.require(secrets=False)
    service = describe(sys.platform, chosen)
    service.path.parent.mkdir(parents=True, exist_ok=True)
    service.path.write_bytes(service.text)
    yield f"Wrote {service.path}"
    for problem in loaded.at("unset"):
        yield f"A service does not see your shell's variables ({problem.path}): {service.secrets}"
    if client.find():
        yield "The daemon that runs now stays; the service takes over at your next login."
    for command in service.enable:
        _manage(command)
    yield "shunt starts at login."


def uninstall() -> Iterator[str]:
    service = describe(sys.platform, None)
    if not service.path.exists():
        yield f"No service is installed at {service.path}"
        return
    try:
        _manage(service.disable)
    except Failure as failure:
        yield str(failure)
    service.path.unlink()
    yield f"Removed {service.path}"


def describe(platform: str, config: str | None) -> Service:
    # In the foreground shunt has no supervisor of its own, so only the system restarts it.
    command = [sys.executable, "-P", "-m", "shunt", "start", "--foreground"]
    command += ["--config", config] if config else []
    return _launchd(command) if platform == "darwin" else _systemd(command)


def _systemd(command: list[str]) -> Service:
    secrets = paths.default_config().with_name("secrets.env")
    text = _UNIT.format(
        window=CRASH_WINDOW_SECONDS,
        crashes=MAX_CRASHES,
        command=" ".join(_quoted(word).replace("$", "$$") for word in command),
        environment="".join(
            f"Environment={_quoted(f'{k}={v}')}\n" for k, v in _environment().items()
        ),
        secrets=_quoted(str(secrets))[1:-1],
    )
    systemctl = ["systemctl", "--user"]
    return Service(
        platformdirs.user_config_path() / "systemd" / "user" / "shunt.service",
        text.encode(),
        [[*systemctl, "daemon-reload"], [*systemctl, "enable", "--now", "shunt.service"]],
        [*systemctl, "disable", "--now", "shunt.service"],
        f"put NAME=value lines in {secrets}",
    )


def _launchd(command: list[str]) -> Service:
    path = Path.home() / "Library" / "LaunchAgents" / f"{_LABEL}.plist"
    agent = {
        "Label": _LABEL,
        "ProgramArguments": command,
        "EnvironmentVariables": _environment(),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
    }
    return Service(
        path,
        plistlib.dumps(agent),
        [["launchctl", "bootstrap", f"gui/{os.getuid()}", str(path)]],
        ["launchctl", "bootout", f"gui/{os.getuid()}/{_LABEL}"],
        'keep the secret in a file, as in `auth = { key = "${file:PATH}" }`',
    )


def _environment() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if os.environ.get(name)}
    return paths.home_variable() | inherited


def _quoted(word: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "%": "%%"}
    return f'"{word.translate(str.maketrans(escapes))}"'


def _manage(command: Sequence[str]) -> None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise Failure(f"this system has no {command[0]}; use `shunt start` instead") from None
    if done.returncode:
        raise Failure(f"`{shlex.join(command)}` failed: {done.stderr.strip()}")
