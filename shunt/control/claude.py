"""Pointing Claude Code at the daemon, through `--settings` and environment variables."""

import json
import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from shunt.config import paths
from shunt.control import claude_defaults, claude_sessions, proxy, saved_model
from shunt.control.claude_defaults import UserSettings
from shunt.control.claude_settings import (
    get_env,
    get_option_value,
    get_user_settings_file,
    has_saved_login,
    has_status_line,
    list_project_files,
    merge_variables,
    read_layers,
    read_settings,
    read_user_settings,
)
from shunt.control.client import Json
from shunt.control.discovery import DaemonInfo
from shunt.control.gateway_check import BaseUrlSetting, authority_of
from shunt.control.model_choice import ModelRequests, NamedModel, short_path
from shunt.control.served_models import ModelChoice, ServedModels
from shunt.failure import Failure
from shunt.wire.ids import EFFORT_HEADER

BASE_URL = "ANTHROPIC_BASE_URL"
CUSTOM_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
API_KEY = "ANTHROPIC_API_KEY"
MODEL = "ANTHROPIC_MODEL"
# Some clients start only with a credential, even if no upstream needs one.
PLACEHOLDER_KEY = "shunt-placeholder"

_PICKER_ENTRY = "ANTHROPIC_CUSTOM_MODEL_OPTION"
_DISCOVERY = "CLAUDE_CODE_ENABLE_GATEWAY_MODEL_DISCOVERY"
_LOGIN_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_CREDENTIALS = (API_KEY, "ANTHROPIC_AUTH_TOKEN", _LOGIN_TOKEN)
# With one of these clouds switched on, the client ignores its base URL.
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_CLOUD_SWITCHES = tuple(f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLOUDS)
_TRUE_WORDS = ("1", "true", "yes", "on")
# With this set, the client connects to that socket and not to its base URL's port.
_SOCKET = "ANTHROPIC_UNIX_SOCKET"
SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD", "HEADERS")


def model_requests(daemon: DaemonInfo, arguments: Sequence[str]) -> ModelRequests:
    given, rest = _extract_settings(list(arguments))
    options = _get_options(rest)
    flag = get_option_value(options, "--model")
    session = get_option_value(options, "--resume", "-r")
    return ModelRequests(
        Path.cwd(),
        NamedModel(flag, "from --model") if flag else None,
        claude_sessions.resumed_model(options, session),
        list(_models_in_settings(daemon, given)),
        picks_session=not session and bool({"--resume", "-r"} & set(options)),
    )


def build_connection_variables(
    daemon: DaemonInfo, given: Json, choice: ModelChoice
) -> dict[str, str]:
    """The variables that point the client at the daemon. `given` are those from `--settings`."""
    if conflict := next(conflicts(daemon, given), None):
        raise Failure(conflict)
    served = ServedModels(daemon.tables, anthropic=True)
    layers = read_layers(given)
    logged_in = any(layer.variables.get(name) for layer in layers for name in _CREDENTIALS)
    # A placeholder would hide a subscription from the models that /model can switch to.
    logged_in = logged_in or (served.any_uses_login and has_saved_login())
    needs_placeholder = not (choice.uses_client_login or logged_in)
    values = {BASE_URL: daemon.url}
    if needs_placeholder:
        values["ANTHROPIC_AUTH_TOKEN"] = PLACEHOLDER_KEY
    if proxy.variable_set(effective := merge_variables(layers)):
        values |= proxy.exemptions(daemon.url, effective)
    return values


def build_model_variables(
    daemon: DaemonInfo, choice: ModelChoice, user: UserSettings, overrides: Mapping[str, str]
) -> dict[str, str]:
    """The variables that select the model, and the defaults that go with it.

    `overrides` are shunt's entries in `modelOverrides`, if the client can be given settings.
    """
    served = ServedModels(daemon.tables, anthropic=True)
    values = {MODEL: choice.model}
    picker_entry = user.variables.get(_PICKER_ENTRY)
    if not picker_entry or served.has(str(picker_entry)):
        values |= _picker_entry(served, choice.model)
    # The client saves the list that it discovers, for its /model menu.
    if daemon.is_for_eval or _DISCOVERY not in user.variables:
        values[_DISCOVERY] = "0" if daemon.is_for_eval else "1"
    defaults = claude_defaults.build_default_variables(served, choice, user, overrides)
    return {name: value for name, value in values.items() if value} | defaults


def build_shell_variables(
    daemon: DaemonInfo, choice: ModelChoice, user: UserSettings
) -> dict[str, str]:
    """The model's variables for a client that another program starts, with no `--settings`."""
    variables = build_model_variables(daemon, choice, user, {})
    return variables | claude_defaults.describe_defaults(variables)


