"""What `why`, `stats`, `compare` and `export` show, from the ledger or the daemon at `$SHUNT_URL`.

Each function raises `Failure`.
"""

import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from shunt.config import paths
from shunt.control import client, remote
from shunt.control.active_config import active_table
from shunt.control.active_store import active_store
from shunt.control.client import Json
from shunt.failure import Failure
from shunt.features.workspace import Workspace
from shunt.reports.explanation import Explanation, explain
from shunt.reports.json_values import from_json
from shunt.reports.stats import Stats, gather_stats
from shunt.store import calls
from shunt.store.schema import LedgerRow, SpanType
from shunt.store.totals import Grouping

if TYPE_CHECKING:
    from shunt.reports.chosen_experiment import ChosenExperiment

_ROW_FIELDS = itemgetter(*LedgerRow._fields)


def explanation(session: str | None) -> Explanation:
    projects = _current_project_names() if session is None else []
    if remote.is_in_use():
        return Explanation.read(_ask("why", {"session": session, "projects": projects}, session))
    with active_store().reading() as ledger:
        found = explain(ledger, active_table(), session, projects)
    with suppress(Failure):
        turn = found.turn
        asked = {"client": turn.client, "session_hash": turn.session, "agent": turn.agent}
        found = found._replace(excerpt=client.call("excerpt", asked)["excerpt"])
    return found


def stats(since: float, by: Grouping, project: str | None) -> Stats:
    if not remote.is_in_use():
        with active_store().reading() as ledger:
            return gather_stats(ledger, active_table(), since, by, project)
    # The daemon's days may be those of another time zone.
    asked = {"since": since, "by": "quarter_hour" if by == "day" else by, "project": project}
    found = Stats.read(_ask("stats", asked))
    return found.by_local_day() if by == "day" else found


def experiment(name: str | None, since: float) -> "ChosenExperiment":
    from shunt.reports.chosen_experiment import ChosenExperiment, choose_experiment  # Loads numpy.

    if remote.is_in_use():
        return ChosenExperiment.read(_ask("compare", {"name": name, "since": since}))
    with active_store().reading() as ledger:
        return choose_experiment(ledger, name, since)


@contextmanager
def rows(since: float, span_type: SpanType | None) -> Iterator[Iterator[LedgerRow]]:
    """Oldest first. If the query is refused, that is raised before any row is printed."""
    if remote.is_in_use():
        # Daemons that share no store have different rows, so every page must come from one.
        asked, affinity = {"since": since, "span_type": span_type}, secrets.token_hex(8)
        yield _paged_rows(_ask("export", asked, affinity), asked, affinity)
        return
    with active_store().reading() as ledger:
        yield calls.since(ledger, since, span_type)


def _current_project_names() -> list[str]:
    """A client may have named any folder from this one up to the repository's root."""
    try:
        folders = paths.up_to_repository_root(Path.cwd())
    except OSError:
        return []
    return list(filter(None, (Workspace.named(str(folder)).project for folder in folders)))


def _paged_rows(page: Json, asked: Json, affinity: str) -> Iterator[LedgerRow]:
    while after := page["next"]:
        # The daemon makes the next page while this one is written.
        coming = _in_background(partial(_ask, "export", asked | {"after": after}, affinity))
        yield from map(_row_from, page["rows"])
        page = coming.result()
        if page["next"] == after:
            raise Failure(f"{remote.DAEMON} sends the same page of rows again")
    yield from map(_row_from, page["rows"])


def _row_from(document: Json) -> LedgerRow:
    try:
        # Several times as fast as `from_json`.
        return LedgerRow._make(_ROW_FIELDS(document))
    except KeyError:  # The daemon is older, and lacks a column.
        return from_json(LedgerRow, document)


def _in_background(work: Callable[[], Json]) -> Future[Json]:
    """Unlike an executor's thread, this one does not hold up the exit after Ctrl-C."""
    future: Future[Json] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _ask(route: str, arguments: Json, session: str | None = None) -> Json:
    return remote.call(route, arguments, remote.QUERY_SECONDS, session=session)
