"""An eval file, checked against the repository and the config before any money is spent."""

import hashlib
import json
import random
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shunt.config import paths
from shunt.config.document import LoadedConfig
from shunt.config.problems import ConfigError, Problem, error
from shunt.evaluation import agents
from shunt.evaluation.arms import Arm
from shunt.evaluation.eval_file import EvalFile, Task, read_eval_file
from shunt.evaluation.git import Repository
from shunt.reports import eval_results
from shunt.reports.evals import Run

# Changing one of these makes earlier results those of another eval. Fixing `setup` does not.
_FINGERPRINTED_KEYS = {"client", "command", "client_args", "allow", "wrapper", "timeout_minutes"}


class PlannedRun(NamedTuple):
    task: Task
    arm: Arm
    repeat: int
    fingerprint: str


@dataclass(frozen=True)
class Evaluation:
    file: EvalFile
    repository: Repository
    # With their commits as full ids, since a branch may move meanwhile.
    tasks: list[Task]
    arms: list[Arm]

    @classmethod
    async def load(cls, path: Path, config: LoadedConfig) -> "Evaluation":
        """Raises `Failure`."""
        file = read_eval_file(path)
        repository = await Repository.at(path.parent / paths.expanded(file.repo))
        arms = [Arm.of(model, config, agents.APIS.get(file.agent)) for model in file.arms]
        messages = dict.fromkeys(message for arm in arms for message in arm.problems())
        problems, tasks = [error("arms", message) for message in messages], []
        for index, task in enumerate(file.tasks):
            if isinstance(found := await _resolved(task, repository), Problem):
                problems.append(found.under(f"tasks[{index}]", f'task "{task.id[:100]}"'))
            else:
                tasks.append(found)
        if problems:
            raise ConfigError(str(path), problems)
        agents.require_programs(file)
        # Called only so that it raises now for settings that every run would refuse.
        agents.invocation(file, tasks[0], arms[0], "http://127.0.0.1:0", path.parent, in_copy=False)
        return cls(file, repository, tasks, arms)

    @property
    def plan(self) -> eval_results.Plan:
        names, prompts = self.file.arms, {task.id: task.prompt for task in self.tasks}
        baseline, fingerprints = self.file.baseline or names[0], list(self._fingerprints.values())
        return eval_results.Plan(eval_results.FORMAT, names, baseline, prompts, fingerprints)

    def runs_to_make(self, repeats: int, earlier: Iterable[Run]) -> list[PlannedRun]:
        """Shuffled, with a task's arms together, so that stopping early leaves whole pairs."""
        done = {(run.fingerprint, run.repeat) for run in earlier if run.is_finished}
        groups = []
        for repeat in range(repeats):
            for task in _shuffled(self.tasks):
                keys = ((arm, self._fingerprints[task.id, arm.id]) for arm in self.arms)
                left = [
                    PlannedRun(task, a, repeat, key) for a, key in keys if (key, repeat) not in done
                ]
                groups.append(random.sample(left, len(left)))
        # A task that is partly done comes first.
        return [run for group in sorted(groups, key=len) for run in group]

    @cached_property
    def _fingerprints(self) -> dict[tuple[str, str], str]:
        # Defaults are left out, so that a key added by a later shunt voids no results.
        shared = self.file.model_dump(include=_FINGERPRINTED_KEYS, exclude_defaults=True)
        arms = {arm.id: arm.settings() for arm in self.arms}
        return {
            (task.id, name): _hashed([shared, task.model_dump(exclude_defaults=True), settings])
            for task in self.tasks
            for name, settings in arms.items()
        }


async def _resolved(task: Task, repository: Repository) -> Task | Problem:
    unknown = f"is not a commit of {repository.folder}"
    if not (start := await repository.commit_id(task.commit)):
        return error("commit", f'"{task.commit[:100]}" {unknown}')
    if not (wanted := task.check_files):
        return task.model_copy(update={"commit": start})
    if not (commit := await repository.commit_id(wanted.commit)):
        return error("check_files.commit", f'"{wanted.commit[:100]}" {unknown}')
    found = [f"{file.path}/" for file in await repository.files(commit, wanted.paths)]
    for path in wanted.paths:
        if not any(each.startswith(f"{path}/") for each in found):
            return error("check_files.paths", f'{wanted.commit[:100]} has no "{path}"')
    check_files = wanted.model_copy(update={"commit": commit})
    return task.model_copy(update={"commit": start, "check_files": check_files})


def _shuffled(tasks: list[Task]) -> list[Task]:
    return random.sample(tasks, len(tasks))


def _hashed(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
