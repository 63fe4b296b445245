"""The command that has an agent do one task unattended, and what that agent is allowed."""

import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from shunt.config.describe import describe
from shunt.control import claude, claude_settings, client, codex, launch, proxy
from shunt.control.discovery import DaemonInfo
from shunt.control.gateway_check import BaseUrlSetting, require_known_gateway
from shunt.evaluation.arms import Arm
from shunt.evaluation.eval_file import PLACEHOLDER, EvalFile, Task
from shunt.failure import Failure
from shunt.wire.api import Kind

APIS: dict[str, Kind] = {"claude": "anthropic", "codex": "responses"}
# In the copy. Claude Code's rules cannot allow a check that has a subshell or a loop.
CHECK_SCRIPT = ".git/shunt-check"
PERMISSIONS = {
    "claude": "Claude Code may edit the copy, and run the check and the commands in `allow`. "
    "Those run the agent's code with your rights.",
    "codex": "Codex may run any command in its own sandbox, which reads your files, writes only "
    "to the copy and temporary folders, and has no network. The check runs the agent's code with "
    "your rights.",
    "command": "The agent is your own command, and shunt does not restrict it.",
}

_CLAUDE_OPTIONS = (
    *("-p", "--restricted", "--strict-mcp-config", "--no-session-persistence"),
    *("--permission-mode", "acceptEdits", "--add-dir", "."),
    *("--tools", "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,Write"),
)
_NOTICE = (
    "Nobody can answer questions or approve commands. Besides read-only commands, you may run "
    "the following, with any further arguments. The second runs the first, in case that is "
    "refused. Tests that they name may not exist yet.\n"
)
_CLAUDE_VARIABLES = {
    # In restricted mode, the project's CLAUDE.md is read only as that of an added folder.
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}
_CODEX_OPTIONS = ("exec", "--ephemeral", "--ignore-user-config", "--ignore-rules")
# As settings rather than flags, so that `client_args` can override them.
_CODEX_SETTINGS = (
    'sandbox_mode="workspace-write"',
    'approval_policy="never"',
    'web_search="disabled"',
    "analytics.enabled=false",
    "check_for_update_on_startup=false",
    "features.plugins=false",
)


class Invocation(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]
    stdin: str = ""


def require_programs(file: EvalFile) -> None:
    """A wrapper may have programs that this machine lacks, and a path may be in the copy."""
    if not (words := file.wrapper or file.command):
        launch.find_client(file.client)
    elif "/" not in words[0] and not shutil.which(words[0]):
        raise Failure(f"`{words[0]}` is not on the PATH")


def invocation(
    file: EvalFile, task: Task, arm: Arm, url: str, folder: Path, *, in_copy: bool = True
) -> Invocation:
    """Raises `Failure` if the user's settings would bypass shunt or misdirect a credential.

    Files that the client needs are written to `folder`, unless `in_copy` is false.
    """
    daemon = DaemonInfo(
        url, describe(arm.table), is_for_eval=True, other_addresses=_users_daemon(arm)
    )
    extra = filled(file.client_args, task, arm, folder)
    if file.command:
        own = _own_command(daemon, arm, task, [*filled(file.command, task, arm, folder), *extra])
    elif file.client == "claude":
        own = _claude(daemon, arm, task, file.allow, extra)
    else:
        own = _codex(daemon, arm, task, extra, folder if in_copy else None)
    return own._replace(arguments=filled(file.wrapper, task, arm, folder) + own.arguments)


def filled(words: list[str], task: Task, arm: Arm, folder: Path) -> list[str]:
    """In one pass, so that a prompt which holds a placeholder stays as it is."""
    values = {"prompt": task.prompt, "model": arm.id, "workspace": str(folder)}
    return [PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in words]


def _claude(
    daemon: DaemonInfo, arm: Arm, task: Task, allow: list[str], extra: list[str]
) -> Invocation:
    # Restricted mode ignores the user's settings, and their login may be there.
    user = claude_settings.read_settings(claude_settings.get_user_settings_file())
    settings = {key: user[key] for key in ("apiKeyHelper",) if key in user}
    commands = [task.check, f"sh {CHECK_SCRIPT}", *allow]
    rules = [f"Bash({_escaped(command)}{more})" for command in commands for more in ("", " *")]
    settings["permissions"] = {"allow": rules}
    notice = _NOTICE + "\n".join(commands)
    options = [*_CLAUDE_OPTIONS, "--append-system-prompt", notice]
    arguments, variables = claude.command(
        daemon, ["--settings", json.dumps(settings), *options, *extra], token="", choice=arm.choice
    )
    own = {name: str(value) for name, value in claude_settings.get_env(user).items()}
    # The client would take it for a slash command.
    prompt = f"Task: {task.prompt}" if task.prompt.lstrip().startswith("/") else task.prompt
    return Invocation(arguments, own | _CLAUDE_VARIABLES | variables, prompt)


def _codex(
    daemon: DaemonInfo, arm: Arm, task: Task, extra: list[str], copy: Path | None
) -> Invocation:
    settings = [word for setting in _CODEX_SETTINGS for word in ("-c", setting)]
    arguments = [*settings, *_CODEX_OPTIONS, *extra, "-"]
    command = codex.command(
        daemon, arguments, "", lambda _: None, arm.choice, copy and copy / ".git"
    )
    # A wrapper may have the copy at another path.
    command = [word.replace(f'_json="{copy}/', '_json="') for word in command]
    return Invocation(command, proxy.exemptions(daemon.url, os.environ), task.prompt)


def _own_command(daemon: DaemonInfo, arm: Arm, task: Task, arguments: list[str]) -> Invocation:
    for name, anthropic in (("ANTHROPIC_BASE_URL", True), ("OPENAI_BASE_URL", False)):
        if url := os.environ.get(name):
            require_known_gateway(daemon, BaseUrlSetting("the shell", name, url, anthropic))
    user = claude_settings.read_user_settings({})
    variables = claude.build_shell_variables(daemon, arm.choice, user) | {
        "ANTHROPIC_BASE_URL": daemon.url,
        "OPENAI_BASE_URL": f"{daemon.url}/v1",
        "SHUNT_EVAL_PROMPT": task.prompt,
    }
    return Invocation(arguments, variables | proxy.exemptions(daemon.url, os.environ))


def _users_daemon(arm: Arm) -> tuple[str, ...]:
    """Its addresses, at which a client may point already."""
    return arm.table.server.bind, *([found["url"]] if (found := client.find()) else [])


def _escaped(command: str) -> str:
    """For Claude Code's permission rules."""
    return command.replace("\\", "\\\\").replace("(", "\\(").replace(")", "\\)")
