"""Detecting that a config file which is about to be loaded may be only half written.

A file that is truncated at a line break is usually valid TOML, and looks like one whose last lines
were removed on purpose. So this checks whether losing the missing settings would do harm.
"""

import re
from collections.abc import Iterable, Iterator
from typing import get_args

from shunt.config.checks import falls_through
from shunt.config.document import BUILT_IN, NAME_KEYS, LoadedConfig
from shunt.config.entries import AuxiliaryKind
from shunt.config.table import Route, RouteTable, clients_of
from shunt.wire.jsonio import Json

# A setting's key path. A table in a list is identified by its name, not its index.
_Setting = tuple[str, ...]

_AUTH: _Setting = ("server", "auth")
_LAST_TABLE = re.compile(r"(?s:.*)^[ \t]*(\[.*(?s:.*))", re.MULTILINE)
_ENDS_IN_WINDOW = re.compile(r"context_window\s*=\s*[0-9_]+\Z")
_TURNS = "turns"


def truncation_risk(old: LoadedConfig, new: LoadedConfig) -> str | None:
    """What `new` lacks and the harm of that, as a phrase to follow the file's name."""
    if not (old.table and new.table):
        return None
    if old.tables and not new.tables:
        return "has no settings"
    # Under the built-in config each client reaches only its vendor, so a first file leaks nothing.
    if old.source == BUILT_IN:
        return None
    before, kept = list(_settings(old.tables)), set(_settings(new.tables))
    lost = [setting for setting in before if setting not in kept]
    same_ending = _same_last_table(old.text, new.text)
    # If the file also gained settings, a model that it no longer names was removed on purpose.
    edited = bool(kept - set(before))
    removed = set(old.table.named_ids()) - set(new.table.named_ids()) if edited else set()
    for route in _redirected(old.table, new.table):
        if route.id in removed:
            continue
        upstream = route.chain[0].upstream
        host = upstream.origin.authority
        # Truncation cannot add an upstream, so a route to a new one is deliberate.
        if lost and not same_ending and upstream.name in old.table.upstreams:
            return f'lacks {_listed(lost)}, and would send new prompts to {host} as "{route.id}"'
        if falls_through(route):
            return f'has no entry for "{route.id}", whose prompts would go to {host}'
    for router in old.table.routers:
        if ("models", router.id, "router") in kept:
            continue
        routes, now = _routes_by_use(old.table, router.id)[_TURNS], new.table.resolve(router.id)
        leaks = _is_reached(now, routes) and not _servers(routes) <= _servers([now])
        if leaks or not (new.table.routers or same_ending):
            return f'lacks the router "{router.id}", which running sessions may ask for'
    for entry in new.table.experiments.values():
        control = entry.experiment.control if entry.experiment else ""
        if old.table.is_router(control) and not (new.table.is_router(control) or same_ending):
            return f'lacks the router "{control}", which is the control of "{entry.id}"'
    # A truncated number is still valid, and a small window sends every turn to the other tier.
    window = _ENDS_IN_WINDOW.search(new.text)
    if window and not re.search(rf"{re.escape(window[0])}\b", old.text):
        return "ends in a new context_window, with no line break after it"
    # A project's folder would fall back to the first router.
    lost_projects = [setting for setting in lost if setting[0] == "projects"]
    if lost_projects and not (same_ending or edited):
        return f"lacks {_listed(lost_projects)}, so a project's prompts could go to another model"
    lost_auth = [setting for setting in lost if setting[: len(_AUTH)] == _AUTH]
    if lost_auth and not same_ending:
        return f"lacks {_listed(lost_auth)}, which would lift a limit"
    if ("store", "url") in lost and not (same_ending or edited):
        return "lacks store.url, so this daemon would leave the team's caps and tokens"
    return None


def truncation_message(source: str, harm: str, command: str) -> str:
    fix = f"if it is complete, run `shunt {command} --force`"
    return f"{source} {harm}. It may be half written; {fix}"


def _settings(table: Json, path: _Setting = ()) -> Iterator[_Setting]:
    """The path of each table and key, parents first."""
    for key, value in table.items():
        yield (here := (*path, key))
        if isinstance(value, list) and key in NAME_KEYS:
            for item in (item for item in value if isinstance(item, dict)):
                yield (named := (*here, str(item.get(NAME_KEYS[key]))))
                yield from _settings(item, named)
        # Swapping an upstream is an edit, and dropping one from a chain reaches no new host.
        elif isinstance(value, dict) and key != "upstream_model":
            yield from _settings(value, here)


def _listed(settings: list[_Setting]) -> str:
    outermost = [".".join(setting) for setting in settings if setting[:-1] not in settings]
    return ", ".join(outermost[:3]) + (" and more" if len(outermost) > 3 else "")


def _same_last_table(old: str, new: str) -> bool:
    """A file that still ends with the same table was not truncated."""
    last = _LAST_TABLE.match(old)
    return bool(last and new.rstrip().endswith(last[1].rstrip()))


def _redirected(old: RouteTable, new: RouteTable) -> Iterator[Route]:
    """The routes of `new` that send some kind of request to a server that `old` did not."""
    patterns = [f"{route.prefix}*" for route in old.prefixes] + ["*"]
    endpoint = old.server.codex_endpoint
    patterns += [route.model for route in endpoint.routes] if endpoint else []
    for model in dict.fromkeys([*old.named_ids(), *old.entries, *patterns]):
        before, after = _routes_by_use(old, model), _routes_by_use(new, model)
        for use, routes in after.items():
            earlier = before.get(use, before[_TURNS])
            reached = (route for route in routes if _is_reached(route, earlier))
            yield from (route for route in reached if not _servers([route]) <= _servers(earlier))


def _is_reached(route: Route, earlier: list[Route]) -> bool:
    """False if it refuses the only client that the `earlier` routes served."""
    clients = clients_of(earlier)
    return not clients or bool(clients & route.clients)


def _routes_by_use(table: RouteTable, model: str) -> dict[str, list[Route]]:
    entry = table.entries.get(model)
    router = entry.router if entry else None
    main = [*router.target_ids, *router.judge_ids] if router else [model]
    overlay = entry.subagents if entry else None
    uses = {_TURNS: main, "subagents": overlay.target_ids if overlay else main}
    for kind in get_args(AuxiliaryKind):
        target = table.auxiliary_target(kind, model)
        uses[kind] = [target] if target else main
    # One tier may be local while another is not.
    uses |= {key: [target] for key, target in router.target_keys().items()} if router else {}
    routes = {use: list(map(table.resolve, ids)) for use, ids in uses.items()}
    fixed = table.resolve_for_codex(model)
    return routes | {"codex": [fixed] if fixed else routes[_TURNS]}


def _servers(routes: Iterable[Route]) -> set[object]:
    return {step.upstream.origin for route in routes for step in route.chain}
