"""`[[projects]]`: the model that the launchers ask for in a folder."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from shunt.config import paths
from shunt.config.problems import Problem, error
from shunt.config.section import Names, Section, Text


class Project(Section):
    """The model that `shunt claude` and `shunt codex` start on in a folder."""

    path: Text
    """A folder and everything in it, from / or ~. The innermost match wins."""
    model: Names
    """A router or another id of this file. From a list, each client takes the first it can use."""

    @property
    def folder(self) -> Path:
        return paths.expanded(self.path)

    def problems(self) -> Iterator[Problem]:
        if not self.path.isprintable():
            yield error("path", "holds a control character; remove it")
        elif not self.folder.is_absolute():
            yield error("path", 'must start with / or ~/, as in "~/code/payments"')


def project_at(folders: Iterable[Path], projects: list[Project]) -> Project | None:
    """The innermost project around the first of these folders that is in one."""
    # Comparing the folders themselves sees through symlinks, and file systems that ignore case.
    by_identity = {_identity(project.folder): project for project in reversed(projects)}
    for folder in folders:
        for enclosing in (folder, *folder.parents):
            if (identity := _identity(enclosing)) and identity in by_identity:
                return by_identity[identity]
    return None


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        found = folder.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino
