"""Replacing this process with any agent, its base-URL variables pointing at the daemon."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from shunt.config import paths
from shunt.control import (
    claude,
    claude_defaults,
    claude_settings,
    launch,
    model_choice,
    proxy,
    remote,
)
from shunt.control.claude import CUSTOM_HEADERS, PLACEHOLDER_KEY, headers_with_token
from shunt.control.discovery import DaemonInfo, config_warnings, discover_daemon
from shunt.control.gateway_check import BaseUrlSetting, authority_of, receivers
from shunt.control.served_models import ServedModels
from shunt.failure import Failure

_DOTENV_URL = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+_(?:BASE_URL|API_BASE))[ \t]*=[ \t]*["']?([^\s"']+)""",
    re.MULTILINE,
)


class _Api(NamedTuple):
    anthropic: bool
    url_variables: tuple[str, ...]
    # The first is the one that every agent reads.
    key_variables: tuple[str, ...]


_APIS = (
    _Api(
        anthropic=True,
        url_variables=("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    _Api(
        anthropic=False,
        url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        key_variables=("OPENAI_API_KEY",),
    ),
)


def run(command: Sequence[str], note: Callable[[str], None]) -> NoReturn:
    """Executes the command. `note` shows a line on stderr."""
    # These two need more than variables.
    if command[0] == "claude":
        launch.run("claude", command[1:], note)
    if command[0] == "codex":
        launch.run("codex", command[1:], note)
    if not (program := shutil.which(command[0])):
        problem = "is not a program" if os.sep in command[0] else "is not on the PATH"
        raise Failure(f"`{command[0]}` {problem}")
    launch.warn(note, remote.cleartext_warning())
    daemon, name = discover_daemon(start=True), Path(command[0]).name
    for warning in (*config_warnings(), _pi_warning(daemon) if name == "pi" else None):
        launch.warn(note, warning)
    environment = _environment_for(name, daemon)
    try:
        launch.execute(program, command, environment)
    except OSError as error:
        raise Failure(f"`{command[0]}` cannot be run: {error.strerror}") from None


def _environment_for(name: str, daemon: DaemonInfo) -> dict[str, str]:
    environment = claude_defaults.remove_inherited_defaults(os.environ)
    environment |= proxy.exemptions(daemon.url, os.environ)
    for api in _APIS:
        _require_no_other_receiver(api, daemon)
        for variable in api.url_variables:
            environment.pop(variable, None)
    environment |= _base_urls(name, daemon.url) | _build_claude_variables(daemon)
    # pi ignores the base URLs, and would take a key or a token straight to the vendor.
    return environment if name == "pi" else environment | _credentials(daemon, environment)


def _build_claude_variables(daemon: DaemonInfo) -> dict[str, str]:
    """For a command that starts Claude Code itself, as the Agent SDK does."""
    served = ServedModels(daemon.tables, anthropic=True)
    model = os.environ.get(claude.MODEL)
    if not model or served.has(model):
        try:
            model = model_choice.choose(served, claude.model_requests(daemon, [])).model
        except Failure:
            # The command may be an agent for another API, which needs no model for Claude Code.
            model = None
    choice, user = served.choice(model), claude_settings.read_user_settings({})
    variables = claude.build_shell_variables(daemon, choice, user)
    return variables | claude.build_header_variable(daemon, choice, user, os.environ)


def _base_urls(name: str, url: str) -> dict[str, str]:
    urls = {"ANTHROPIC_BASE_URL": url, "OPENAI_API_BASE": f"{url}/v1"}
    # aider's own settings override these two, but not OPENAI_BASE_URL. If they name a gateway,
    # that variable would send the gateway's key to shunt.
    if name != "aider":
        urls["OPENAI_BASE_URL"] = f"{url}/v1"
    # Unlike Anthropic's SDKs, opencode does not add the version.
    if name == "opencode":
        urls["ANTHROPIC_BASE_URL"] = f"{url}/v1"
    return urls


def _credentials(daemon: DaemonInfo, environment: Mapping[str, str]) -> dict[str, str]:
    """Agents start only with a key, and most can send a client token only as that key."""
    token, added = remote.token(), {}
    for api in _APIS:
        has_key = any(map(environment.get, api.key_variables))
        passes_through = bool(receivers(daemon, anthropic=api.anthropic))
        if token and not (has_key and passes_through):
            added[api.key_variables[0]] = token
        elif not (has_key or passes_through):
            added[api.key_variables[0]] = PLACEHOLDER_KEY
    if token:
        added[CUSTOM_HEADERS] = headers_with_token(environment, daemon, token)
    return added


def _require_no_other_receiver(api: _Api, daemon: DaemonInfo) -> None:
    """Any agent may ask for any id, so a gateway must be the only host that can get its key."""
    for where, variable, url in _urls_set():
        setting = BaseUrlSetting(where, variable, url, api.anthropic)
        if variable in api.url_variables and setting.other_receivers(daemon):
            raise Failure(setting.error_message())


def _urls_set() -> Iterator[tuple[str, str, str]]:
    """Many agents read `.env` too, and would take its key but not its address."""
    yield from (("the shell", name, value) for name, value in os.environ.items() if value)
    with suppress(OSError):
        if (file := Path(".env")).is_file():
            for name, url in _DOTENV_URL.findall(file.read_text("utf-8-sig", "replace")):
                yield ".env", name, url


def _pi_warning(daemon: DaemonInfo) -> str | None:
    folder = paths.expanded(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")
    with suppress(OSError):
        text = (folder / "models.json").read_text(errors="replace")
        if authority_of(daemon.url) in text.replace("localhost", "127.0.0.1"):
            return None
    return (
        f"pi reads no base-URL variable, and {folder / 'models.json'} has no provider at "
        f"{daemon.url}, so it will go around shunt; see docs/agents.md"
    )