def build_custom_headers(
    daemon: DaemonInfo, choice: ModelChoice, user: UserSettings, headers: str
) -> str:
    """`headers`, a value of `CUSTOM_HEADERS`, with a line for the effort that the user selected."""
    lines = [line for line in headers.splitlines() if not line.startswith(f"{EFFORT_HEADER}:")]
    served = ServedModels(daemon.tables, anthropic=True)
    if effort := claude_defaults.find_selected_effort(served, choice.model, user):
        lines.append(f"{EFFORT_HEADER}: {effort}")
    return "\n".join(lines)


def build_header_variable(
    daemon: DaemonInfo, choice: ModelChoice, user: UserSettings, environment: Mapping[str, str]
) -> dict[str, str]:
    """`CUSTOM_HEADERS`, if the selected effort changes its value in `environment`."""
    user_headers = environment.get(CUSTOM_HEADERS, "")
    headers = build_custom_headers(daemon, choice, user, user_headers)
    return {} if headers == user_headers else {CUSTOM_HEADERS: headers}


def get_saved_model_warning(daemon: DaemonInfo) -> str | None:
    """For a default that `/model` saved where no hook could restore it, as under `shunt env`."""
    file = get_user_settings_file()
    settings = read_settings(file)
    model = settings.get("model")
    if BASE_URL in get_env(settings) or not saved_model.is_shunt_only(model, daemon.shunt_only_ids):
        return None
    return (
        f'Claude Code has saved "{model}" as its default, which fails without shunt. '
        f'Run `/model default` in Claude Code, or remove "model" from {file}'
    )


def key_would_hide_login(daemon: DaemonInfo, choice: ModelChoice) -> bool:
    """Claude Code prefers a key to its login, and an overflow's key is often in the same shell."""
    has_login = os.environ.get(_LOGIN_TOKEN) or has_saved_login()
    served = ServedModels(daemon.tables, anthropic=True)
    return bool(os.environ.get(API_KEY) and has_login) and served.has_overflow(choice.model)


def conflicts(daemon: DaemonInfo, given: Json) -> Iterator[str]:
    """Settings that would send the client, or its credential, where the user does not expect."""
    layers = read_layers(given)
    effective = merge_variables(layers)
    with_exemptions = effective | proxy.exemptions(daemon.url, effective)
    for where, found, managed in layers:
        # Skip a managed file's values that a later managed file overrides.
        found = {k: v for k, v in found.items() if not managed or effective[k] == v}
        bypasses = [k for k in _CLOUD_SWITCHES if str(found.get(k)).strip().lower() in _TRUE_WORDS]
        if found.get(_SOCKET):
            bypasses.append(_SOCKET)
        for name in bypasses:
            yield f"{where} sets {name}, so Claude Code would go around shunt; remove it"
        # A managed file overrides the NO_PROXY that shunt sets.
        if managed and not proxy.is_exempt(daemon.url, with_exemptions | found):
            host = proxy.host_of(daemon.url)
            yield f"{where} sends requests for shunt to a proxy; add {host} to its NO_PROXY"
        if not (url := str(found.get(BASE_URL) or "")):
            continue
        setting = BaseUrlSetting(where, BASE_URL, url, anthropic=True)
        if managed and (host := setting.host) != authority_of(daemon.url):
            yield f"{where} points Claude Code at {host}, and nothing can override that file"
        elif setting.is_unknown_gateway(daemon):
            yield setting.error_message()


def gateway_warning(daemon: DaemonInfo) -> str | None:
    """For a gateway that is one upstream of several. It may well take the vendor's own key."""
    for where, found, _ in read_layers({}):
        setting = BaseUrlSetting(where, BASE_URL, str(found.get(BASE_URL) or ""), anthropic=True)
        is_upstream = setting.host in map(authority_of, daemon.tables["upstream_hosts"])
        if is_upstream and (others := ", ".join(sorted(setting.other_receivers(daemon)))):
            return (
                f"{where} sets {BASE_URL} to {setting.host}, but your credential can also go to "
                f'{others}; if it is only for the gateway, name that upstream "anthropic"'
            )
    return None


