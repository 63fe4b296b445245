"""The program of a query process. It answers requests on stdin until the daemon closes that.

What a status line does not need is imported only when it is first used.
"""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, assert_never

import msgspec

from shunt.daemon import query_messages as messages
from shunt.daemon.log import bug_lines
from shunt.daemon.query_messages import STORE_UNUSABLE, QueryReply, QueryRequest, Viewer
from shunt.failure import Failure, StoreError, described
from shunt.reports.explanation import explain
from shunt.reports.json_values import as_json
from shunt.reports.stats import gather_stats
from shunt.reports.statusline import latest_turn
from shunt.store.export_pages import page_of_rows
from shunt.store.ledger import Ledger
from shunt.store.stores import Store
from shunt.wire.errors import ApiError
from shunt.wire.jsonio import Json

if TYPE_CHECKING:
    from shunt.config.table import RouteTable
    from shunt.web.dashboard import Dashboard

T = TypeVar("T")


class QueryWorker:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._loaded: tuple[Json, RouteTable] | None = None

    def answer(self, request: QueryRequest) -> QueryReply:
        try:
            return self._answer(request)
        except ApiError as error:
            return _error(error.status, error.message)
        except (StoreError, OSError) as failure:
            return _error(503, described(failure) if request.viewer.sees_all else STORE_UNUSABLE)
        except Failure as failure:
            return _error(404, str(failure))
        except Exception as bug:
            message = b"shunt failed on this query; see `shunt logs`"
            return QueryReply(500, message, log_lines=list(bug_lines(bug)))

    def _answer(self, request: QueryRequest) -> QueryReply:
        query, viewer, scope = request.query, request.viewer, request.viewer.scope
        found: object
        match query:
            case messages.PageQuery():
                return self._page(query, self._table(request), scope)
            case messages.StatusLineQuery(session):
                found = self._own_first(viewer, lambda ledger: latest_turn(ledger, session))
            case messages.WhyQuery(session, projects):
                table = self._table(request)
                found = self._own_first(viewer, lambda it: explain(it, table, session, projects))
            case messages.StatsQuery(since, by, project):
                with self._store.reading(scope) as ledger:
                    found = gather_stats(ledger, self._table(request), since, by, project)
            case messages.CompareQuery(name, since):
                from shunt.reports.chosen_experiment import choose_experiment

                with self._store.reading(scope) as ledger:
                    found = choose_experiment(ledger, name, since)
            case messages.ExportQuery(since, span_type, after):
                with self._store.reading(scope) as ledger:
                    page = page_of_rows(ledger, since, span_type, after)
                # `json` would take as long again as the query.
                return QueryReply(200, msgspec.json.encode(page._asdict()))
            case messages.SessionHashQuery(given, known):
                from shunt.reports.forces import resolve_session

                found = resolve_session(self._store, scope, given, known)
            case _:
                assert_never(query)
        return QueryReply(200, json.dumps(as_json(found), separators=(",", ":")).encode())

    def _page(
        self, query: messages.PageQuery, table: "RouteTable", scope: str | None
    ) -> QueryReply:
        dashboard = self._dashboard
        if query.path is None:
            return QueryReply(204)
        etag, html = dashboard.page(query.path, query.query, table, query.status, query.etag, scope)
        return QueryReply(200 if html else 304, (html or "").encode(errors="replace"), etag)

    def _own_first(self, viewer: Viewer, find: Callable[[Ledger], T]) -> T:
        """For an admin, a match among their own turns wins over a colleague's later one."""
        if viewer.name and viewer.sees_all:
            with suppress(Failure), self._store.reading(viewer.name) as ledger:
                if found := find(ledger):
                    return found
        with self._store.reading(viewer.scope) as ledger:
            return find(ledger)

    @cached_property
    def _dashboard(self) -> "Dashboard":
        from shunt.web.dashboard import Dashboard

        return Dashboard(self._store)

    def _table(self, request: QueryRequest) -> "RouteTable":
        from shunt.config_loader import parse_unchecked

        if not (self._loaded and self._loaded[0] == request.config):
            self._loaded = request.config, parse_unchecked(**request.config)
        return self._loaded[1]


def _error(status: int, message: str) -> QueryReply:
    return QueryReply(status, message.encode(errors="replace"))


def main() -> None:
    # On stdin, since other users can read a command line.
    worker = QueryWorker(Store(json.loads(sys.stdin.buffer.readline())))
    for line in sys.stdin.buffer:
        reply = worker.answer(msgspec.convert(json.loads(line), QueryRequest))
        head = json.dumps([reply.status, len(reply.body), reply.etag, reply.log_lines])
        sys.stdout.buffer.writelines((head.encode(), b"\n", reply.body))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
