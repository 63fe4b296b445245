"""`shunt eval init`."""

import os
import sys
import tomllib
from pathlib import Path

import pytest

from shunt.evaluation.eval_file import read_eval_file
from tests.support.cli import shunt
from tests.support.repository import Repository
from tests.support.shared import ROOT
from tests.support.turns import OPUS, SONNET

CHECK = ("--check", "sh {tests}")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    made = Repository(tmp_path / "checkout")
    monkeypatch.chdir(made.folder)
    return made


def test_it_keeps_the_commits_that_their_tests_decide(repository, tmp_path):
    start = repository.commit("Begin", {"app": "old", "tests/test_0.sh": "true"})
    message = 'Say "new" \'\'\'now"""\n\nNot $(false), \\n or \x1b[2J.'
    test = "tests/test_$(touch x) 1.sh"
    fix = repository.commit(message, {"app": "new", test: "grep new app", "tests/data": ""})
    repository.commit("Only source", {"app": "new, and more"})
    repository.commit("Only tests", {"tests/test_2.sh": "true", "README.md": "Tested"})
    repository.commit("Refactor", {"app": "new again", "tests/test_3.sh": "grep new app"})
    repository.commit("Broken", {"other": "", "tests/test_4.sh": "false"})
    every_other_time = (
        f"test -e lucky && {{ rm {tmp_path}/flag && exit 1; touch {tmp_path}/flag; }}"
    )
    repository.commit("Flaky", {"lucky": "", "tests/test_5.sh": every_other_time})
    repository.git("checkout", "-q", "-b", "side", "HEAD~1")
    repository.commit("Aside", {"side": ""})
    repository.git("checkout", "-q", "main")
    repository.git("merge", "-q", "--no-ff", "-m", "Merge", "side")
    before = repository.snapshot()

    result = shunt("eval", "init", *CHECK)
    file = read_eval_file(path := Path("shunt-eval.toml").absolute())
    [task] = file.tasks
    assert (task.prompt, task.check) == (message, f"sh '{test}'")
    assert start.startswith(task.commit) and fix.startswith(task.check_files.commit)
    assert sorted(task.check_files.paths) == ["tests/data", test]
    assert (file.arms, file.baseline) == (["claude-auto", OPUS, SONNET], OPUS)
    assert repository.snapshot() == before | {path: path.read_bytes()}
    assert "of 9, 0 kept" in result.err and "  kept" in result.err and "\x1b" not in result.err
    assert sorted(line.strip() for line in result.out.splitlines() if line[0] == " ") == [
        "1  changes no source",
        "1  merge",
        "1  no earlier commit to start from",
        "1  the check fails after it",
        "1  the check is flaky",
        "1  the check passes before it",
        "2  changes no test",
    ]
    assert "exists; move it away" in shunt("eval", "init", *CHECK).err


def test_it_says_why_it_found_none(repository):
    assert "has no commits" in shunt("eval", "init").err
    repository.commit("Begin", {"app": "old"})
    repository.commit(
        "Change", {"app": "new", "tests/test_1.sh": "cat installed && mkdir out && grep new app"}
    )
    assert "no known way to run its tests; give one with --check" in shunt("eval", "init").err
    result = shunt("eval", "init", *CHECK)
    assert result.code == 1 and "found no task in 2 commits" in result.err
    assert "cat: installed: No such file" in result.err and "Use --setup" in result.err
    assert not Path("shunt-eval.toml").exists()
    assert (
        shunt("eval", "init", *CHECK, "--setup", "touch installed", "--out", "../e.toml").code == 0
    )
    written = tomllib.loads(Path("../e.toml").read_text())
    assert (written["setup"], written["repo"]) == ("touch installed", "checkout")


def test_it_refuses_a_blank_command_and_names_a_shallow_clone(repository, tmp_path, monkeypatch):
    assert "write a shell command" in shunt("eval", "init", "--check", " ").err
    repository.commit("Begin", {"app": "old"})
    repository.commit("Change", {"app": "new", "tests/test_1.sh": "grep new app"})
    repository.git("clone", "-q", "--depth=1", repository.folder.as_uri(), "../shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    assert "git fetch --unshallow" in shunt("eval", "init", *CHECK).err


def test_it_needs_a_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert "cannot be read as a git repository" in shunt("eval", "init").err


@pytest.fixture
def own_python(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


@pytest.mark.real
def test_python_tests_need_no_check_and_import_the_copy(repository, own_python):
    repository.commit("Begin", {"src/app.py": "ANSWER = 0\n"})
    for number in (1, 2):
        test = f"import app\ndef test_it():\n    assert app.ANSWER == {number}\n"
        files = {"src/app.py": f"ANSWER = {number}\n", "tests/test_app.py": test}
        repository.commit(f"Answer {number}", files | {"tests/conftest.py": "\n" * number})
    shunt("eval", "init", "--limit", 1)
    file, runner = read_eval_file(Path("shunt-eval.toml")), "PYTHONPATH=src python -m pytest"
    assert [(t.prompt, t.check) for t in file.tasks] == [
        ("Answer 2", f"{runner} tests/test_app.py")
    ]
    assert file.allow == [runner]


@pytest.mark.real
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs this project's history")
def test_it_finds_a_task_in_this_projects_history(tmp_path, monkeypatch, own_python):
    monkeypatch.chdir(ROOT)
    result = shunt("eval", "init", "--limit", 1, "--out", tmp_path / "eval.toml")
    assert result.code == 0, result.err
    [task] = read_eval_file(tmp_path / "eval.toml").tasks
    assert task.check.startswith("python -m pytest tests/")


def test_the_arms_for_codex_are_its_own_router_and_tiers(repository):
    repository.commit("Begin", {"app": "old"})
    repository.commit("Say new", {"app": "new", "tests/test_0.sh": "grep new app"})
    assert shunt("eval", "init", *CHECK, "--agent", "codex").code == 0
    file = read_eval_file(Path("shunt-eval.toml"))
    assert (file.client, file.baseline) == ("codex", "gpt-6.3-astra")
    assert file.arms == ["codex-auto", "gpt-6.3-astra", "gpt-6.2-sol"]
