"""A period's sessions, filtered and sorted in the ledger, since a team has too many to load."""

import json
from itertools import chain
from typing import Literal, NamedTuple

from shunt.labels import LIVE_SECONDS
from shunt.store import schema, totals
from shunt.store.ledger import Ledger
from shunt.store.totals import LedgerTotals

Order = Literal["latest", "calls", "flips", "cost", "saved"]
Subset = Literal["all", "live", "losing"]
# A smaller loss is rounding.
MIN_LOSS_USD = 0.00005

_LATEST = (
    "CASE key WHEN '' THEN (SELECT max(time) FROM calls WHERE session IS NULL) "
    "ELSE (SELECT max(time) FROM calls WHERE session = key) END"
)
_NAMES = ("project", "branch", "client")
_MAX_NAMES = 20
_SORTED_MEASURES = {
    "calls": "calls",
    "flips": "flips",
    "cost": "known_cost",
    "saved": "known_saving",
}
_SUBSETS = {
    "all": "1 = 1",
    "live": f"{_LATEST} > :now - {LIVE_SECONDS}",
    "losing": f"known_saving <= -{MIN_LOSS_USD}",
}


class SessionQuery(NamedTuple):
    order: Order = "latest"
    ascending: bool = False
    subset: Subset = "all"
    # Part of the hash, or of the project, branch or client of any of its calls in the period.
    text: str = ""
    skip: int = 0


def search(
    ledger: Ledger, since: float, now: float, query: SessionQuery, limit: int
) -> tuple[dict[str | None, LedgerTotals], int]:
    """Up to `limit` sessions in order, and how many match."""
    measure = _SORTED_MEASURES.get(query.order)
    # Each further measure costs a pass over all the sessions.
    needed = {"calls"}
    if measure:
        needed.add(measure)
    if query.subset == "losing":
        needed.add("known_saving")
    sums, values = totals.sums_query(ledger, "session", ["key"], since, measures=sorted(needed))
    where = _SUBSETS[query.subset]
    if query.text:
        condition, names = _name_filter(ledger, query.text)
        where, values = f"{where} AND ({condition})", values | names
    order = f"{measure or _LATEST} {'ASC' if query.ascending else 'DESC'}"
    page = (
        f"SELECT count(*) OVER (), nullif(key, '') FROM ({sums}) AS sums WHERE {where} "
        f"ORDER BY {order}, key LIMIT :limit OFFSET :skip"
    )
    rows = list(ledger.execute(page, **values, now=now, limit=limit, skip=query.skip))
    found = {session: totals.of_session(ledger, session, since) for _, session in rows}
    return found, rows[0][0] if rows else 0


def names_of(ledger: Ledger, session: str | None, since: float) -> list[str]:
    """What `SessionQuery.text` is matched with, for a file that does its own filtering."""
    where = f"{schema.equals('session', session)} AND time >= :since"
    query = f"SELECT DISTINCT {', '.join(_NAMES)} FROM calls WHERE {where} LIMIT {_MAX_NAMES}"
    rows = ledger.execute(query, session=session, since=since)
    return list(dict.fromkeys(filter(None, chain([session], *rows))))


def _name_filter(ledger: Ledger, text: str) -> tuple[str, dict[str, str]]:
    """SQL that the `key` of a session with such a name meets, and its parameters."""
    # SQLite knows the cases of ASCII only, so the names are picked here.
    text = text.casefold()
    names = {
        column: json.dumps(found)
        for column in _NAMES
        if (found := [name for name in totals.keys_of(ledger, column) if text in name.casefold()])
    }
    condition = "replace(key, :text, '') != key"
    if named := " OR ".join(ledger.is_among(column, column) for column in names):
        calls = f"SELECT coalesce(session, '') FROM calls WHERE time >= :since AND ({named})"
        condition += f" OR key IN ({calls})"
    return condition, names | {"text": text}
