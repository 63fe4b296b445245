"""Pointing Codex at the daemon, with command-line overrides and no change to its config."""

import os
import subprocess
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import tomlkit

from shunt.catalog.claude import DEFAULT_CLIENT_EFFORT
from shunt.config import paths
from shunt.control import client_versions, codex_catalog, proxy
from shunt.control.client import Json
from shunt.control.codex_sessions import (
    PROVIDER,
    CodexArgument,
    codex_home,
    parse_arguments,
    resumed_model,
    rewrite_resume,
    working_folder,
)
from shunt.control.discovery import DaemonInfo
from shunt.control.gateway_check import BaseUrlSetting, require_known_gateway
from shunt.control.model_choice import ModelRequests, NamedModel, short_path
from shunt.control.remote import TOKEN_VARIABLE
from shunt.control.served_models import ModelChoice, ServedModels, main_steps
from shunt.wire.ids import EFFORT_HEADER

_KEY_VARIABLE, _URL_VARIABLE = "OPENAI_API_KEY", "OPENAI_BASE_URL"
# The presets whose upstream is OpenAI's own service.
_OPENAI_PRESETS = ("openai", "chatgpt")
_RESUME_NOTE = (
    "note: plain `codex` cannot resume a session made through shunt; "
    "`codex fork ID` or `codex exec fork ID` continues it"
)


def model_requests(arguments: Sequence[str]) -> ModelRequests:
    options, words = parse_arguments(arguments)
    flags = [NamedModel(model, "from -c model") for model in _overrides_of(options, "model")]
    flags += [NamedModel(o.value, "from --model") for o in options if o.text in ("-m", "--model")]
    folder = working_folder(options)
    flag = flags[-1] if flags and flags[-1].model else None
    is_bare = [word.text for word in words] in (["resume"], ["fork"])
    picks = is_bare and all(option.text != "--last" for option in options)
    settings = list(_project_models(folder))
    return ModelRequests(folder, flag, resumed_model(arguments), settings, picks_session=picks)


def command(
    daemon: DaemonInfo,
    arguments: Sequence[str],
    token: str,
    note: Callable[[str], None],
    choice: ModelChoice,
    catalog_folder: Path | None,
) -> list[str]:
    """The command line. Codex learns of the routers only if there is a `catalog_folder`."""
    served = ServedModels(daemon.tables, anthropic=False)
    steps = served.login_steps(choice.model)
    if any(step.get("built_in") for step in steps):
        for setting in _base_url_settings():
            require_known_gateway(daemon, setting)
    provider = tomlkit.inline_table()
    provider.update(name="shunt", base_url=f"{daemon.url}/v1", wire_api="responses")
    provider.update(_build_openai_identity(served, choice.model))
    if (effort := _find_user_setting(arguments, "model_reasoning_effort")) == DEFAULT_CLIENT_EFFORT:
        provider["http_headers"] = {**provider.get("http_headers", {}), EFFORT_HEADER: effort}
    if choice.uses_client_login and _uses_key_variable(steps):
        provider["env_key"] = _KEY_VARIABLE
    elif choice.uses_client_login:
        provider["requires_openai_auth"] = True
    if token:
        provider["env_http_headers"] = {daemon.token_header: TOKEN_VARIABLE}
    connection = _as_options({"model_provider": PROVIDER, f"model_providers.{PROVIDER}": provider})
    users_own = [o.value for o in parse_arguments(arguments)[0] if o.text in ("-c", "--config")]
    listing = [*connection, *(word for value in users_own for word in ("-c", value))]
    model_settings = _model_settings(daemon, choice, listing, catalog_folder)
    if _find_user_setting(arguments, "model_context_window"):
        model_settings.pop("model_context_window", None)
    overrides = [*_as_options(model_settings), *connection]
    if option := bypassing_option(arguments):
        note(f"note: {option} takes Codex around shunt")
        return ["codex", *overrides, *arguments]
    note(_RESUME_NOTE)
    return ["codex", *overrides, *rewrite_resume(arguments, note)]


def get_saved_model_warning(daemon: DaemonInfo) -> str | None:
    """Codex's /model can save its choice, and plain `codex` then asks OpenAI for that id."""
    file, served = _user_config_file(), ServedModels(daemon.tables, anthropic=False)
    settings = _read_toml(file)
    model = str(settings.get("model"))
    if "model_provider" in settings or not served.is_router(model):
        return None
    return f'Codex has saved "{model}" as its default, which fails without shunt; see {file}'


def bypassing_option(arguments: Sequence[str]) -> str | None:
    """The option that picks another provider, or runs the session on another server."""
    options = parse_arguments(arguments)[0]
    if any(name != PROVIDER for name in _overrides_of(options, "model_provider")):
        return "-c model_provider"
    return next((o.text for o in options if o.text in ("--oss", "--cloud", "--remote")), None)


