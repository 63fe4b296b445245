"""Keys typed into each real shell on a terminal, and the arguments that `shunt` then gets."""

import os
import select
import shlex
import shutil
import subprocess

import pytest

from tests.support.cli import PROGRAM
from tests.support.shared import ROOT

FOLDER = shlex.quote(str(ROOT / "completions"))
SHELLS = {
    "bash": (["--norc", "--noprofile"], f"source {FOLDER}/shunt.bash"),
    "zsh": (["-f"], f"fpath=({FOLDER} $fpath); autoload compinit; compinit -u -D"),
    "fish": (["--no-config"], f"source {FOLDER}/shunt.fish"),
}
RECORDER = f"""#!/bin/sh
[ "$1" = __ids ] && exec {shlex.quote(str(PROGRAM))} "$@"
printf '%s\\n' "$@" > arguments
printf 'ran: shunt\\n'
"""
ODD_ID = "odd$(touch${IFS}ran)`touch${IFS}ran`(touch);'*\"\\"
CONFIG = f"""
[[models]]
id = "claude-mine"
router = {{ type = "random", targets = ["qwen3:8b", "claude-big", '''{ODD_ID}'''] }}
"""
CASES = {
    "doc\t": ["doctor"],
    "--ver\t": ["--version"],
    "service un\t": ["service", "uninstall"],
    "service install --co\t": ["service", "install", "--config"],
    "replay --exp\t": ["replay", "--explain"],
    "check --format g\t": ["check", "--format", "github"],
    "stats --json --by=d\t": ["stats", "--json", "--by=day"],
    "init --preset oll\t": ["init", "--preset", "ollama"],
    "check my\t": ["check", "my other.toml"],
    "start --config=my\t": ["start", "--config=my other.toml"],
    "replay a.jsonl my\t": ["replay", "a.jsonl", "my other.toml"],
    "start --capture sa\tx": ["start", "--capture", "saved/x"],
    "start --bind my\t": ["start", "--bind", "my"],
    "stop my\t": ["stop", "my"],
    "force cl\t": ["force", "claude-big"],
    "force --session s qwen3:\t": ["force", "--session", "s", "qwen3:8b"],
    "force od\t": ["force", ODD_ID],
    "replay --model \t": ["replay", "--model", "claude-mine"],
    "tune --model=cl\t": ["tune", "--model=claude-mine"],
    "tune --config my\t--model \t": ["tune", "--config", "my other.toml", "--model", "elsewhere"],
}


def read_until(terminal, marker):
    seen = b""
    while marker not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 65536)


@pytest.fixture
def folder(tmp_path, home):
    (home / "config.toml").write_text(CONFIG)
    (tmp_path / "my other.toml").write_text('[[models]]\nid = "elsewhere"\nrouter.type = "noop"')
    (tmp_path / "saved").mkdir()
    (tmp_path / "sample.txt").touch()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "shunt").write_text(RECORDER)
    (tmp_path / "bin" / "shunt").chmod(0o755)
    return tmp_path


@pytest.fixture(params=SHELLS)
def terminal(request, folder, home):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")
    options, set_up = SHELLS[request.param]
    # Without this folder, fish starts a background job that parses every man page.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    environment = {
        "HOME": str(home),
        "SHUNT_HOME": str(home),
        "PATH": f"{folder / 'bin'}:{os.defpath}",
        "TERM": "vt100",
    }
    ours, theirs = os.openpty()
    shell = subprocess.Popen(
        [program, *options, "-i"],
        cwd=folder,
        env=environment,
        preexec_fn=lambda: os.login_tty(theirs),
    )
    os.close(theirs)
    try:
        os.write(ours, f"{set_up}; shunt\n".encode())
        read_until(ours, b"ran: shunt")
        yield ours
    finally:
        os.close(ours)
        shell.kill()
        shell.wait()


def test_tab_completes_commands_options_files_choices_and_ids(terminal, folder):
    got = {}
    for keys in CASES:
        os.write(terminal, f"shunt {keys}\n".encode())
        read_until(terminal, b"ran: shunt")
        got[keys] = (folder / "arguments").read_text().splitlines()
    assert got == CASES
    assert not (folder / "ran").exists()
