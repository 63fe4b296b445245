"""One run: a fresh copy, the agent under one arm, and then the check."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import trio

from shunt.evaluation import agents, private_daemon
from shunt.evaluation.arms import Arm
from shunt.evaluation.eval_file import EvalFile, Task
from shunt.evaluation.git import GitError, Repository
from shunt.evaluation.meter import Meter
from shunt.evaluation.processes import Finished
from shunt.evaluation.reaper import KILLED_BY_SIGNAL
from shunt.evaluation.workspace import Workspace, open_workspace
from shunt.reports.evals import Run, Status

# A run that times out after losing this share of its time to the provider is an error.
_MAX_LOST_SHARE = 1 / 3
# A wrapper may first have to fetch its image.
_PROBE_SECONDS = 600
# The program that a check begins with, unless it is in the copy, where the agent may yet write it.
_PROGRAM = re.compile(r"\s*(?:\w+=[\w./:-]* +)*(\w[\w.+-]*|/[\w./+-]+)(?: |\Z)")


@dataclass
class Attempt:
    """Until `perform` has got to the end, its result is `stopped`."""

    file: EvalFile
    task: Task
    arm: Arm
    repeat: int
    fingerprint: str
    meter: Meter
    step: Literal["setup", "agent", "check"] = "setup"
    status: Status = "stopped"
    reason: str = ""
    # What the command that failed wrote last. It is shown, and never stored.
    output: str = ""
    # It failed in the agent's phase, as the runs after it probably would too.
    is_unserved: bool = False
    seconds: float = 0

    @property
    def result(self) -> Run:
        meter = self.meter
        return Run(
            task=self.task.id,
            arm=self.arm.id,
            status=self.status,
            cost_usd=None if meter.unpriced else meter.spent_usd,
            turns=meter.turns,
            seconds=round(self.seconds, 3),
            repeat=self.repeat,
            reason=self.reason,
            fingerprint=self.fingerprint,
        )

    async def perform(self, repository: Repository, may_spend: Callable[[], bool]) -> None:
        try:
            async with open_workspace(repository, self.task.commit) as workspace:
                wrapper = agents.filled(self.file.wrapper, self.task, self.arm, workspace.folder)
                if await self._prepare(workspace, wrapper):
                    agent = await self._run_agent(workspace, may_spend)
                    if agent and self._can_be_judged(agent):
                        await self._check(workspace, wrapper, agent)
        except (GitError, OSError) as failure:
            self._end("error", f"the copy could not be prepared: {failure}")

    async def _prepare(self, workspace: Workspace, wrapper: list[str]) -> bool:
        run, script = workspace.run_script, self.file.setup
        if script and (setup := await run(self.file.timeout_seconds, script)).code != 0:
            return self._end("error", f"setup {setup.ending}", setup)
        # Either would otherwise pass for a failing check, once the agent has been paid.
        if wrapper and (trial := await run(_PROBE_SECONDS, "true", wrapper)).code != 0:
            return self._end("error", f"the wrapper {trial.ending}", trial)
        if program := _PROGRAM.match(self.task.check):
            found = await run(_PROBE_SECONDS, f"command -v {program[1]}", wrapper)
            if found.code != 0:
                where = " inside the wrapper" if wrapper else ""
                return self._end("error", f"the check's `{program[1]}` is not found{where}")
        return True

    async def _run_agent(
        self, workspace: Workspace, may_spend: Callable[[], bool]
    ) -> Finished | None:
        """None if the agent had to be stopped."""
        self.step = "agent"
        (workspace.folder / agents.CHECK_SCRIPT).write_text(self.task.check, encoding="utf-8")
        agent, working = None, trio.CancelScope()

        def may_go_on() -> bool:
            if not (allowed := may_spend() and not self.meter.unpriced):
                working.cancel()
            return allowed

        daemon = private_daemon.serving(
            self.arm.config, workspace.scratch, self.meter.record, may_go_on
        )
        async with daemon as url:
            places = url, workspace.folder
            # It may run Codex, for its model list.
            command = await trio.to_thread.run_sync(
                agents.invocation, self.file, self.task, self.arm, *places
            )
            began = trio.current_time()
            with working:
                agent = await workspace.run(self.file.timeout_seconds, *command)
            self.seconds = trio.current_time() - began
        if model := self.meter.unpriced:
            self._end("error", f'the agent called "{model}", which has no price')
        elif working.cancel_called:
            self._end("stopped", "--max-usd was reached")
        else:
            return agent
        return None

    def _can_be_judged(self, agent: Finished) -> bool:
        if problem := self._why_unserved(agent):
            self.is_unserved = True
            return self._end("error", problem, agent)
        return agent.code is not None or self._end("unsolved", "the agent ran out of time")

    def _why_unserved(self, agent: Finished) -> str | None:
        """Why the run says nothing about its arm."""
        meter = self.meter
        if cause := meter.outage or (not meter.turns and meter.last_failure):
            return cause
        if agent.code is None and meter.lost_seconds > self.seconds * _MAX_LOST_SHARE:
            return "the agent ran out of time, much of it spent waiting for the provider"
        if (agent.code or 0) > KILLED_BY_SIGNAL:
            return f"the agent was killed, and {agent.ending}"
        # The user's own command may have had no need of a model.
        if not meter.turns and (agent.code or not self.file.command):
            return f"the agent {agent.ending} before any reply from a model"
        return None

    async def _check(self, workspace: Workspace, wrapper: list[str], agent: Finished) -> None:
        self.step = "check"
        if self.task.check_files:
            await workspace.put_in_place(self.task.check_files)
        check = await workspace.run_script(self.file.timeout_seconds, self.task.check, wrapper)
        if check.code == 0:
            self._end("solved", "")
        elif agent.code:
            self._end("unsolved", f"the check {check.ending}; the agent {agent.ending}", agent)
        else:
            self._end("unsolved", f"the check {check.ending}", check)

    def _end(self, status: Status, reason: str, command: Finished | None = None) -> bool:
        """Returns False: the run goes no further."""
        self.status, self.reason = status, reason
        self.output = command.last_lines(self.arm.secrets) if command else ""
        return False
