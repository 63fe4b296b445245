"""The committed completions, man pages, schema and router id keys match the code."""

import os
import re
import shutil
import subprocess

import pytest

from shunt.cli.app import COMMANDS, GROUPS
from tests.support.cli import shunt
from tests.support.shared import ROOT
from tools.generate.files import FOLDERS, generated_files

needs_man = pytest.mark.skipif(
    not (shutil.which("groff") and shutil.which("man")), reason="man or groff is not installed"
)


def rendered(name):
    done = subprocess.run(
        ["man", "--warnings=w", "-M", ROOT / "man", name],
        env=os.environ | {"MANWIDTH": "80", "LC_ALL": "C.UTF-8", "MANPAGER": "cat"},
        capture_output=True,
        text=True,
    )
    if "illegal option" in done.stderr:
        pytest.skip("this man is not man-db")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_no_file_is_stale_missing_or_left_over():
    fresh = generated_files()
    paths = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*")]
    paths += [ROOT / name for name in fresh]
    committed = {str(path.relative_to(ROOT)): path.read_text() for path in paths if path.is_file()}
    stale = sorted(name for name in committed | fresh if committed.get(name) != fresh.get(name))
    assert stale == [], "run `make generate`"


def test_help_shows_each_summary_whole_in_80_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = shunt("--help").out.partition("message and exit.\n")[2].splitlines()
    grouped = [word for heading, names in GROUPS.items() for word in (f"{heading}:", *names)]
    assert [line.strip().split("  ")[0] for line in lines if line] == grouped
    assert [line for line in lines if line.endswith("...") or len(line) > 80] == []


@needs_man
@pytest.mark.parametrize(
    "command",
    ["", *COMMANDS, "service install", "service uninstall", "eval init", "eval run", "eval report"],
)
def test_a_page_renders_cleanly_with_each_option_of_the_help(command):
    page = rendered("-".join(["shunt", *command.split()]))
    options = re.findall(r"--[a-z-]+", shunt(*command.split(), "--help").out)
    assert options
    assert [option for option in options if option not in page] == []
    assert max(map(len, page.splitlines())) <= 80


@needs_man
def test_the_config_page_gives_types_defaults_and_nested_tables():
    page = rendered("shunt.toml")
    for line in (
        'bind (string; default "127.0.0.1:3001")',
        "confidence_threshold (number, above 0, at most 1; default 0.5)",
        '[models.router] with type = "llm_classifier", mode = "escalation"',
        '[models.router.stage.tool_semantics] with type = "composite"',
        "[[server.codex_endpoint.routes]]",
        "[budget.clients.NAME]",
    ):
        assert line in page
