"""The served pages: from an address to its HTML."""

import time
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple
from urllib.parse import parse_qsl, unquote

import msgspec
from cachetools import LRUCache
from markupsafe import Markup
from msgspec import Meta, Struct

from shunt.config.table import RouteTable
from shunt.reports import known_evals
from shunt.reports.period import DEFAULT_PERIOD, period_start
from shunt.reports.recent_comparisons import RecentComparisons
from shunt.reports.status import problems
from shunt.store import calls, session_list
from shunt.store.session_list import Order, SessionQuery, Subset
from shunt.store.stores import Store
from shunt.web.links import ROOT, ServedLinks
from shunt.web.pages import evidence, overview, projects, routing, session, sessions
from shunt.web.rendering import render
from shunt.web.site import Evidence, Site
from shunt.wire.errors import ApiError
from shunt.wire.ids import hashed
from shunt.wire.jsonio import Json

# Ages and forecasts change even when nothing is recorded.
_REDRAW_SECONDS = 15
_MAX_CLIENTS = 256


class Page(NamedTuple):
    # Changes whenever the page may have changed.
    etag: str
    # None if the browser has it already.
    html: str | None


class _Query(Struct):
    since: str = DEFAULT_PERIOD
    sort: Order = "latest"
    order: Literal["asc", "desc"] = "desc"
    show: Subset = "all"
    q: str = ""
    skip: Annotated[int, Meta(ge=0, le=10**12)] = 0


class _Request(NamedTuple):
    site: Site
    asked: _Query
    # The part of the path that the * in a key of `PAGES` stands for.
    argument: str
    comparisons: RecentComparisons

    def compared(self, names: list[str]) -> Evidence:
        return Evidence(*self.comparisons.get(names, calls.version(self.site.ledger)))


class Dashboard:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._comparisons = LRUCache[str | None, RecentComparisons](_MAX_CLIENTS)

    def page(
        self, path: str, query: str, table: RouteTable, status: Json, etag: str, client: str | None
    ) -> Page:
        """With a `client`, as that member sees it. Raises `ApiError` or `Failure`.

        `etag` is that of the browser's copy.
        """
        try:
            asked = msgspec.convert(dict(parse_qsl(query)), _Query, strict=False)
            since = period_start(asked.since)
        except ValueError as error:
            raise ApiError(400, f"the address is not valid: {error}") from None
        now, name = time.time(), path.removeprefix(ROOT).strip("/") or "overview"
        comparisons = self._comparisons.setdefault(client, RecentComparisons(self._store, client))
        with self._store.reading(client) as ledger:
            inputs = (
                client,
                calls.version(ledger),
                id(table),
                problems(status),
                None if client else known_evals.latest_files(),
                comparisons.finished,
                now // _REDRAW_SECONDS,
            )
            current = f'"{hashed(ascii(inputs))}"'
            if current == etag:
                return Page(current, None)
            site = Site(ledger, table, since, now, ServedLinks(asked.since), status)
            first, slash, argument = name.partition("/")
            draw = PAGES.get(f"{first}/*" if slash else first)
            if not (content := draw and draw(_Request(site, asked, argument, comparisons))):
                raise ApiError(404, "there is no such page, or its calls have expired")
            html = render("dashboard", site=site, page=name, content=content, etag=current)
        return Page(current, str(html))


def _overview(request: _Request) -> Markup:
    site = request.site
    return overview.overview(
        site, request.compared(calls.experiments_since(site.ledger, site.since))
    )


def _sessions(request: _Request) -> Markup:
    site, asked = request.site, request.asked
    query = SessionQuery(asked.sort, asked.order == "asc", asked.show, asked.q.strip(), asked.skip)
    found = session_list.search(site.ledger, site.since, site.now, query, sessions.PAGE_SIZE)
    return sessions.sessions(site, query, *found)


def _session(request: _Request) -> Markup | None:
    return session.session(request.site, unquote(request.argument), request.asked.skip)


def _evidence(request: _Request) -> Markup:
    ledger = request.site.ledger
    compared = request.compared(calls.experiments_since(ledger, 0)[: evidence.MAX_EXPERIMENTS])
    # The evals on this machine are its owner's.
    return evidence.evidence(compared._replace(evals=[] if ledger.client else known_evals.latest()))


PAGES: dict[str, Callable[[_Request], Markup | None]] = {
    "overview": _overview,
    "projects": lambda request: projects.projects(request.site),
    "sessions": _sessions,
    "sessions/*": _session,
    "evidence": _evidence,
    "routing": lambda request: routing.routing(request.site),
}
