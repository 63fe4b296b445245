"""The errors and warnings that validation finds in a config, and the lines they are on."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from shunt.failure import Failure

# An unset secret is an error for the daemon, but only a note for `check`.
Level = Literal["error", "warning", "unset"]
# A statement that spans lines can only end on a line with one of these.
_CLOSERS = ("]", "}", '"""', "'''")


@dataclass(frozen=True)
class Problem:
    level: Level
    path: str
    message: str

    def under(self, table: str, owner: str | None = None) -> "Problem":
        """The same problem, with `table` before its path and `owner` before its message."""
        path = ".".join(filter(None, (table, self.path)))
        return Problem(self.level, path, f"{owner}: {self.message}" if owner else self.message)

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


def error(path: str, message: str) -> Problem:
    return Problem("error", path, message)


def warning(path: str, message: str) -> Problem:
    return Problem("warning", path, message)


def suggest(wrong: object, valid: Iterable[str]) -> str:
    """The fix for a wrong name: the nearest valid one, or else all of them."""
    names = list(valid)
    given = str(wrong)[:100]
    longer = [name for name in names if given and name.startswith(given)]
    if nearest := difflib.get_close_matches(given, names, n=1) or longer:
        return f'did you mean "{nearest[0]}"?'
    return "use one of " + ", ".join(names)


class ConfigError(Failure):
    def __init__(self, source: str, problems: Iterable[Problem]) -> None:
        super().__init__("\n".join([f"{source} cannot be used:", *(f"  {p}" for p in problems)]))


class ProblemLocator:
    """Maps a problem's path to a line number, which the TOML parser does not keep."""

    def __init__(self, text: str) -> None:
        self._lines: dict[str, int] = {}
        # How many tables each [[list]] has so far.
        self._lengths: dict[str, int] = {}
        table = ""
        for number, source, parsed in _statements(text):
            if source.lstrip().startswith("["):
                table = self._open_table(parsed, number)
            else:
                self._record_keys(table, parsed, number)

    def line_of(self, problem: Problem) -> int:
        """The line of its key, or of the nearest enclosing table; 1 if there is none."""
        path = problem.path
        if not path and (named := re.search(r"at line (\d+)", problem.message)):
            return int(named[1])
        enclosing = (path[: end.start()] for end in re.finditer(r"[.\[]|$", path))
        return [1, *filter(None, map(self._lines.get, enclosing))][-1]

    def _open_table(self, header: Any, number: int) -> str:
        path = ""
        while isinstance(header, dict) and header:
            ((key, header),) = header.items()
            path = f"{path}.{key}" if path else key
            self._lines.setdefault(path, number)
            if isinstance(header, list):
                self._lengths[path] = self._lengths.get(path, 0) + 1
            if path in self._lengths:
                path += f"[{self._lengths[path] - 1}]"
        self._lines[path] = number
        return path

    def _record_keys(self, table: str, values: dict[str, Any], number: int) -> None:
        for key, value in values.items():
            path = f"{table}.{key}" if table else key
            self._lines.setdefault(path, number)
            if isinstance(value, dict):
                self._record_keys(path, value, number)


def _statements(text: str) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Each header or assignment, with its line number. One ends as soon as it parses as TOML."""
    start, source = 1, ""
    for number, line in enumerate(text.split("\n"), 1):
        source += line + "\n"
        if number > start and not any(closer in line for closer in _CLOSERS):
            continue
        try:
            parsed = tomllib.loads(source)
        except (ValueError, RecursionError):
            continue
        yield start, source, parsed
        start, source = number + 1, ""
