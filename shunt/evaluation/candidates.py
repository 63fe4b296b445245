"""Which commits could make a task, judged by the files that they change, and their checks."""

import re
import shlex
import subprocess
from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property
from pathlib import Path, PurePosixPath
from shutil import which

from shunt.evaluation.eval_file import MAX_TEXT_BYTES, CheckFiles, Task
from shunt.evaluation.git import Commit

TESTS = "{tests}"
# The message of a larger commit cannot say enough for anyone to repeat it.
_MAX_FILES = 30
_SHORT_ID = 12

_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|__tests__|specs?|testdata|__snapshots__)/")
_TEST_NAME = re.compile(
    r"(?:^|/)(?:tests?(?:_[^/]*)?|[^/]*(?:[_.-](?:tests?|spec)|Tests?))\.[a-z]+$"
)
_PROSE = re.compile(r"^(?:docs?|\.github)/|\.(?:md|rst|adoc)$|(?:^|/)(?:README|CHANGE|LICEN[SC]E)")
_JAVASCRIPT = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts")


class Skip(StrEnum):
    """Why a commit makes no task. Each is worded to follow a count."""

    MERGE = "merge"
    FIRST = "no earlier commit to start from"
    NO_TESTS = "changes no test"
    NO_SOURCE = "changes no source"
    TOO_LARGE = f"changes over {_MAX_FILES} files"
    UNUSABLE_TEXT = "its message or a file's name cannot be used"
    NO_RUNNER = "no known way to run its tests; give one with --check"
    COPY_FAILS = "it cannot be copied"
    SETUP_FAILS = "--setup fails"
    FAILS_AFTER = "the check fails after it"
    PASSES_BEFORE = "the check passes before it"
    TIMEOUT = "the check runs out of time"
    FLAKY = "the check is flaky"


class TaskMaker:
    def __init__(self, folder: Path, check: str | None) -> None:
        self._folder, self._check = folder, check
        # For each task's id, its check without the test files.
        self.runners: dict[str, str] = {}

    def task_from(self, commit: Commit) -> Task | Skip:
        changed = commit.written + commit.deleted
        tests = list(filter(_is_for_tests, commit.written))
        if len(commit.parents) != 1:
            return Skip.MERGE if commit.parents else Skip.FIRST
        if not tests:
            return Skip.NO_TESTS
        if all(_is_for_tests(path) or _PROSE.search(path) for path in changed):
            return Skip.NO_SOURCE
        if len(changed) > _MAX_FILES:
            return Skip.TOO_LARGE
        if not (
            0 < len(commit.message.encode()) <= MAX_TEXT_BYTES and "".join(tests).isprintable()
        ):
            return Skip.UNUSABLE_TEXT
        runnable = [path for path in tests if _TEST_NAME.search(path)] or tests
        if not (check := self._check):
            suffixes = (PurePosixPath(path).suffix for path in runnable)
            if not (suffix := next(filter(self._usual_check, suffixes), None)):
                return Skip.NO_RUNNER
            check = self._usual_check(suffix)
            runnable = [path for path in runnable if self._usual_check(Path(path).suffix) == check]
        task = Task(
            id=_name_for(commit),
            commit=commit.parents[0][:_SHORT_ID],
            prompt=commit.message,
            check=check.replace(TESTS, _as_arguments(runnable)),
            check_files=CheckFiles(commit=commit.id[:_SHORT_ID], paths=tests),
        )
        if TESTS in check:
            self.runners[task.id] = check.partition(TESTS)[0].strip()
        return task

    def _usual_check(self, suffix: str) -> str:
        if suffix == ".py":
            return f"{self._python_runner} {TESTS}"
        if suffix in _JAVASCRIPT:
            return f"npm test -- {TESTS}"
        return {".go": "go test ./...", ".rs": "cargo test"}.get(suffix, "")

    @cached_property
    def _python_runner(self) -> str:
        # `python -m` and PYTHONPATH put the copy ahead of an installed version of the package.
        path = "PYTHONPATH=src " if (self._folder / "src").is_dir() else ""
        for python in ("python", str(self._folder.absolute() / ".venv/bin/python"), "python3"):
            probe = [python, "-c", "import pytest"]
            if which(python) and not subprocess.run(probe, capture_output=True).returncode:
                return f"{path}{shlex.quote(python)} -m pytest"
        return f"{path}python3 -m unittest"


def _is_for_tests(path: str) -> bool:
    return bool(_TEST_FOLDER.search(path) or _TEST_NAME.search(path)) or (
        PurePosixPath(path).name == "conftest.py"
    )


def _as_arguments(paths: Sequence[str]) -> str:
    return shlex.join(f"./{path}" if path.startswith("-") else path for path in paths)


def _name_for(commit: Commit) -> str:
    words = re.findall(r"[a-z0-9]+", commit.message.partition("\n")[0].lower())
    return "-".join([*(word[:20] for word in words[:4]), commit.id[:7]])
