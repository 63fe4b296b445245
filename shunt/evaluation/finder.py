"""`shunt eval init`: finding tasks in a repository's history, and writing them down."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import tomlkit

from shunt.config.describe import describe
from shunt.config.table import RouteTable
from shunt.control.served_models import ServedModels
from shunt.evaluation.candidates import Skip, TaskMaker
from shunt.evaluation.eval_file import Task
from shunt.evaluation.git import Commit, GitError, Repository
from shunt.evaluation.workspace import open_workspace

MAX_COMMITS = 2000
# On each side. A check that passes at random half of the time gets through once in 64.
_TRIES = 3
_CHECK_SECONDS = 600
_USUAL_ARMS = {
    "claude": ["claude-opus-5-6", "claude-sonnet-5-6"],
    "codex": ["gpt-6.3-astra", "gpt-6.2-sol"],
}
_HEADING = """\
# Tasks for `shunt eval run`. Each prompt is a commit's message: rewrite it as you would ask for the
# change, with the names that its check relies on and without the solution.
"""


class Skipped(NamedTuple):
    why: Skip
    command: str
    # What that wrote last.
    output: str


class TaskFinder:
    def __init__(self, folder: Path, check: str | None, setup: str | None) -> None:
        self._folder, self._setup = folder, setup
        self._maker = TaskMaker(folder, check)
        self.tasks: list[Task] = []
        self.is_shallow = False
        self.skipped: Counter[Skip] = Counter()
        # The latest commit that was tried and skipped, for each reason.
        self.examples: dict[Skip, Skipped] = {}

    async def search(
        self,
        limit: int,
        on_trying: Callable[[Commit, int, int], None],
        on_step: Callable[[str], None],
    ) -> None:
        """Adds to `tasks` as it goes, so a cancelled search keeps what it has found."""
        repository = await Repository.at(self._folder)
        self.is_shallow = (repository.git_folder / "shallow").exists()
        history = await repository.history(MAX_COMMITS)
        for number, commit in enumerate(history, 1):
            if len(self.tasks) >= limit:
                break
            if isinstance(task := self._maker.task_from(commit), Skip):
                self.skipped[task] += 1
                continue
            on_trying(commit, number, len(history))
            if skipped := await self._try(repository, commit, task, on_step):
                self.skipped[skipped.why] += 1
                self.examples.setdefault(skipped.why, skipped)
            else:
                self.tasks.append(task)
            on_step(f"skipped: {skipped.why}" if skipped else "kept")

    def file_text(self, repo: str, table: RouteTable, client: str) -> str:
        arms, baseline = _suggested_arms(table, client)
        runners = (self._maker.runners.get(task.id) for task in self.tasks)
        settings = {
            "repo": repo,
            "client": client,
            "arms": arms,
            "baseline": baseline,
            "setup": self._setup,
            "allow": list(dict.fromkeys(filter(None, runners))),
            "timeout_minutes": 20,
            "tasks": list(map(_task_table, self.tasks)),
        }
        return _HEADING + tomlkit.dumps({key: value for key, value in settings.items() if value})

    async def _try(
        self, repository: Repository, commit: Commit, task: Task, on_step: Callable[[str], None]
    ) -> Skipped | None:
        sides = (
            (commit.id, True, Skip.FAILS_AFTER),
            (commit.parents[0], False, Skip.PASSES_BEFORE),
        )
        for start, must_pass, wrong in sides:
            if skipped := await self._check(repository, start, task, must_pass, wrong):
                return skipped
        on_step("fails before it and passes after; repeating both")
        # One side at a time, or a check that passes every other time would look steady.
        for start, must_pass, _why in sides:
            for _ in range(_TRIES - 1):
                if skipped := await self._check(repository, start, task, must_pass, Skip.FLAKY):
                    return skipped
        return None

    async def _check(
        self, repository: Repository, start: str, task: Task, must_pass: bool, wrong: Skip
    ) -> Skipped | None:
        """As in a run whose agent does nothing."""
        assert task.check_files
        try:
            async with open_workspace(repository, start) as workspace:
                run = partial(workspace.run_script, _CHECK_SECONDS)
                if self._setup and (setup := await run(self._setup)).code != 0:
                    return Skipped(Skip.SETUP_FAILS, self._setup, setup.last_lines())
                await workspace.put_in_place(task.check_files)
                check = await run(task.check)
        except GitError as failure:
            return Skipped(Skip.COPY_FAILS, start, str(failure))
        if check.code is not None and (check.code == 0) == must_pass:
            return None
        return Skipped(
            Skip.TIMEOUT if check.code is None else wrong, task.check, check.last_lines()
        )


def _suggested_arms(table: RouteTable, client: str) -> tuple[list[str], str | None]:
    """The client's first router, against its strongest tier alone and its usual one alone."""
    served = ServedModels(describe(table), anthropic=client == "claude")
    entry = table.entries[str(served.default())] if served.routers else None
    if not (entry and (router := entry.router)):
        return list(filter(served.serves, table.named_ids()))[:3] or _USUAL_ARMS[client], None
    tiers = (tier.target for tier in (router.ceiling_tier, router.start_tier) if tier)
    plain = list(dict.fromkeys(tiers)) or router.target_ids[:2]
    return [entry.id, *plain], next(iter(plain), None)


def _task_table(task: Task) -> dict[str, object]:
    fields = task.model_dump()
    check_files = tomlkit.inline_table()
    check_files.update(fields["check_files"])
    prompt = tomlkit.string(task.prompt.replace("\r", ""), multiline="\n" in task.prompt)
    return fields | {"prompt": prompt, "check_files": check_files}
