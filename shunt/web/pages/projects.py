"""Where the money goes: to which projects and branches, and in a team through whom."""

from markupsafe import Markup

from shunt.store import totals
from shunt.web.pages.breakdown import Breakdown
from shunt.web.rendering import render
from shunt.web.site import Site

_MAX_ROWS = 200
_MAX_BRANCHES = 20


def projects(site: Site) -> Markup:
    ledger, since = site.ledger, site.since
    return render(
        "projects",
        site=site,
        projects=Breakdown.of(totals.grouped(ledger, "project", since), _MAX_ROWS),
        people=Breakdown.of(totals.grouped(ledger, "client", since), _MAX_ROWS),
        branches=Breakdown.of(totals.grouped(ledger, "branch", since), _MAX_BRANCHES),
    )
