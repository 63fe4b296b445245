"""A client's terminal interface, driven by key presses through a tmux server of its own."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep

import pytest

from tests.support import clients
from tests.support.cli import PROGRAM

_PATIENCE_SECONDS = 90
_REPEAT_SECONDS = 3


class Terminal:
    def __init__(self, socket: Path) -> None:
        self._socket = socket

    def tmux(self, *words: str | Path) -> str:
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *words]
        return subprocess.check_output(command, text=True, timeout=30)

    @property
    def screen(self) -> str:
        return self.tmux("capture-pane", "-pJ")

    def wait_for(self, text: str) -> None:
        appeared = self._becomes(text, shown=True, seconds=_PATIENCE_SECONDS)
        assert appeared, f"{text!r} never appeared:\n{self.screen}"

    def press(self, key: str) -> None:
        self.tmux("send-keys", key)

    def choose(self, question: str, key: str) -> None:
        """A dialog drops keys just after it opens, so the key is repeated while it stays open."""
        self.wait_for(question)
        deadline = monotonic() + _PATIENCE_SECONDS
        while monotonic() < deadline:
            self.press(key)
            if self._becomes(question, shown=False, seconds=_REPEAT_SECONDS):
                return
        raise AssertionError(f"{key} does not answer {question!r}:\n{self.screen}")

    def enter(self, line: str) -> None:
        """An Enter that arrives together with the text would be taken for part of a paste."""
        self.tmux("send-keys", "-l", line)
        self.wait_for(line)
        self.press("Enter")

    def _becomes(self, text: str, *, shown: bool, seconds: float) -> bool:
        deadline = monotonic() + seconds
        while (text in self.screen) != shown:
            if monotonic() > deadline:
                return False
            sleep(0.05)
        return True


@contextmanager
def launched(
    arguments: Sequence[str], folder: Path, environment: Mapping[str, str], proxy: str
) -> Iterator[Terminal]:
    """Runs `shunt` in `folder`. What the client would send to its maker goes to `proxy`."""
    if not shutil.which("tmux"):
        pytest.skip("tmux drives the terminal interface")
    own = {name: value for name, value in os.environ.items() if name.startswith("SHUNT_")}
    variables = {**environment, **own, "TERM": "xterm", "LANG": "C.UTF-8", "HTTPS_PROXY": proxy}
    command = ["env", "-i", *map("=".join, variables.items()), str(PROGRAM), *arguments]
    # A socket's path must be short.
    with TemporaryDirectory() as sockets:
        terminal = Terminal(Path(sockets, "tmux"))
        # `cat` keeps the screen for the failure message if the client exits.
        line = f"{shlex.join(command)}; cat"
        terminal.tmux("new-session", "-d", "-x", "200", "-y", "200", "-c", folder, line)
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")


@contextmanager
def claude_terminal(folder: Path, home: Path, proxy: str, *options: str) -> Iterator[Terminal]:
    """`shunt claude` at its first prompt, in the mode that asks for permissions."""
    environment = clients.claude_environment(home)
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {str(folder): {"hasTrustDialogAccepted": True}},
    }
    (home / ".claude.json").write_text(json.dumps(state))
    # Auto mode needs a safety check that only the real API makes.
    (home / ".claude").mkdir(exist_ok=True)
    (home / ".claude" / "settings.json").write_text(json.dumps({"useAutoModeDuringPlan": False}))
    arguments = ["claude", "--permission-mode", "default", *options]
    with launched(arguments, folder, environment, proxy) as terminal:
        terminal.wait_for("manual mode on")
        yield terminal
