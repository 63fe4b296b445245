"""Finding the `[[projects]]` table that covers a folder, in the user's own config."""

import os
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING

from shunt.config import paths
from shunt.config.problems import ConfigError, error
from shunt.config.toml_file import read_text
from shunt.control import client
from shunt.failure import NotRunning, UnknownAction

if TYPE_CHECKING:
    from shunt.config.projects import Project


def current(folder: Path) -> "Project | None":
    """Raises `Failure` if the tables cannot be read, since a project might then be overlooked."""
    source, text = _own_config()
    # Most configs have no [[projects]], and reading those takes pydantic, which is slow to import.
    if "projects" not in text:
        return None
    from shunt.config.projects import project_at

    return project_at(_paths_to(folder), _projects_in(source, text))


def _own_config() -> tuple[str, str]:
    """The source and text of this machine's config. A remote daemon's is about other folders."""
    if not paths.remote_url():
        try:
            config = client.call("config")
            return config["source"], config["text"]
        except (NotRunning, UnknownAction):
            pass
    if not (path := paths.chosen_config(None)):
        return "", ""
    try:
        return str(path), read_text(path)
    except (OSError, ValueError) as failure:
        cause = failure.strerror if isinstance(failure, OSError) else failure
        raise ConfigError(str(path), [error("", f"cannot read the file: {cause}")]) from None


def _projects_in(source: str, text: str) -> "list[Project]":
    from shunt.config.projects import Project
    from shunt.config.section import read

    try:
        tables = tomllib.loads(text).get("projects", [])
    except (ValueError, RecursionError):
        raise ConfigError(source, [error("", "is not valid TOML; run `shunt check`")]) from None
    if not isinstance(tables, list):
        raise ConfigError(source, [error("projects", "must be a list; write [[projects]]")])
    found = [read(Project, table) for table in tables]
    if wrong := [p.under(f"projects[{i}]") for i, (_, each) in enumerate(found) for p in each]:
        raise ConfigError(source, wrong)
    return [project for project, _ in found if project]


def _paths_to(folder: Path) -> list[Path]:
    """Where the folder really is, and how the shell got there, which may be through a symlink."""
    real, by_shell = Path(os.path.realpath(folder)), Path(os.environ.get("PWD", ""))
    is_same = by_shell.is_absolute() and Path(os.path.realpath(by_shell)) == real
    return [real, by_shell] if is_same else [real]
