"""An arm: one id of the user's config, and the config under which its runs are served."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from shunt.config.document import LoadedConfig
from shunt.config.entries import Entry
from shunt.config.problems import suggest
from shunt.config.server import Budget, LedgerSection, QuotaSection
from shunt.config.store import passwords_in
from shunt.config.table import Route, RouteTable
from shunt.control.served_models import ModelChoice
from shunt.upstream.candidates import wrong_vendor
from shunt.wire.api import Kind
from shunt.wire.ids import plain_id


@dataclass(frozen=True)
class Arm:
    id: str
    config: LoadedConfig
    table: RouteTable
    # The API that its client speaks, if that is known.
    api: Kind | None
    # They are in the environment that its commands inherit.
    store_passwords: frozenset[str]

    @classmethod
    def of(cls, model: str, config: LoadedConfig, api: Kind | None) -> "Arm":
        given = config.require(secrets=True)
        table, passwords = _private_table(given, model), passwords_in(given.store_url or "")
        return cls(model, replace(config, table=table), table, api, frozenset(passwords))

    @property
    def targets(self) -> list[Route]:
        """The models that may answer its turns."""
        if self.api == "responses" and (fixed := self.table.resolve_for_codex(self.id)):
            return [fixed]
        sections = self._entry.router_sections().values()
        ids = [target for section in sections for target in section.target_ids]
        return list(map(self.table.resolve, ids if self._entry.router else [self.id, *ids]))

    @property
    def routes(self) -> list[Route]:
        """Those, and the models for its judges and housekeeping calls."""
        sections, kinds = self._entry.router_sections().values(), self.table.auxiliary.kinds
        ids = [judge for section in sections for judge in section.judge_ids]
        ids += filter(None, (self.table.auxiliary_target(k, self._entry.id) for k in kinds))
        return [*self.targets, *map(self.table.resolve, ids)]

    @property
    def choice(self) -> ModelChoice:
        windows = filter(None, (route.context_window for route in self.targets))
        upstreams = (step.upstream for route in self.routes for step in route.chain)
        passing = (upstream for upstream in upstreams if upstream.auth == "passthrough")
        uses_login = any(not self.api or upstream.accepts_caller(self.api) for upstream in passing)
        return ModelChoice(self.id, max(windows, default=None), uses_login)

    @property
    def secrets(self) -> list[str]:
        keys = (key for upstream in self.table.upstreams.values() for key in upstream.keys)
        return [*keys, *self.store_passwords]

    def settings(self) -> list[object]:
        """What decides its results. Addresses, keys and other arms' settings do not."""
        routers = [section.fingerprint() for section in self._entry.router_sections().values()]
        models = [[(step.model, step.effort) for step in route.chain] for route in self.routes]
        return [self.id, routers, models]

    def problems(self) -> Iterator[str]:
        for route in {route.id: route for route in self.routes}.values():
            if route.price(time.time()):
                continue
            known = list(dict.fromkeys([*self.table.entries, *self.table.named_ids()]))
            if known and route.id not in known:
                yield f'"{route.id}" is not in {self.table.source}; {suggest(route.id, known)}'
            else:
                yield f'--max-usd cannot count "{route.id}", which has no price; add [models.price]'
        for route in self.targets:
            if self.api and self.api not in route.clients:
                yield wrong_vendor(route).message
                break

    @property
    def _entry(self) -> Entry:
        return self.table.entries.get(plain_id(self.id)) or Entry(id=self.id)


def _private_table(table: RouteTable, model: str) -> RouteTable:
    """Without whatever would serve a run by another model than the arm's, or refuse its client."""
    # [server.codex_endpoint] goes around routers.
    endpoint = None if table.is_router(model) else table.server.codex_endpoint
    return replace(
        table,
        server=table.server.model_copy(update={"auth": None, "codex_endpoint": endpoint}),
        entries={
            name: _without_fallback_or_experiment(entry) for name, entry in table.entries.items()
        },
        ledger=LedgerSection(enabled=False),
        budget=Budget(),
        quota=QuotaSection(conserve_at=1),
        clients={},
        store_url=None,
        projects=[],
    )


def _without_fallback_or_experiment(entry: Entry) -> Entry:
    sections = entry.router_sections().items()
    fixed = {key: section.model_copy(update={"fallback": False}) for key, section in sections}
    return entry.model_copy(update={**fixed, "experiment": None})
