"""The installed command, with stdin, stdout and stderr in the states that a shell leaves them."""

import os
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest

from shunt.cli.layout import folded
from tests.support.cli import PROGRAM, installed

# The first two bypass Typer.
COMMANDS = ["status", "statusline", "stats", "--help"]
FULL = Path("/dev/full")
MISSPELT = "[server]\nmax_concurent_requests = 1\n"


@pytest.fixture(params=["", "1"], ids=["buffered", "unbuffered"])
def buffering(request, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", request.param)


def writing_to(stdout, command):
    done = subprocess.run(
        [PROGRAM, command], stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE
    )
    return done.returncode, done.stderr.decode()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_reader_that_left_gets_no_complaint(buffering, command):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert writing_to(pipe, command) == (1, "")


@pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_error(buffering):
    with FULL.open("w") as full:
        assert writing_to(full, "stats") == (1, "error: [Errno 28] No space left on device\n")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("replay - <&-", (1, "", "error: -: it is empty\n")),
        ("statusline <&-", (0, "shunt: daemon down; run `shunt start`\n", "")),
        ("export --format csv >&-", (0, "", "")),
        ("stop 2>&-", (3, "", "")),
    ],
)
def test_a_closed_stream_is_an_empty_one(line, expected):
    done = subprocess.run(["sh", "-c", f'"$0" {line}', PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == expected


def test_ctrl_c_prints_no_traceback():
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen([PROGRAM, "statusline"], **pipes) as command:
        # More than a pipe holds, so the command is reading by the time this returns.
        command.stdin.write(b" " * 2**21)
        command.stdin.flush()
        command.send_signal(signal.SIGINT)
        assert (command.communicate()[1], command.returncode) == (b"", 130)


def test_an_error_is_folded_on_a_terminal_and_whole_in_a_pipe(home, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    (home / "config.toml").write_text(MISSPELT)
    ours, theirs = os.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "w") as terminal:
        subprocess.run([PROGRAM, "routes"], stderr=terminal)
        shown = b""
        while not shown.endswith(b"?\r\n"):
            shown += screen.read(4096)
    problem = "  server.max_concurent_requests: unknown key; did you mean"
    assert shown.decode().splitlines()[-2:] == [problem, '    "max_concurrent_requests"?']
    assert installed("routes").err.endswith(f'{problem} "max_concurrent_requests"?\n')


def test_folding_leaves_a_table_fit_to_paste(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    lines = folded(["  [upstream]", '  base_url = "https://gateway.example"'])
    assert tomllib.loads("\n".join(lines)) == {"upstream": {"base_url": "https://gateway.example"}}
