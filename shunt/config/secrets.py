"""Values that come from the environment or from other files. No message quotes a value."""

import re
from collections.abc import Mapping
from pathlib import Path

from shunt.config.paths import expanded
from shunt.config.problems import Problem, error

_REFERENCE = re.compile(r"\$\{([^}]*)\}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER_VALUE = re.compile(r"[ -~]*")


class Secrets:
    """Looks values up, and collects a problem for each that is missing or invalid."""

    def __init__(self, environment: Mapping[str, str], folder: Path) -> None:
        self._environment = environment
        self._folder = folder
        self.problems: list[Problem] = []

    def variable(self, name: str, path: str) -> str:
        if not _VARIABLE.fullmatch(name):
            self.problems.append(error(path, "must name an environment variable, like MY_KEY"))
        elif value := self._environment.get(name, "").strip():
            return self._checked(value, path)
        else:
            fix = f"${name} is not set; export it where shunt starts"
            self.problems.append(Problem("unset", path, fix))
        return ""

    def expand(self, text: str, path: str) -> str:
        def value(reference: re.Match[str]) -> str:
            if reference[1].startswith("file:"):
                return self._file(reference[1].removeprefix("file:"), path)
            return self.variable(reference[1], path)

        return self._checked(_REFERENCE.sub(value, text).strip(), path)

    def _file(self, name: str, path: str) -> str:
        try:
            with (self._folder / expanded(name)).open(encoding="utf-8-sig") as file:
                if value := file.read(64 * 1024).strip():
                    return value
            cause = "it is empty"
        except OSError as failure:
            cause = str(failure.strerror)
        except ValueError:
            cause = "it is not UTF-8 text at a valid path"
        self.problems.append(Problem("unset", path, f"cannot read the secret in {name}: {cause}"))
        return ""

    def _checked(self, value: str, path: str) -> str:
        if _HEADER_VALUE.fullmatch(value):
            return value
        self.problems.append(error(path, "its value must be one line of printable ASCII"))
        return ""
