"""The model ids in a config, for tab completion.

Pydantic is too slow to import at each Tab, and would reject a half-written file. So this reads
plain TOML, and takes each router's id-holding keys from a file that `make generate` writes.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shunt.config import paths

# A key path is dotted and has no list indices. These two steps stand for a table's contents.
EACH_VALUE, EACH_KEY = "*", "<key>"
ROUTER_KEYS_FILE = Path(__file__).with_name("router_id_keys.json")

_TOP_LEVEL_PATHS = (
    *("models.id", "models.experiment.control", "routes.model"),
    *("auxiliary.target", "auxiliary.targets.*"),
)


def completion_ids(kind: str = "", file: str = "", *_ignored: str) -> list[str]:
    """Answers `shunt __ids routers|targets [FILE]`. Errors would garble the line being typed."""
    try:
        path = paths.chosen_config(Path(file) if file else None)
        path = path or Path(__file__).with_name("default.toml")
        # Reading a pipe or a device could hang the user's shell.
        config = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
        entries = [entry for entry in _values_at(config, "models") if isinstance(entry, dict)]
        routers = _ids_at([entry for entry in entries if "router" in entry], "id")
        if kind == "routers":
            return sorted(routers)
        targets = {*_ids_at(config, *_TOP_LEVEL_PATHS), *_router_targets(entries)} - routers
        return sorted(targets | _ids_at(entries, "router.tiers.name"))
    except (OSError, ValueError, RecursionError):
        return []


def _router_targets(entries: list[dict[str, Any]]) -> Iterator[str]:
    for key, paths_by_type in json.loads(ROUTER_KEYS_FILE.read_bytes())["tables"].items():
        # For a table whose `type` is missing or misspelt.
        all_paths = [path for key_paths in paths_by_type.values() for path in key_paths]
        for table in _values_at(entries, key):
            router_type = str(next(_values_at(table, "type"), ""))
            yield from _ids_at(table, *paths_by_type.get(router_type, all_paths))


def _ids_at(table: object, *key_paths: str) -> set[str]:
    """Only words of printable ASCII, so that nothing else reaches the terminal."""
    values = (value for path in key_paths for value in _values_at(table, path))
    return {value for value in values if isinstance(value, str) and re.fullmatch("[!-~]+", value)}


def _values_at(value: object, key_path: str) -> Iterator[object]:
    step, _, rest = key_path.partition(".")
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, key_path)
    elif not step:
        yield value
    elif isinstance(value, dict):
        contents = {EACH_VALUE: list(value.values()), EACH_KEY: list(value)}
        yield from _values_at(contents.get(step, value.get(step, [])), rest)
