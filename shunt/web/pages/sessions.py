"""The list of sessions."""

from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup

from shunt.labels import LIVE_SECONDS
from shunt.store import calls
from shunt.store.schema import LedgerRow
from shunt.store.session_list import SessionQuery, names_of
from shunt.store.totals import LedgerTotals
from shunt.web.rendering import render
from shunt.web.site import Site

PAGE_SIZE = 50


class ListedSession(NamedTuple):
    id: str | None
    totals: LedgerTotals
    latest: LedgerRow
    # The main agent's latest turn, whose tier a subagent's or a title's may not share.
    turn: LedgerRow
    is_live: bool
    # The names that a report file's script searches. Empty for the dashboard.
    names: list[str]


def sessions(
    site: Site, query: SessionQuery, found: Mapping[str | None, LedgerTotals], matches: int
) -> Markup:
    listed = []
    for session, sums in found.items():
        [latest] = calls.of_session(site.ledger, session, 1)
        turn = session and calls.latest_turn(site.ledger, session, main_only=True)
        is_live = not site.replay and site.now - latest.time < LIVE_SECONDS
        names = [] if site.is_served else names_of(site.ledger, session, site.since)
        listed.append(ListedSession(session, sums, latest, turn or latest, is_live, names))
    return render(
        "sessions", site=site, query=query, sessions=listed, matches=matches, page_size=PAGE_SIZE
    )
