import os

import pytest

from tests.support import clients
from tests.support.cli import PROGRAM


def launched(environment, folder, *arguments):
    own = {name: value for name, value in os.environ.items() if name.startswith("SHUNT_")}
    done = clients.run_client([PROGRAM, *arguments], folder, environment | own)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture
def claude(tmp_path):
    """Runs `shunt claude -p` with the real client, and returns what that prints."""
    environment = clients.claude_environment(tmp_path / "home")
    tools = ("--allowedTools", "Read", "Write", "Bash", "Agent")
    return lambda *words: launched(environment, tmp_path, "claude", "-p", *words, *tools)


@pytest.fixture
def codex(tmp_path):
    environment = clients.codex_environment(tmp_path / "home")
    options = ("codex", "exec", *clients.CODEX_OPTIONS)
    return lambda prompt: launched(environment, tmp_path, *options, prompt)
