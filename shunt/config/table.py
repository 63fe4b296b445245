"""A valid config, resolved: from any model id to the chain of upstreams that serves it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache

from shunt.catalog import claude, prices
from shunt.catalog.cache import CacheId, fixed_lifetime
from shunt.catalog.prices import Price
from shunt.config.entries import Auxiliary, AuxiliaryKind, Entry, ExactRoute, PrefixRoute
from shunt.config.projects import Project
from shunt.config.routers.base import Tier
from shunt.config.server import Budget, LedgerSection, QuotaSection, Server
from shunt.config.upstreams import Upstream
from shunt.wire.api import Kind
from shunt.wire.dialect import Dialect
from shunt.wire.ids import plain_id
from shunt.wire.usage import Usage

# Anthropic and OpenAI, each represented by one of its APIs. Their credentials can pass through.
BOTH_VENDORS: frozenset[Kind] = frozenset({"anthropic", "responses"})


@dataclass(frozen=True)
class Step:
    """One upstream of a chain, and its name for the model."""

    upstream: Upstream
    model: str
    effort: str | None = None
    service_tier: str | None = None
    # `effort` is a tier's, which yields to the user's. A route's or an upstream's always applies.
    is_tier_effort: bool = False

    @property
    def facts(self) -> claude.ModelFacts | None:
        return claude.facts_of(self.model)

    @property
    def is_claude(self) -> bool:
        return claude.is_claude(self.model) or self.upstream.provider == "anthropic"

    @property
    def runs_provider_tools(self) -> bool:
        return self.is_claude and self.upstream.kind == "anthropic"


@dataclass(frozen=True)
class Route:
    id: str
    chain: tuple[Step, ...]
    entry: Entry | None = None

    @cached_property
    def context_window(self) -> int | None:
        first = self.chain[0]
        if self.entry and self.entry.limits.context_window:
            return self.entry.limits.context_window
        if first.facts:
            return first.facts.context_window
        # A local server's window is however it was started, whatever the model could do.
        if first.upstream.is_local:
            return None
        return prices.listed_window(first.model, first.upstream.provider)

    @property
    def max_output_tokens(self) -> int | None:
        """The limit set in the config. `adapt_request` applies the catalog's own."""
        return self.entry.limits.max_output_tokens if self.entry else None

    @property
    def vision(self) -> bool:
        return self.entry.limits.vision if self.entry else True

    def dialect(self, step: Step) -> Dialect:
        """What the step's upstream accepts, within the limits that the config sets."""
        dialect = step.upstream.dialect(step.model)
        if self.max_output_tokens:
            dialect = replace(dialect, max_output_tokens=self.max_output_tokens)
        return dialect if self.vision else replace(dialect, images=False, documents=False)

    @cached_property
    def cache(self) -> CacheId:
        """Ids that resolve to the same model at the same effort share a prompt cache."""
        first = self.chain[0]
        key = f"{first.upstream.name} {first.model} {first.effort or 'default'}"
        return CacheId(key, fixed_lifetime(first.model))

    @property
    def uses_own_key(self) -> bool:
        """Whether any of its upstreams may get a credential other than the caller's own."""
        return any(step.upstream.uses_own_key for step in self.chain)

    @cached_property
    def main_steps(self) -> tuple[Step, ...]:
        """The chain without its overflow, unless it has nothing else."""
        return tuple(step for step in self.chain if not step.upstream.overflow) or self.chain

    @cached_property
    def clients(self) -> frozenset[Kind]:
        """Those of `BOTH_VENDORS` whose clients it can serve."""
        upstreams = [step.upstream for step in self.main_steps]
        return frozenset(k for k in BOTH_VENDORS if any(u.accepts_caller(k) for u in upstreams))

    @property
    def is_built_in_for_codex(self) -> bool:
        return any(step.upstream.is_built_in_for_codex for step in self.chain)

    def price(self, at: float, step: Step | None = None) -> Price | None:
        """At Unix time `at`, on `step` or else the chain's first."""
        step = step or self.chain[0]
        listed = None
        if not (step.upstream.is_local and step.upstream.provider):
            listed = prices.list_price(step.model, step.upstream.provider, at)
        elif step not in self.main_steps:  # The entry's price is for the model that it replaces.
            return Price.of(0, 0)
        if self.entry and (own := self.entry.price):
            configured = Price.of(own.input, own.output, own.cache_read, own.cache_write)
            return configured.overriding(listed)
        return listed

    def blended_price(self, at: float) -> float:
        """One figure to rank models by; 0 if the price is unknown."""
        return price.blended if (price := self.price(at)) else 0


