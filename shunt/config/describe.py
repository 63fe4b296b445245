"""The route table as JSON, for `GET /routes` and `shunt check`. It holds no secret."""

import time

from shunt.config.entries import Entry
from shunt.config.routers.base import RouterSection
from shunt.config.routers.stage import Auto
from shunt.config.table import Route, RouteTable, Step
from shunt.wire.jsonio import Json

# Settings with these prefixes are left out for a router that has no judge.
_JUDGE_PREFIXES = ("judge_", "max_judge_", "gated_")


def describe(table: RouteTable) -> Json:
    wildcards = [f"{route.prefix}*" for route in table.prefixes] + ["*"]
    tested = [(e.id, e.experiment) for e in table.entries.values() if e.experiment]
    controls = {experiment.control for _, experiment in tested}
    # A launcher asks for the first router, and an experiment gets no sessions if that is a control.
    entries = sorted(table.entries.values(), key=lambda entry: entry.id in controls)
    described: Json = {
        "routes": [_route(table.resolve(model)) for model in table.named_ids() + wildcards],
        "routers": [
            _router(table, entry, section)
            for entry in entries
            if (section := entry.router or entry.subagents)
        ],
        "experiments": [{"id": model, **experiment.model_dump()} for model, experiment in tested],
    }
    if endpoint := table.server.codex_endpoint:
        routes = map(table.resolve_for_codex, [*(route.model for route in endpoint.routes), "*"])
        described["codex_routes"] = [_route(route) for route in routes if route]
    return described | {
        "upstream_hosts": [upstream.origin.authority for upstream in table.upstreams.values()],
        "token_header": table.server.auth.header if table.server.auth else None,
    }


def _route(route: Route) -> Json:
    price = None if route.id.endswith("*") else route.price(time.time())
    return {
        "id": route.id,
        "chain": [_step(step) for step in route.chain],
        "context_window": None if route.id.endswith("*") else route.context_window,
        "price": price and {"input": price.input, "output": price.output, "assumed": price.assumed},
    }


def _step(step: Step) -> Json:
    return {
        "upstream": step.upstream.name,
        "kind": step.upstream.kind,
        "provider": step.upstream.provider,
        "host": step.upstream.origin.authority,
        "auth": step.upstream.auth,
        "login": step.upstream.login,
        "built_in": step.upstream.built_in,
        "overflow": step.upstream.overflow,
        "model": step.model,
        "effort": step.effort,
        "service_tier": step.service_tier,
    }


def _router(table: RouteTable, entry: Entry, section: RouterSection) -> Json:
    targets = {k: table.auxiliary_target(k, entry.id) for k in table.auxiliary.kinds}
    return {
        "id": entry.id,
        "display_name": entry.display_name,
        **_section(section),
        "subagents": _section(entry.subagents) if entry.subagents else None,
        "auxiliary": {kind: target for kind, target in targets.items() if target},
    }


def _section(section: RouterSection) -> Json:
    target, source = section.default()
    effective = section.as_stage() if isinstance(section, Auto) else section
    settings = effective.model_dump(exclude={"type"}, exclude_none=True)
    if not section.judge_ids:
        settings = {key: settings[key] for key in settings if not key.startswith(_JUDGE_PREFIXES)}
    return {
        "algorithm": section.type,
        "targets": section.target_ids,
        "judges": section.judge_ids,
        "default_target": target,
        "default_source": source,
        **section.details(),
        "settings": settings,
    }
