"""Replacing this process with a client, or printing the variables that a client needs."""

import os
import shlex
import shutil
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NoReturn

from shunt.config import paths
from shunt.control import claude, claude_defaults, claude_settings, model_choice, proxy, remote
from shunt.control.client_versions import PACKAGES, Client
from shunt.control.discovery import DaemonInfo, config_warnings, discover_daemon
from shunt.control.model_choice import ModelRequests
from shunt.control.remote import TOKEN_VARIABLE, cleartext_warning
from shunt.control.served_models import ModelChoice, ServedModels
from shunt.failure import Failure
from shunt.wire.ids import EFFORT_HEADER

Shell = Literal["sh", "bash", "zsh", "fish", "powershell"]

_UNSET_COMMANDS = {"fish": "set -e {};", "powershell": "Remove-Item Env:{}"}


def run(name: Client, arguments: Sequence[str], note: Callable[[str], None]) -> NoReturn:
    """Executes the client. `note` shows a line on stderr."""
    program = find_client(name)
    warn(note, cleartext_warning())
    daemon, token = discover_daemon(start=True), remote.token()
    inherited = claude_defaults.remove_inherited_defaults(os.environ)
    added: Mapping[str, str] = {}
    if name == "claude":
        choice = _choose_model(
            daemon, claude.model_requests(daemon, arguments), note, anthropic=True
        )
        command, added = claude.command(daemon, arguments, token, choice)
        if claude.key_would_hide_login(daemon, choice):
            del inherited[claude.API_KEY]
        warn(note, claude.gateway_warning(daemon))
        warn(note, claude.get_saved_model_warning(daemon))
    else:
        from shunt.control import codex

        # With an option that bypasses shunt, Codex keeps its own choice of model.
        choice = ModelChoice(None, None, uses_client_login=False)
        if not codex.bypassing_option(arguments):
            choice = _choose_model(daemon, codex.model_requests(arguments), note, anthropic=False)
        command = codex.command(daemon, arguments, token, note, choice, paths.state_folder())
        warn(note, codex.get_saved_model_warning(daemon))
        # Set even if no proxy variable is, since Codex also reads variables from its own file.
        added = proxy.exemptions(daemon.url, os.environ)
    execute(program, command, {**inherited, **added})


def execute(program: str, command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    # Python ignores SIGPIPE, and the client would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(program, list(command), environment)


def _choose_model(
    daemon: DaemonInfo,
    asked: ModelRequests,
    note: Callable[[str], None],
    *,
    anthropic: bool,
    announce_default: bool = True,
) -> ModelChoice:
    """Tells the user which model, and why. Raises `Failure` if the client can use none."""
    for warning in config_warnings():
        warn(note, warning)
    served = ServedModels(daemon.tables, anthropic=anthropic)
    chosen = model_choice.choose(served, asked)
    if announce_default or not chosen.is_default:
        note(f"shunt: using {chosen}")
    if asked.picks_session and not asked.flag and len(served.routers) > 1:
        note("note: the session that you pick will use this model; give its id to keep its router")
    return served.choice(chosen.model)


def find_client(name: Client) -> str:
    if not (program := shutil.which(name)):
        fix = f"`npm install -g {PACKAGES[name]}` installs it"
        raise Failure(f"`{name}` is not on the PATH; {fix}")
    return program


def exports(shell: Shell | None, note: Callable[[str], None]) -> Iterator[str]:
    warn(note, cleartext_warning())
    daemon = discover_daemon(start=False)
    warn(note, claude.gateway_warning(daemon))
    warn(note, claude.get_saved_model_warning(daemon))
    kind = shell or Path(os.environ.get("SHELL", "sh")).name
    # This often runs as a shell starts, where a line about the usual model would be noise.
    asked = claude.model_requests(daemon, [])
    choice = _choose_model(daemon, asked, note, anthropic=True, announce_default=False)
    if claude.key_would_hide_login(daemon, choice):
        warn(note, f"Claude Code will use ${claude.API_KEY} and not your plan; unset it here")
    variables = claude.build_connection_variables(daemon, {}, choice)
    user = claude_settings.read_user_settings({})
    variables |= claude.build_shell_variables(daemon, choice, user)
    inherited = os.environ.keys() - claude_defaults.remove_inherited_defaults(os.environ).keys()
    for name in sorted(inherited - variables.keys()):
        yield _UNSET_COMMANDS.get(kind, "unset {}").format(name)
    for name, value in variables.items():
        yield _assignment(kind, name, value)
    yield from _export_headers(kind, daemon, claude.build_custom_headers(daemon, choice, user, ""))


def _export_headers(shell: str, daemon: DaemonInfo, headers: str) -> Iterator[str]:
    present = os.environ.get(claude.CUSTOM_HEADERS, "")
    if remote.token():
        text = f"{headers}\n{daemon.token_header}: ".lstrip()
        yield _assignment(shell, claude.CUSTOM_HEADERS, text, TOKEN_VARIABLE)
    # The user's own headers may hold secrets, so they cannot be printed together with shunt's.
    elif headers != present and all(h.startswith(EFFORT_HEADER) for h in present.splitlines()):
        yield _assignment(shell, claude.CUSTOM_HEADERS, headers)


def warn(note: Callable[[str], None], warning: str | None) -> None:
    if warning:
        note(f"warning: {warning}")


def _assignment(shell: str, name: str, text: str, variable: str = "") -> str:
    """Sets `name` to `text`, followed by the value of `variable`, which is never printed."""
    if shell == "powershell":
        quoted = "".join(2 * char if char in "'\u2018\u2019\u201a\u201b" else char for char in text)
        return f"$env:{name} = '{quoted}'" + (variable and f" + $env:{variable}")
    reference = variable and f'"${variable}"'
    if shell == "fish":
        quoted = text.replace("\\", "\\\\").replace("'", "\\'")
        return f"set -gx {name} '{quoted}'{reference};"
    return f"export {name}={shlex.quote(text)}{reference}"
