"""What a daemon's ids mean for one client, read from the body of `GET /routes`."""

from collections.abc import Iterator
from typing import NamedTuple

from shunt.catalog import claude
from shunt.control.client import Json
from shunt.failure import Failure
from shunt.wire.ids import plain_id

_NO_MODEL = """\
no entry can serve {client}: its credential would pass through to another vendor.
Add an upstream with its own key to shunt's config:
  [[upstreams]]
  name = "keyed"
  provider = "{provider}"
  [[models]]
  id = "{model}"
  upstream_model = {{ keyed = "{model}" }}"""
_NO_ROUTER = """\
the config has no router for {client}, so its prompts would go to its default model.
Name a model with `--model {model}`, name one for this directory in [[projects]], or add a router \
such as the one that `shunt init --config new.toml` writes."""
_OWN_LOGIN = """
For Codex's own key or login, copy the "codex-auto" entry and the [[route_prefixes]] from the file
that `shunt init` writes."""


class ModelChoice(NamedTuple):
    # None keeps the client's default model.
    model: str | None
    context_window: int | None
    # Whether some upstream is sent the client's own credential.
    uses_client_login: bool


class ServedModels:
    """An older daemon's tables lack some fields, so those are read with `get`."""

    def __init__(self, tables: Json, *, anthropic: bool) -> None:
        self._anthropic = anthropic
        self.client = "Claude Code" if anthropic else "Codex"
        # With [server.codex_endpoint], Codex gets these routes, and no router applies.
        codex_routes = [] if anthropic else tables.get("codex_routes", [])
        self._experiments = tables.get("experiments", [])
        self._has_codex_endpoint = bool(codex_routes)
        self._routes = {route["id"]: route for route in codex_routes or tables["routes"]}
        self._entries = {} if codex_routes else {entry["id"]: entry for entry in tables["routers"]}

    @property
    def routers(self) -> list[Json]:
        """Those that can serve the client, in the config's order."""
        return [
            r for r in self._entries.values() if self.is_router(r["id"]) and self.serves(r["id"])
        ]

    @property
    def usable_ids(self) -> list[str]:
        """The config's routers and other ids that can serve the client."""
        ids = dict.fromkeys([*self._entries, *(route["id"] for route in self._named_routes)])
        return list(filter(self.serves, ids))

    def is_router(self, model: str) -> bool:
        # An entry with only a subagent overlay is a route too.
        return model in self._entries and model not in self._routes

    def has(self, model: str) -> bool:
        """Whether the config names this id."""
        model = plain_id(model)
        return not model.endswith("*") and (model in self._entries or model in self._routes)

    def serves(self, model: str) -> bool:
        return all(any(self._usable_steps(route)) for route in self.main_routes(model))

    def main_routes(self, model: str) -> list[Json]:
        model = plain_id(model)
        targets = self._entries[model]["targets"] if self.is_router(model) else [model]
        return list(map(self._route, targets))

    def get_start_route(self, model: str) -> Json | None:
        """The route of the id's routine turns. None for a router that calls no model."""
        model = plain_id(model)
        target = self._entries[model]["default_target"] if self.is_router(model) else model
        return self._route(target) if target else None

    def get_session_routes(self, model: str | None) -> list[Json]:
        """The routes of a session on this model, with those for subagents and auxiliary turns."""
        routes = self.main_routes(model or "*")
        if entry := self._entries.get(plain_id(model or "")):
            overlay = entry["subagents"]["targets"] if entry["subagents"] else []
            routes += map(self._route, [*overlay, *entry["auxiliary"].values()])
        return routes

    def get_control_ids(self, model: str) -> list[str]:
        """The ids that serve in place of this one, in an experiment's control group."""
        return [each["control"] for each in self._experiments if each["id"] == plain_id(model)]

    def login_steps(self, model: str | None) -> list[Json]:
        """Where the client's credential can go, in a session on this model."""
        routes = self.get_session_routes(model)
        steps = (step for route in routes for step in self._usable_steps(route))
        return [step for step in steps if step["auth"] == "passthrough"]

    def has_overflow(self, model: str | None) -> bool:
        return any(s.get("overflow") for r in self.main_routes(model or "*") for s in r["chain"])

    @property
    def any_uses_login(self) -> bool:
        return any(self.login_steps(route["id"]) for route in self._named_routes)

    def choice(self, model: str | None) -> ModelChoice:
        if model is None:
            return ModelChoice(None, None, self.any_uses_login or bool(self.login_steps(None)))
        windows = filter(None, (route["context_window"] for route in self.main_routes(model)))
        return ModelChoice(model, max(windows, default=None), bool(self.login_steps(model)))

    def default(self) -> str | None:
        """None leaves the choice to the client. Raises `Failure` if no id can serve it."""
        if routers := [str(router["id"]) for router in self.routers]:
            # With a key for Anthropic, the router for Claude Code could serve Codex as well.
            own = [model for model in routers if self._is_built_in_for_codex(model)]
            return own[0] if own and self._has_claude_target(routers[0]) else routers[0]
        usable_ids = self.usable_ids
        # If the default upstream is the client's own vendor, the client's default models work.
        if self._is_own_vendor(self._routes["*"]["chain"][0]):
            # The user may expect one of the config's models, and would get the vendor's instead.
            custom_ids = [model for model in usable_ids if not self._is_vendor_model(model)]
            if custom_ids and not self._has_codex_endpoint:
                raise Failure(_NO_ROUTER.format(client=self.client, model=custom_ids[0]))
            return None
        if usable_ids:
            return usable_ids[0]
        if not self._anthropic and self._is_built_in_for_codex("gpt-"):
            return None
        from shunt.config.presets import PRESETS

        provider = "anthropic" if self._anthropic else "openai"
        fix = _NO_MODEL.format(client=self.client, provider=provider, model=PRESETS[provider].model)
        raise Failure(fix if self._anthropic else fix + _OWN_LOGIN)

    @property
    def _named_routes(self) -> list[Json]:
        return [route for route in self._routes.values() if not route["id"].endswith("*")]

    def _route(self, model: str) -> Json:
        if model in self._routes:
            return dict(self._routes[model])
        # Claude Code turns an alias such as "opus" into a full id before it sends it.
        if self._anthropic and claude.facts_of(f"claude-{model}"):
            model = f"claude-{model}"
            if family := [r for r in self._named_routes if r["id"].startswith(model)]:
                return family[0]
        prefixes = (p for p in self._routes if p.endswith("*") and model.startswith(p[:-1]))
        route = self._routes[longest := max(prefixes, key=len)]
        # Codex's built-in routes do not apply here, as in `RouteTable.resolve_for_messages`.
        if self._anthropic and all(s.get("built_in") for s in route["chain"]):
            route = self._routes[longest := "*"]
        chain = [s | {"model": model} if s["model"] == longest else s for s in route["chain"]]
        return {**route, "id": model, "chain": chain}

    def _usable_steps(self, route: Json) -> Iterator[Json]:
        return (
            s for s in main_steps(route) if s["auth"] != "passthrough" or self._is_own_vendor(s)
        )

    def _is_vendor_model(self, model: str) -> bool:
        """Whether the client knows this id itself, and the config leaves it the same model."""
        names = model, self._route(model)["chain"][0]["model"]
        return all(map(claude.normalise_id, names)) or all(n.startswith("gpt-") for n in names)

    def _is_own_vendor(self, step: Json) -> bool:
        return bool(step["kind"] == "anthropic") == self._anthropic

    def _is_built_in_for_codex(self, model: str) -> bool:
        return not self._anthropic and any(s.get("built_in") for s in self.login_steps(model))

    def _has_claude_target(self, model: str) -> bool:
        return any(claude.is_claude(r["chain"][0]["model"]) for r in self.main_routes(model))


def main_steps(route: Json) -> list[Json]:
    """The route's chain without its overflow, unless it has nothing else."""
    return [step for step in route["chain"] if not step.get("overflow")] or list(route["chain"])
