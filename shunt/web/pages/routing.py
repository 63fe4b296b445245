"""The config in force: each router's ladder, and each model's chain of upstreams."""

import inspect
from typing import NamedTuple

from markupsafe import Markup

from shunt.config.describe import describe
from shunt.config.routers.base import RouterSection, Tier
from shunt.config.routers.ladder import Ladder
from shunt.config.routers.stage import Auto
from shunt.web.rendering import render
from shunt.web.site import Site


class TierRoles(NamedTuple):
    tier: Tier
    # When the router uses it.
    roles: list[str]


def routing(site: Site) -> Markup:
    described = describe(site.table) if site.table else {}
    return render(
        "routing",
        site=site,
        described=described,
        prices={route["id"]: route["price"] for route in described.get("routes", ())},
        tiers_of=_tier_roles,
        summary_of=_summary,
    )


def _summary(section: RouterSection) -> str:
    described = section.as_stage() if isinstance(section, Auto) else section
    return (inspect.getdoc(described) or "").partition("\n")[0]


def _tier_roles(section: RouterSection) -> list[TierRoles]:
    """Weakest first."""
    tiers = section.ordered_tiers()
    roles: list[list[str]] = [[] for _ in tiers]
    if isinstance(section, Ladder):
        for level, role in (
            (section.start_level, "tasks start here"),
            (section.plan_level, "plan mode"),
            (section.execute_level, "after the first edit"),
        ):
            if level is not None:
                roles[level].append(role)
        for level in range(section.ceiling_level + 1, len(tiers)):
            roles[level] = roles[level] or [f"ask with #{tiers[level].name}"]
    if section.ceiling_tier:
        roles[tiers.index(section.ceiling_tier)].append("ceiling")
    return list(map(TierRoles, tiers, roles))
