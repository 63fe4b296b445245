"""From the name given to `shunt force` or in the force header, to the model that it means."""

import difflib
from collections.abc import Iterable

from shunt.catalog import claude, prices
from shunt.config.routers.base import RouterSection, Tier
from shunt.config.routers.ladder import Ladder
from shunt.config.table import RouteTable
from shunt.wire.errors import ApiError

# How alike, from 0 to 1, a name and a known one are when the first counts as a typo.
_TYPO_LIKENESS = 0.75
_MAX_NAME_CHARS = 256


def forced_tier(table: RouteTable, name: str, at: float, router: RouterSection | None) -> Tier:
    """For a turn of this router. The result has no name unless the router has such a tier."""
    if own := _tiers_named(name, [router]):
        return own[0]
    elsewhere = _tiers_named(name, [entry.router for entry in table.routers])
    return Tier("", elsewhere[0].target if elsewhere else forced_target(table, name, at))


def is_for_another_client(table: RouteTable, name: str, model: str, at: float) -> bool:
    """Whether no client of the router `model` could be served by what this name forces."""
    if not table.is_router(model):
        return False
    try:
        tier = forced_tier(table, name, at, table.entries[model].router)
    except ApiError:  # Routing the turn reports it.
        return False
    return table.is_for_another_client(tier.target, model)


def name_to_force(table: RouteTable, name: str, at: float, *, claude_only: bool = False) -> str:
    """The name under which to store a force: the model's id, unless that would lose the tier."""
    routers = [entry.router for entry in table.routers if entry.router]
    if not (tiers := _tiers_named(name, routers)):
        return forced_target(table, name, at, claude_only=claude_only)
    target = tiers[0].target
    id_implies_tier = all(
        router.tier_for(target) == tier
        for router in routers
        for tier in _tiers_named(name, [router])
    )
    return target if id_implies_tier else tiers[0].name


def forced_target(table: RouteTable, name: str, at: float, *, claude_only: bool = False) -> str:
    """Raises `ApiError` for a router, an ambiguous name, or one that no upstream would know.

    `claude_only` says that the default upstream serves nothing else, whatever its address.
    """
    if table.is_router(name):
        raise ApiError(400, f'cannot force "{name}", a router; force one of its targets')
    if len(name) > _MAX_NAME_CHARS:
        raise ApiError(400, f"cannot force a model whose id is over {_MAX_NAME_CHARS} characters")
    named = table.named_ids()
    if name in named or any(name.startswith(route.prefix) for route in table.prefixes):
        return name
    # Each family's newest model comes last.
    newest = {_family(model): model for model in claude.known_ids()}
    if (family := name.lower().removeprefix("claude-")) in newest:
        return _model_of_family(table, family, newest[family])
    if not _goes_to_anthropic(table, name):
        return name
    upstream = table.resolve(name).chain[0].upstream
    tiers = [tier.name for tier in _ladder_tiers(entry.router for entry in table.routers)]
    known = [*named, *reversed(claude.known_ids()), *newest, *tiers]
    if family := _family(name):
        wrong = family not in newest and bool(_nearest(family, list(newest)))
    elif f"claude-{name}" in known:
        wrong = True
    elif prices.list_price(name, None, at):
        wrong = not claude.is_claude(name) and (claude_only or upstream.provider == "anthropic")
    else:
        # At another address it is a gateway, which may serve models under any name.
        wrong = claude_only or upstream.provider == "anthropic" or bool(_nearest(name, known))
    if wrong:
        nearest = f"claude-{name}" if f"claude-{name}" in known else _nearest(name, known)
        # The names are listed here, since a team's member has no command that shows them.
        usable = ", ".join(dict.fromkeys([*tiers, *named] or newest))
        fix = f'did you mean "{nearest}"?' if nearest else f"use one of {usable}"
        raise ApiError(400, f'cannot force "{name}": the config has no such model; {fix}')
    return name


def _tiers_named(name: str, routers: Iterable[RouterSection | None]) -> list[Tier]:
    return [tier for tier in _ladder_tiers(routers) if tier.name == name.lower()]


def _ladder_tiers(routers: Iterable[RouterSection | None]) -> list[Tier]:
    """Only a ladder's tiers can be forced by name."""
    return [tier for each in routers if isinstance(each, Ladder) for tier in each.ordered_tiers()]


def _model_of_family(table: RouteTable, family: str, newest: str) -> str:
    """The config's model of this Claude family, a router's target before any other."""
    targets = [
        target for entry in table.routers if entry.router for target in entry.router.target_ids
    ]
    for ids in (dict.fromkeys(targets), table.named_ids()):
        match [model for model in ids if _family(table.resolve(model).chain[0].model) == family]:
            case [only]:
                return only
            case [_, *_] as several:
                raise ApiError(400, f'"{family}" could be {" or ".join(several)}; give the full id')
    if not _goes_to_anthropic(table, newest):
        raise ApiError(400, f'cannot force "{family}": the config has no model of that family')
    return newest


def _goes_to_anthropic(table: RouteTable, model: str) -> bool:
    upstream = table.resolve(model).chain[0].upstream
    return "anthropic" in (upstream.name, upstream.provider)


def _family(model: str) -> str:
    found = claude.family_and_version(model)
    return found[0] if found else ""


def _nearest(name: str, known: list[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), known, 1, _TYPO_LIKENESS)), None)