def clients_of(routes: Iterable[Route]) -> frozenset[Kind]:
    """The APIs whose clients all of these routes can serve."""
    return BOTH_VENDORS.intersection(*(route.clients for route in routes))


@dataclass
class RouteTable:
    # The file's path, or words that stand for the built-in config.
    source: str
    server: Server
    upstreams: dict[str, Upstream]
    entries: dict[str, Entry]
    routes: dict[str, ExactRoute]
    prefixes: list[PrefixRoute]
    auxiliary: Auxiliary
    ledger: LedgerSection
    budget: Budget
    quota: QuotaSection
    # Client names, by token.
    clients: dict[str, str] = field(repr=False)
    # None for the local store, and empty if a variable that it needs is not set.
    store_url: str | None = field(default=None, repr=False)
    warnings: list[str] = field(default_factory=list)
    # For the launchers only. Their paths are private, so `describe` leaves them out.
    projects: list[Project] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.resolve = lru_cache(maxsize=1024)(self._resolve)

    def __reduce__(self) -> tuple[type["RouteTable"], tuple[object, ...]]:
        """For replay's worker processes. The cache around `resolve` cannot be pickled."""
        return RouteTable, tuple(getattr(self, each.name) for each in fields(self))

    @property
    def routers(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.router]

    @cached_property
    def experiments(self) -> dict[str, Entry]:
        """By each experiment's name, the entry that it tests."""
        return {e.experiment.name: e for e in self.entries.values() if e.experiment}

    @property
    def default_upstream(self) -> Upstream:
        return self.upstreams[self.server.default_provider]

    def is_router(self, model: str) -> bool:
        entry = self.entries.get(plain_id(model))
        return bool(entry and entry.router)

    def main_targets(self, model: str) -> list[str]:
        """The ids that can serve the main agent's turns for this one."""
        entry = self.entries.get(model)
        return entry.router.target_ids if entry and entry.router else [model]

    def main_routes(self, model: str) -> list[Route]:
        return list(map(self.resolve, self.main_targets(model)))

    def resolve_start_model(self, model: str) -> Route:
        """The route that serves routine turns for this id."""
        entry = self.entries.get(model)
        default_target = entry.router.default()[0] if entry and entry.router else None
        return self.resolve(default_target or model)

    def has_configured_effort(self, model: str) -> bool:
        """Whether a tier, a route or an upstream sets the effort of some turns for this id."""
        entry = self.entries.get(model)
        sections = entry.router_sections().values() if entry else ()
        if any(tier.effort for section in sections for tier in section.ordered_tiers()):
            return True
        targets = [model, *(target for section in sections for target in section.target_ids)]
        return any(step.effort for target in targets for step in self.resolve(target).chain)

    def auxiliary_target(self, kind: AuxiliaryKind, model: str) -> str | None:
        """Where this kind of housekeeping call for `model` goes. None if it is not caught."""
        router = entry.router if (entry := self.entries.get(model)) else None
        target = self.auxiliary.target_for(kind, router)
        if not target or not self.is_for_another_client(target, model):
            return target
        if router and router.start_tier and kind in ("classifier", "compaction"):
            return router.start_tier.target
        return router.cheap_target if router else None

    def is_for_another_client(self, target: str, model: str) -> bool:
        """Whether `target` is for Claude Code and `model` for Codex, or the other way round."""
        route, own = self.resolve(target), self.main_routes(model)
        # A key for Claude could serve Codex too, but its user has chosen OpenAI.
        if route.chain[0].is_claude and own and all(each.is_built_in_for_codex for each in own):
            return True
        return bool((clients := clients_of(own)) and not clients & route.clients)

    def resolve_tier(self, tier: Tier) -> Route:
        return self.resolve(tier.target, tier.effort)

    def resolve_for_messages(self, model: str) -> Route | None:
        """For an id that only Codex's built-in upstreams have, if the default one is a gateway."""
        model = plain_id(model)
        if model in self.entries or self.default_upstream.provider == "anthropic":
            return None
        if not all(step.upstream.is_built_in_for_codex for step in self.resolve(model).chain):
            return None
        return Route(model, (self._step(self.server.default_provider, model),))

    def resolve_for_codex(self, model: str) -> Route | None:
        """The route in `[server.codex_endpoint]`, if that table is set."""
        if not (endpoint := self.server.codex_endpoint):
            return None
        own = next((route for route in endpoint.routes if route.model == model), None)
        upstream = (own and own.provider) or endpoint.provider
        step = self._step(upstream, (own and own.upstream_model) or model)
        return Route(model, (step,), self.entries.get(model))

    def named_ids(self) -> list[str]:
        """Every id that the config names and that resolves to a chain."""
        ids = [*self.entries, *self.routes, *self.auxiliary.target_keys().values()]
        for entry in self.entries.values():
            for section in entry.router_sections().values():
                ids += section.target_ids + section.judge_ids
            if entry.experiment:
                ids.append(entry.experiment.control)
        return [model for model in dict.fromkeys(ids) if not self.is_router(model)]

    def cost(self, usage: Usage, price: Price | None, at: float) -> float | None:
        """For a call to the model with this `price`, at Unix time `at`."""

        def price_of(named: str) -> Price | None:
            entry = self.entries.get(named)
            if entry and entry.price:
                return self.resolve(named).price(at)
            return prices.list_price(named, None, at)

        return prices.cost(usage, price, price_of)

    def with_assumed_price(self, models: Iterable[str], at: float) -> list[str]:
        return [m for m in models if (price := self.resolve(m).price(at)) and price.assumed]

    def upstreams_in_use(self) -> list[Upstream]:
        def names() -> Iterator[str]:
            for model in self.named_ids():
                yield from (step.upstream.name for step in self.resolve(model).chain)
            yield from (name for prefix in self.prefixes for name in prefix.provider)
            if endpoint := self.server.codex_endpoint:
                yield from (route.provider or endpoint.provider for route in endpoint.routes)
                yield endpoint.provider
            yield self.server.default_provider

        return [self.upstreams[name] for name in dict.fromkeys(names())]

    def _resolve(self, model: str, effort: str | None = None) -> Route:
        """An `effort` replaces any that the route or its upstreams set."""
        model = plain_id(model)
        entry = self.entries.get(model)
        if entry and (named := entry.upstream_model):
            chain = [self._step(name, named[name]) for name in self.upstreams if name in named]
        elif exact := self.routes.get(model):
            renamed = exact.upstream_model or model
            chain = [self._step(exact.provider, renamed, exact.effort, exact.service_tier)]
        else:
            matches = [route for route in self.prefixes if model.startswith(route.prefix)]
            longest = max(matches, key=lambda route: len(route.prefix), default=None)
            names = longest.provider if longest else [self.server.default_provider]
            chain = [self._step(name, model) for name in dict.fromkeys(names)]
        chain.sort(key=lambda step: step.upstream.overflow)
        if effort:
            chain = [replace(step, effort=effort, is_tier_effort=True) for step in chain]
        return Route(model, tuple(chain), entry)

    def _step(
        self, name: str, model: str, effort: str | None = None, service_tier: str | None = None
    ) -> Step:
        upstream = self.upstreams[name]
        return Step(
            upstream, model, effort or upstream.effort, service_tier or upstream.service_tier
        )
