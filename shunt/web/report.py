"""The pages as one self-contained HTML file."""

import time
from collections.abc import Collection
from dataclasses import replace
from itertools import chain, zip_longest

from markupsafe import Markup

from shunt.reports import known_evals
from shunt.reports.experiments import compare
from shunt.store import calls, session_list
from shunt.store.session_list import SessionQuery
from shunt.store.totals import LedgerTotals
from shunt.web.links import FileLinks
from shunt.web.pages import evidence, overview, projects, routing, session, sessions
from shunt.web.rendering import render
from shunt.web.site import Evidence, Site

_MAX_LISTED_SESSIONS = 1000
# Sessions get pages while all pages fit in this, which keeps a report quick to open.
_PAGES_BYTES = 7_000_000
# The sessions that a file keeps when there are too many.
_NOTABLE = (SessionQuery("cost"), SessionQuery("latest"), SessionQuery("saved", True, "losing"))


def ledger_report(site: Site) -> str:
    """All the pages, for recorded calls or for a replay's."""
    notable, matches = _notable_sessions(site)
    in_period = calls.experiments_since(site.ledger, site.since)
    latest = calls.experiments_since(site.ledger, 0)[: evidence.MAX_EXPERIMENTS]
    compared = {name: compare(site.ledger, name) for name in {*in_period, *latest}}
    costliest_first = dict(sorted(notable.items(), key=lambda item: -item[1].known_cost))

    def listing(linked: Collection[str]) -> Markup:
        linking = replace(site, links=FileLinks(linked))
        return sessions.sessions(linking, SessionQuery("cost"), costliest_first, matches)

    session_ids = list(filter(None, notable))
    pages = {
        "overview": overview.overview(site, Evidence([compared[name] for name in in_period])),
        "projects": projects.projects(site),
        "sessions": listing(session_ids),
    }
    if not site.replay:
        found = Evidence([compared[name] for name in latest], evals=known_evals.latest())
        pages["evidence"] = evidence.evidence(found)
    pages["routing"] = routing.routing(site)
    room = _PAGES_BYTES - sum(len(page.encode()) for page in pages.values())
    session_pages = _session_pages(site, session_ids, room)
    if len(session_pages) < len(session_ids):
        pages["sessions"] = listing(session_pages.keys())
    has_prompts = bool(site.replay and site.replay.prompts)
    return _file("Replay" if site.replay else "Report", pages, session_pages, has_prompts)


def evidence_report(found: Evidence, period: str = "") -> str:
    return _file("Evidence", {"evidence": evidence.evidence(found, period)}, {}, False)


def _notable_sessions(site: Site) -> tuple[dict[str | None, LedgerTotals], int]:
    """The costliest, the latest and the biggest losers, in turn; and the number of sessions."""
    results = [
        session_list.search(site.ledger, site.since, site.now, query, _MAX_LISTED_SESSIONS)
        for query in _NOTABLE
    ]
    in_turn = chain.from_iterable(zip_longest(*(found.items() for found, _ in results)))
    notable = list(dict(filter(None, in_turn)).items())
    return dict(notable[:_MAX_LISTED_SESSIONS]), results[0][1]


def _session_pages(site: Site, session_ids: list[str], room: int) -> dict[str, Markup]:
    pages = {}
    for session_id in session_ids:
        page = session.session(site, session_id) or Markup()
        if (room := room - len(page.encode())) < 0:
            break
        pages[session_id] = page
    return pages


def _file(
    title: str, pages: dict[str, Markup], session_pages: dict[str, Markup], has_prompts: bool
) -> str:
    return render(
        "report",
        title=title,
        pages=pages,
        session_pages=session_pages,
        has_prompts=has_prompts,
        now=time.time(),
    )