def _build_openai_identity(served: ServedModels, model: str | None) -> Json:
    """The provider's fields that enable what Codex offers only on OpenAI's service.

    The name "OpenAI" enables web search, effort updates, remote compaction and, with a ChatGPT
    login, image generation.
    """
    # With no model, Codex uses its own default, which can be any id that is served.
    main_id = model or "gpt-"
    other_ids = served.get_control_ids(model) if model else served.usable_ids
    steps = [step for route in served.main_routes(main_id) for step in main_steps(route)]
    if not (steps and all(map(_is_openai_step, steps))):
        return {}
    # Under the name "OpenAI", a history has items that no other vendor's model can read.
    routes = (route for each in (main_id, *other_ids) for route in served.get_session_routes(each))
    if not all(_is_openai_step(step) for route in routes for step in route["chain"]):
        return {"supports_standalone_web_search": True}
    version = client_versions.read_version("codex")
    return {"name": "OpenAI"} | ({"http_headers": {"version": version}} if version else {})


def _is_openai_step(step: Json) -> bool:
    return step["kind"] == "responses" and step.get("provider") in _OPENAI_PRESETS


def _find_user_setting(arguments: Sequence[str], key: str) -> object:
    """The value from `-c`, or else from the repository's, the profile's or the user's file."""
    options = parse_arguments(arguments)[0]
    if overrides := list(_overrides_of(options, key)):
        return overrides[-1]
    files = list(_list_project_files(working_folder(options)))
    if all(option.text != "--ignore-user-config" for option in options):
        profiles = [option.value for option in options if option.text in ("-p", "--profile")]
        files += [codex_home() / f"{name}.config.toml" for name in profiles[-1:]]
        files.append(_user_config_file())
    return next((settings[key] for settings in map(_read_toml, files) if key in settings), None)


def _model_settings(
    daemon: DaemonInfo, choice: ModelChoice, options: list[str], folder: Path | None
) -> Json:
    served, model = ServedModels(daemon.tables, anthropic=False), choice.model
    settings = {"model": model, "model_context_window": choice.context_window}
    if not (folder and model and codex_catalog.uses_only_responses(served, model)):
        return settings
    environment = os.environ | proxy.exemptions(daemon.url, os.environ)
    # An eval goes by the list that Codex ships with, which stays the same from run to run.
    known = codex_catalog.known_models(None if daemon.is_for_eval else options, environment)
    if entries := codex_catalog.router_entries(served, known):
        settings["model_catalog_json"] = str(codex_catalog.write(folder, entries, known))
    # Codex keeps to a smaller window than the API's, beyond which prices double.
    for listed in (*known, *entries):
        window = listed.get("context_window") or 0
        if listed["slug"] == model and 0 < window <= (choice.context_window or window):
            del settings["model_context_window"]
            break
    return settings


def _as_options(settings: Json) -> list[str]:
    pairs = (f"{key}={tomlkit.item(value).as_string()}" for key, value in settings.items() if value)
    return [word for pair in pairs for word in ("-c", pair)]


def _overrides_of(options: list[CodexArgument], wanted: str) -> Iterator[str]:
    for option in options:
        key, _, value = (part.strip(" \"'") for part in option.value.partition("="))
        if option.text in ("-c", "--config") and key == wanted:
            yield value


def _project_models(folder: Path) -> Iterator[NamedModel]:
    for file in _list_project_files(folder):
        if isinstance(model := _read_toml(file).get("model"), str):
            yield NamedModel(model, f"from {short_path(file)}")


def _list_project_files(directory: Path) -> Iterator[Path]:
    """Codex reads the files from `directory` up to its repository's root. The nearest wins."""
    for parent in paths.up_to_repository_root(directory):
        if parent / ".codex" != codex_home():
            yield parent / ".codex" / "config.toml"


def _uses_key_variable(steps: list[Json]) -> bool:
    """As in plain Codex, a ChatGPT login wins over a key that happens to be in the shell."""
    if not os.environ.get(_KEY_VARIABLE):
        return False
    logins = {step.get("login") for step in steps}
    if "chatgpt" not in logins:
        return True
    with suppress(OSError, subprocess.SubprocessError):
        status = codex_catalog.run_codex(["login", "status"], os.environ)
        if status.returncode == 0 and b"using ChatGPT" in status.stderr + status.stdout:
            return False
    return logins != {"chatgpt"}


def _base_url_settings() -> Iterator[BaseUrlSetting]:
    """The addresses to which plain Codex may send the user's key."""
    file = _user_config_file()
    settings = _read_toml(file)
    name, url = "openai_base_url", settings.get("openai_base_url")
    match settings:
        case {"model_provider": str(provider), "model_providers": dict(declared)}:
            own = declared.get(provider)
            if isinstance(own, dict) and (
                own.get("env_key") == _KEY_VARIABLE or own.get("requires_openai_auth")
            ):
                name, url = f"model_providers.{provider}.base_url", own.get("base_url")
    if in_shell := os.environ.get(_URL_VARIABLE):
        yield BaseUrlSetting("the shell", _URL_VARIABLE, in_shell, anthropic=False)
    if url and isinstance(url, str):
        yield BaseUrlSetting(str(file), name, url, anthropic=False)


def _user_config_file() -> Path:
    return codex_home() / "config.toml"


def _read_toml(path: Path) -> Json:
    # Codex itself reports a file that it cannot read.
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file():
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    return {}
