"""Reading Claude Code's settings: its files, the shell and its command line."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shunt.config import paths
from shunt.control import claude_defaults
from shunt.control.claude_defaults import UserSettings
from shunt.control.client import Json
from shunt.wire.json_values import object_at

# An administrator's settings, which override even `--settings`.
MANAGED_DIRECTORIES = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))


class SettingsLayer(NamedTuple):
    """A file or other source that sets environment variables for Claude Code."""

    name: str
    variables: Mapping[str, object]
    managed: bool = False


def read_layers(given: Mapping[str, object]) -> list[SettingsLayer]:
    """Lowest precedence first. `given` holds the variables from `--settings`."""
    files = (_get_state_file(), get_user_settings_file(), *list_project_files())
    return [
        SettingsLayer("the shell", claude_defaults.remove_inherited_defaults(os.environ)),
        *map(_read_layer, files),
        SettingsLayer("--settings", given),
        *(_read_layer(path, managed=True) for path in _list_managed_files()),
    ]


def merge_variables(layers: list[SettingsLayer]) -> dict[str, object]:
    return {name: value for layer in layers for name, value in layer.variables.items()}


def get_user_settings_file() -> Path:
    return paths.claude_folder() / "settings.json"


def read_settings(path: Path) -> Json:
    # Claude Code also ignores a file that it cannot read. A repository's can be a link to a device.
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file() and isinstance(settings := json.loads(path.read_bytes()), dict):
            return settings
    return {}


def read_user_settings(given: Json, options: Sequence[str] = ()) -> UserSettings:
    """`given` is the value of `--settings`, and `options` are the client's other options."""
    files = {"user": get_user_settings_file()}
    files |= {
        "local" if ".local" in path.suffixes else "project": path for path in list_project_files()
    }
    sources = get_option_value(list(options), "--setting-sources") or ",".join(files)
    used_sources = [] if "--restricted" in options else sources.split(",")
    documents = [read_settings(path) for source, path in files.items() if source in used_sources]
    documents += [given, *map(read_settings, _list_managed_files())]
    return UserSettings(
        merge_variables(read_layers(get_env(given))),
        documents[::-1],
        get_option_value(list(options), "--effort"),
        get_option_value(list(options), "--autocompact"),
    )


def get_option_value(options: list[str], *names: str) -> str | None:
    value = None
    for option, following in zip(options, [*options[1:], ""], strict=False):
        name, inline, text = option.partition("=")
        if name in names:
            value = text if inline else "" if following.startswith("-") else following
    return value or None


def has_status_line(given: Json) -> bool:
    files = (get_user_settings_file(), *list_project_files(), *_list_managed_files())
    return any("statusLine" in settings for settings in (given, *map(read_settings, files)))


def has_saved_login() -> bool:
    return "oauthAccount" in read_settings(_get_state_file())


def _get_state_file() -> Path:
    home = paths.claude_folder() if os.environ.get("CLAUDE_CONFIG_DIR") else paths.expanded("~")
    return home / ".claude.json"


def list_project_files() -> list[Path]:
    directory = Path.cwd() / ".claude"
    # In the home directory, that is the user's own settings file.
    files = (directory / "settings.json", directory / "settings.local.json")
    return [file for file in files if file != get_user_settings_file()]


def _read_layer(path: Path, *, managed: bool = False) -> SettingsLayer:
    return SettingsLayer(str(path), get_env(read_settings(path)), managed)


def get_env(settings: Json) -> Json:
    return object_at(settings, "env")


def _list_managed_files() -> Iterator[Path]:
    for directory in MANAGED_DIRECTORIES:
        yield directory / "managed-settings.json"
        with suppress(OSError):
            yield from sorted((directory / "managed-settings.d").glob("[!.]*.json"))
