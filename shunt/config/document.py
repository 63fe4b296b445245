"""A parsed TOML file, read table by table so that one mistake does not hide the next."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, Generic

from shunt.config.entries import Auxiliary, Entry, ExactRoute, PrefixRoute
from shunt.config.paths import remote_url
from shunt.config.problems import ConfigError, Problem, error, suggest
from shunt.config.projects import Project
from shunt.config.routers import read_router
from shunt.config.routers.base import RouterSection
from shunt.config.secrets import Secrets
from shunt.config.section import S, Section, read
from shunt.config.server import (
    Budget,
    LedgerSection,
    QuotaSection,
    Server,
    merged,
    server_overrides,
)
from shunt.config.store import StoreSection
from shunt.config.table import RouteTable
from shunt.config.upstreams import Auth, Login, Upstream, UpstreamSection
from shunt.wire.jsonio import Json

BUILT_IN = "the built-in config"

SINGLE_TABLES: dict[str, type[Section]] = {
    "server": Server,
    "auxiliary": Auxiliary,
    "ledger": LedgerSection,
    "budget": Budget,
    "quota": QuotaSection,
    "store": StoreSection,
}
LISTED_TABLES: dict[str, type[Section]] = {
    "upstreams": UpstreamSection,
    "models": Entry,
    "routes": ExactRoute,
    "route_prefixes": PrefixRoute,
    "projects": Project,
}
# The key that tells each of a list's tables from the others.
NAME_KEYS = {
    "upstreams": "name",
    "models": "id",
    "routes": "model",
    "route_prefixes": "prefix",
    "projects": "path",
}
_NOUNS = {"models": "entry", "upstreams": "upstream", "projects": "project"}
# Passthrough upstreams that exist once a file names them, each with the one login that it takes.
_CODEX_UPSTREAMS: dict[str, Login] = {"openai": "openai", "chatgpt": "chatgpt"}


@dataclass(frozen=True)
class LoadedConfig:
    source: str
    text: str
    # None if any problem is an error.
    table: RouteTable | None
    problems: list[Problem]
    # The text as parsed TOML.
    tables: Json = field(default_factory=dict, repr=False)

    def at(self, *levels: str) -> list[Problem]:
        return [problem for problem in self.problems if problem.level in levels]

    def require(self, *, secrets: bool) -> RouteTable:
        """The table, or `ConfigError`. A caller that sends nothing upstream needs no secrets."""
        fatal = self.at("error", "unset") if secrets else self.at("error")
        if fatal or not self.table:
            raise ConfigError(self.source, fatal)
        return self.table


def built_in_text() -> str:
    return files(__package__).joinpath("default.toml").read_text(encoding="utf-8")


@dataclass(frozen=True)
class ListedTable(Generic[S]):
    """One table of a list, with its path and the words that name it in a message."""

    path: str
    owner: str | None
    section: S

    def locate(self, problem: Problem) -> Problem:
        return problem.under(self.path, self.owner)


class Document:
    def __init__(
        self,
        tables: Json,
        environment: Mapping[str, str],
        folder: Path,
        bind: str | None,
        routers: Collection[type[RouterSection]],
        *,
        router_files: bool = True,
    ) -> None:
        """`routers` are the config classes of the routers that the file may use.

        Without `router_files`, the files that they name are not read, and need not exist yet.
        """
        self.problems: list[Problem] = []
        self._routers = routers
        self._router_files = router_files
        self._tables = tables
        self._environment = environment
        self._folder = folder
        known = SINGLE_TABLES | LISTED_TABLES
        for key in tables:
            if key not in known:
                self.problems.append(error(key, f"unknown key; {suggest(key, known)}"))
        self.server = self._read_server(bind)
        self.auxiliary = self._single("auxiliary", Auxiliary)
        self.ledger = self._single("ledger", LedgerSection)
        self.budget = self._single("budget", Budget)
        self.quota = self._single("quota", QuotaSection)
        self.store = self._single("store", StoreSection)
        self.upstreams = self._listed("upstreams", lambda t: read(UpstreamSection, t))
        self.entries = self._listed("models", self._read_entry)
        self.routes = self._listed("routes", lambda t: read(ExactRoute, t))
        self.prefixes = self._listed("route_prefixes", lambda t: read(PrefixRoute, t))
        self.projects = self._listed("projects", lambda t: read(Project, t))

    @property
    def uses_remote_daemon(self) -> bool:
        return bool(remote_url(self._environment))

    def resolve(self, source: str) -> RouteTable:
        """The route table. Where there are errors, it is only good for finding more of them."""
        upstreams: dict[str, Upstream] = {}
        unset: dict[str, list[Problem]] = {}
        for name, listed in self.with_built_in_upstreams().items():
            secrets = Secrets(self._environment, self._folder)
            upstreams[name] = listed.section.resolve(secrets)
            if name not in self.upstreams:
                login = _CODEX_UPSTREAMS.get(name)
                upstreams[name] = replace(upstreams[name], built_in=True, login=login)
            unset[name] = [listed.locate(p) for p in secrets.problems if p.level == "unset"]
            self.problems += [listed.locate(p) for p in secrets.problems if p.level != "unset"]
        known = list(upstreams)
        for problem, name in self._upstream_references():
            if name not in known:
                fix = f'unknown upstream "{name}"; {suggest(name, known)}'
                self.problems.append(replace(problem, message=problem.message + fix))
                upstreams[name] = replace(upstreams["anthropic"], name=name, auth="none")
        table = RouteTable(
            source=source,
            server=self.server,
            upstreams=upstreams,
            entries={model: listed.section for model, listed in self.entries.items()},
            routes={model: listed.section for model, listed in self.routes.items()},
            prefixes=[listed.section for listed in self.prefixes.values()],
            auxiliary=self.auxiliary,
            ledger=self.ledger,
            budget=self.budget,
            quota=self.quota,
            clients=self._read_clients(),
            store_url=self._read_store_url(),
            projects=[listed.section for listed in self.projects.values()],
        )
        for router in (entry.router for entry in table.entries.values() if entry.router):
            router.note_prices(lambda model: table.resolve(model).price(time.time()))
        self.problems += [p for used in table.upstreams_in_use() for p in unset.get(used.name, ())]
        return table

    def with_built_in_upstreams(self) -> dict[str, ListedTable[UpstreamSection]]:
        named = {name for _, name in self._upstream_references()}
        wanted = ["anthropic", *(name for name in _CODEX_UPSTREAMS if name in named)]
        missing = (name for name in wanted if name not in self.upstreams)
        return self.upstreams | {name: self._built_in_upstream(name) for name in missing}

    def _built_in_upstream(self, name: str) -> ListedTable[UpstreamSection]:
        variable = f"SHUNT_{name.upper()}_BASE_URL"
        section = UpstreamSection(
            name=name,
            provider=name if name in _CODEX_UPSTREAMS else None,
            base_url=self._environment.get(variable, "").strip() or None,
            auth=Auth(mode="passthrough"),
        )
        return ListedTable(variable, f'upstream "{name}"', section)

    def _upstream_references(self) -> Iterator[tuple[Problem, str]]:
        """Each use of an upstream's name, with the start of the error for a wrong one."""
        yield error("server.default_provider", ""), self.server.default_provider
        if endpoint := self.server.codex_endpoint:
            yield error("server.codex_endpoint.provider", ""), endpoint.provider
            for index, route in enumerate(endpoint.routes):
                if route.provider:
                    path = f"server.codex_endpoint.routes[{index}].provider"
                    yield error(path, ""), route.provider
        for entry in self.entries.values():
            for name in entry.section.upstream_model or ():
                yield entry.locate(error(f"upstream_model.{name}", "")), name
        for exact in self.routes.values():
            yield exact.locate(error("provider", "")), exact.section.provider
        for prefix in self.prefixes.values():
            for name in prefix.section.provider:
                yield prefix.locate(error("provider", "")), name

    def _read_server(self, bind: str | None) -> Server:
        try:
            changed = server_overrides(self._environment)
        except ValueError:
            self.problems.append(error("server", "a SHUNT_SERVER__ list must be written as JSON"))
            changed = {}
        if bind is not None:
            changed["bind"] = bind
        server = self._single("server", Server)
        if not changed:
            return server
        table = merged(server.model_dump(exclude_unset=True), changed)
        overridden, problems = read(Server, table, strict=False)
        self.problems += [p.under("server", "set by --bind or SHUNT_SERVER__*") for p in problems]
        return overridden or server

    def _single(self, key: str, model: type[S]) -> S:
        section, problems = read(model, self._tables.get(key, {}))
        self.problems += [problem.under(key) for problem in problems]
        return section or model()

    def _listed(
        self, key: str, reader: Callable[[Any], tuple[S | None, list[Problem]]]
    ) -> dict[str, ListedTable[S]]:
        tables, name_key = self._tables.get(key, []), NAME_KEYS[key]
        if not isinstance(tables, list):
            self.problems.append(error(key, f"must be a list of tables; write [[{key}]]"))
            return {}
        found: dict[str, ListedTable[S]] = {}
        for index, table in enumerate(tables):
            path = f"{key}[{index}]"
            name = table.get(name_key) if isinstance(table, dict) else None
            owner = f'{_NOUNS.get(key, "route")} "{name}"' if isinstance(name, str) else None
            section, problems = reader(table)
            if section and name in found:
                fix = "list both models in one table" if key == "projects" else "rename one"
                cause = f"duplicate {name_key}, first used by {found[name].path}"
                problems.append(error(name_key, f"{cause}; {fix}"))
            elif section:
                found[str(name)] = ListedTable(path, owner, section)
            self.problems += [problem.under(path, owner) for problem in problems]
        return found

    def _read_clients(self) -> dict[str, str]:
        if not (auth := self.server.auth):
            return {}
        path = "server.auth.tokens_env"
        secrets = Secrets(self._environment, self._folder)
        clients: dict[str, str] = {}
        for pair in filter(str.strip, secrets.variable(auth.tokens_env, path).split(",")):
            name, _, token = (part.strip() for part in pair.partition(":"))
            if not (name and token) or token in clients:
                fix = f'${auth.tokens_env} must read "name:token,name:token", with no token twice'
                secrets.problems = [error(path, fix)]
            clients[token] = name
        # The tokens may all be in the store.
        self.problems += [problem for problem in secrets.problems if problem.level != "unset"]
        return clients

    def _read_store_url(self) -> str | None:
        secrets = Secrets(self._environment, self._folder)
        url = self.store.resolve(secrets)
        self.problems += secrets.problems
        return url

    def _read_entry(self, table: Any) -> tuple[Entry | None, list[Problem]]:
        problems: list[Problem] = []
        if isinstance(table, dict):
            table = dict(table)
            for key in (key for key in ("router", "subagents") if key in table):
                section, found = read_router(table[key], self._routers, overlay=key == "subagents")
                if section and self._router_files:
                    section, in_files = section.with_files(self._folder)
                    found += in_files
                table[key] = section
                problems += [problem.under(key) for problem in found]
        entry, found = read(Entry, table)
        return entry, found + problems
