"""From a config file to a route table, or to every problem that stands in the way.

It is outside `config/` because it needs the list of routers, which `routing/` has.
"""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

from shunt.config import checks, paths
from shunt.config.document import BUILT_IN, Document, LoadedConfig, built_in_text
from shunt.config.problems import error
from shunt.config.table import RouteTable
from shunt.config.toml_file import parse_toml, read_text
from shunt.routing.registry import ALGORITHMS
from shunt.wire.jsonio import Json


def load(
    path: Path | None,
    *,
    bind: str | None = None,
    environment: Mapping[str, str] = os.environ,
    text: str | None = None,
    router_files: bool = True,
) -> LoadedConfig:
    """Read the file at `path`, or the built-in config for None. `text` stands in for either."""
    source = str(path or BUILT_IN)
    try:
        if text is None:
            text = read_text(path) if path else built_in_text()
        tables = parse_toml(text)
    except OSError as failure:
        cause = f"cannot read the file: {failure.strerror}; `shunt init` writes one"
    except ValueError as failure:
        cause = str(failure)
    else:
        folder = path.parent if path else Path()
        document = Document(
            tables, environment, folder, bind, ALGORITHMS, router_files=router_files
        )
        table = document.resolve(source)
        problems = document.problems + list(checks.across_tables(document, table))
        table.warnings = [str(problem) for problem in problems if problem.level == "warning"]
        # Where the store may have tokens, only the daemon knows every name. It warns by itself.
        if table.clients and table.store_url is None and not os.path.lexists(paths.tokens_file()):
            problems += checks.clients_without_tokens(table, set(table.clients.values()))
        usable = not any(problem.level == "error" for problem in problems)
        return LoadedConfig(source, text, table if usable else None, problems, tables)
    return LoadedConfig(source, text or "", None, [error("", cause)])


def parse_unchecked(text: str, source: str, server: Json) -> RouteTable:
    """A config that the daemon has accepted, whatever files and variables are missing here.

    `server` is its `[server]` table, with the overrides from the daemon's environment.
    """
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SHUNT_SERVER__")}
    tables = tomllib.loads(text) | {"server": server}
    folder = Path() if source == BUILT_IN else Path(source).parent
    return Document(tables, environment, folder, None, ALGORITHMS).resolve(source)