def command(
    daemon: DaemonInfo, arguments: Sequence[str], token: str, choice: ModelChoice
) -> tuple[list[str], dict[str, str]]:
    """The program's arguments, and the variables to add to its environment."""
    settings, rest = _extract_settings(list(arguments))
    given, user = get_env(settings), read_user_settings(dict(settings), _get_options(rest))
    served = ServedModels(daemon.tables, anthropic=True)
    overrides = claude_defaults.build_model_overrides(served, user)
    ours = build_connection_variables(daemon, given, choice)
    ours |= build_model_variables(daemon, choice, user, overrides)
    # Other users can read a command line, so secrets go only in the environment.
    secrets = {k: str(v) for k, v in given.items() if any(word in k for word in SECRET_WORDS)}
    settings["env"] = {name: value for name, value in given.items() if name not in secrets} | ours
    if overrides and isinstance(user_overrides := settings.get("modelOverrides", {}), dict):
        settings["modelOverrides"] = overrides | user_overrides
    # The status line reads this machine's ledger, in which an eval's daemon records nothing.
    if not (daemon.is_for_eval or has_status_line(settings)):
        # -P keeps a project's own `shunt` directory from being imported.
        status_command = shlex.join([sys.executable, "-P", "-m", "shunt", "statusline"])
        settings["statusLine"] = {"type": "command", "command": status_command}
    # /model saves its choice only in an interactive session.
    if sys.stdout.isatty() and "-p" not in rest and daemon.shunt_only_ids:
        settings["hooks"] = _with_saved_model_hook(settings.get("hooks", {}), daemon.shunt_only_ids)
    secrets |= build_header_variable(daemon, choice, user, os.environ | secrets)
    if token:
        secrets[CUSTOM_HEADERS] = headers_with_token(os.environ | secrets, daemon, token)
    added = ours | claude_defaults.describe_defaults(ours) | secrets | paths.home_variable()
    return ["claude", "--settings", json.dumps(settings), *rest], added


def headers_with_token(environment: Mapping[str, str], daemon: DaemonInfo, token: str) -> str:
    """The value for `CUSTOM_HEADERS`: the user's own headers, and the client token."""
    return f"{environment.get(CUSTOM_HEADERS, '')}\n{daemon.token_header}: {token}".strip()


def _picker_entry(served: ServedModels, model: str | None) -> dict[str, str | None]:
    """The line in /model: the chosen router, or else one that the user can go back to."""
    routers = sorted(served.routers, key=lambda router: router["id"] != model)
    if not routers:
        return {_PICKER_ENTRY: model}
    router = routers[0]
    names = [tier["name"] for tier in router.get("tiers", ())] or router["targets"]
    return {
        _PICKER_ENTRY: router["id"],
        f"{_PICKER_ENTRY}_NAME": " ".join((router.get("display_name") or router["id"]).split()),
        f"{_PICKER_ENTRY}_DESCRIPTION": f"{router['id']} routes each turn: {', '.join(names)}",
    }


def _models_in_settings(daemon: DaemonInfo, given: Json) -> Iterator[NamedModel]:
    """Highest precedence first. The user's own default is left out: /model writes it."""
    files = [("--settings", given)]
    files += [(short_path(path), read_settings(path)) for path in reversed(list_project_files())]
    # What `shunt env` or an outer launcher has set was chosen for another folder.
    shell = os.environ
    is_ours = shell.get(BASE_URL) == daemon.url and shell.get(MODEL) == shell.get(_PICKER_ENTRY)
    found = [(get_env(settings).get(MODEL), name) for name, settings in files]
    found.insert(1, (None if is_ours else shell.get(MODEL), f"${MODEL}"))
    found += [(settings.get("model"), name) for name, settings in files]
    return (NamedModel(model, f"from {name}") for model, name in found if isinstance(model, str))


def _with_saved_model_hook(hooks: Any, shunt_only_ids: list[str]) -> Any:
    """Runs `saved_model` when a session ends. A malformed `hooks` is left as it is."""
    if not (isinstance(hooks, dict) and isinstance(earlier := hooks.get("SessionEnd", []), list)):
        return hooks
    settings = read_settings(file := get_user_settings_file())
    # With a base URL in that file, plain `claude` may well reach shunt too.
    if BASE_URL in get_env(settings):
        return hooks
    restore = saved_model.build_restore_command(file, settings.get("model"), shunt_only_ids)
    hook = {"type": "command", "command": shlex.join(restore)}
    return hooks | {"SessionEnd": [*earlier, {"hooks": [hook]}]}


def _get_options(arguments: list[str]) -> list[str]:
    return arguments[: arguments.index("--")] if "--" in arguments else arguments


def _extract_settings(arguments: list[str]) -> tuple[Json, list[str]]:
    """The client reads only the last `--settings`, so the user's own is merged into shunt's."""
    options = _get_options(arguments)
    settings: Json = {}
    rest = []
    remaining = iter(options)
    for argument in remaining:
        flag, inline, value = argument.partition("=")
        if flag == "--settings":
            settings = _parse_settings(value if inline else next(remaining, ""))
        else:
            rest.append(argument)
    return settings, rest + arguments[len(options) :]


def _parse_settings(value: str) -> Json:
    with suppress(ValueError):
        text = value.encode() if value.lstrip()[:1] == "{" else Path(value).read_bytes()
        if isinstance(settings := json.loads(text), dict):
            return settings
    raise Failure("--settings must be a JSON object, or a file that holds one")
