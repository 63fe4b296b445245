"""Queries for individual ledger rows, and for finding a session."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shunt.failure import Failure
from shunt.labels import UNPINNED_SOURCES, Source
from shunt.store import schema
from shunt.store.ledger import Ledger
from shunt.store.schema import LedgerRow
from shunt.wire.ids import hashed

_SELECT = f"SELECT {schema.COLUMNS} FROM calls WHERE"
# A turn's calls share its time, and the last of them is the one that served.
_LATEST_FIRST = "ORDER BY time DESC, rowid DESC"


class UpstreamCalls(NamedTuple):
    upstream: str
    calls: int
    failed: int
    # None has succeeded since its last failure, as with a key that is refused.
    is_failing: bool


def since(ledger: Ledger, start: float, span_type: str | None) -> Iterator[LedgerRow]:
    where = "time >= :start AND span_type = coalesce(:span_type, span_type) ORDER BY time, rowid"
    found = ledger.stream(f"{_SELECT} {where}", start=start, span_type=span_type)
    return map(LedgerRow._make, found)


def version(ledger: Ledger) -> int:
    """Changes when a call is added. Unlike the last rowid, it does so in any order of commits."""
    counted = "sum(calls) FROM totals WHERE dimension = 'span_type'"
    [[count]] = ledger.execute(
        f"SELECT {counted if ledger.slot_seconds else 'count(*) FROM calls'}"
    )
    return int(count or 0)


def experiments_since(ledger: Ledger, start: float) -> list[str]:
    """The names of those with a call since then, the latest first."""
    query = (
        "SELECT experiment FROM calls WHERE experiment IS NOT NULL "
        "GROUP BY experiment HAVING max(time) >= :start ORDER BY max(time) DESC, experiment"
    )
    return [name for (name,) in ledger.execute(query, start=start)]


def find_session(ledger: Ledger, given: str) -> str:
    """The session hash for a client's session id, or for a hash prefix. Raises `Failure`."""
    hashes = "SELECT session AS key FROM calls"
    if ledger.slot_seconds:
        hashes = "SELECT key FROM totals WHERE dimension = 'session' AND calls > 0"
    query = f"SELECT DISTINCT key FROM ({hashes}) AS known WHERE key BETWEEN :low AND :high LIMIT 4"
    for prefix in filter(None, (hashed(given), given.isascii() and given.lower())):
        # Hashes are hexadecimal, so all that have the prefix sort before prefix + 'g'.
        if matches := [key for (key,) in ledger.execute(query, low=prefix, high=f"{prefix}g")]:
            return only_match(given, matches)
    raise Failure(f'no session "{given}" is recorded; `shunt stats --by session` lists them')


def only_match(prefix: str, hashes: list[str]) -> str:
    if len(hashes) > 1:
        examples = ", ".join(sorted(hashes)[:4])
        raise Failure(f'"{prefix}" matches several sessions, such as {examples}; type more of it')
    return hashes[0]


def latest_turn(
    ledger: Ledger, session: str | None, *, main_only: bool = False
) -> LedgerRow | None:
    """The newest turn of this session, or of any."""
    where = f"span_type = 'turn' AND coalesce(source, '') != '{Source.SIDE_REQUEST}'"
    # A plain control serves housekeeping as it does any turn.
    where += " AND coalesce(control * housekeeping, 0) = 0"
    where += " AND kind = 'main'" * main_only + " AND session = :session" * bool(session)
    return _latest(ledger, where, session=session)


def latest_session_in(ledger: Ledger, projects: Iterable[str]) -> str | None:
    """The session with the newest call in any of these projects."""
    where = "project = :project AND session IS NOT NULL"
    found = filter(None, (_latest(ledger, where, project=project) for project in projects))
    return latest.session if (latest := max(found, key=lambda r: r.time, default=None)) else None


def first_of_session(ledger: Ledger, session: str | None) -> LedgerRow | None:
    where = "session = :session ORDER BY time, rowid LIMIT 1"
    return next(_rows(ledger, where, session=session), None)


def of_session(ledger: Ledger, session: str | None, limit: int, skip: int = 0) -> list[LedgerRow]:
    """Its latest calls before the last `skip`, oldest first."""
    where = f"{schema.equals('session', session)} {_LATEST_FIRST} LIMIT :limit OFFSET :skip"
    return list(_rows(ledger, where, session=session, limit=limit, skip=skip))[::-1]


def by_upstream(ledger: Ledger, start: float) -> list[UpstreamCalls]:
    """The one with the most failures first."""
    failed = "FILTER (WHERE outcome IN ('failed', 'broken'))"
    query = (
        f"SELECT upstream, count(*), count(*) {failed}, "
        f"coalesce(max(time) {failed}, 0) > coalesce(max(time) FILTER (WHERE outcome = 'ok'), 0) "
        "FROM calls WHERE time >= :start AND upstream IS NOT NULL GROUP BY 1 ORDER BY 3 DESC, 1"
    )
    return [UpstreamCalls(*row) for row in ledger.execute(query, start=start)]


def first_with_same_payer(ledger: Ledger, turn: LedgerRow) -> LedgerRow:
    """The turn with which the conversation moved to the upstream and billing of this one."""
    for row in _served_up_to(ledger, turn):
        if (row.billing, row.upstream) != (turn.billing, turn.upstream):
            break
        turn = row
    return turn


def latest_off_plan(ledger: Ledger, turn: LedgerRow) -> LedgerRow | None:
    """The session's last call that left the plan, unless a main turn has been served since."""
    served_main = f"kind = 'main' AND {schema.SERVED_TURN}"
    where = f"session = :session AND (off_plan IS NOT NULL OR {served_main})"
    row = _latest(ledger, where, session=turn.session) or turn
    return row if row.off_plan else None


def latest_of_last_task(ledger: Ledger, session: str, client: str | None) -> LedgerRow | None:
    where = f"session = :session AND {schema.equals('client', client)} AND task IS NOT NULL"
    return _latest(ledger, where, session=session, client=client)


def turns_since_pin(ledger: Ledger, turn: LedgerRow, ttl_seconds: float) -> list[LedgerRow]:
    """The served turns from the one that set the pin up to `turn`, oldest first."""
    turns: list[LedgerRow] = []
    for row in _served_up_to(ledger, turn):
        if row.model != turn.model or not row.source or row.source in UNPINNED_SOURCES:
            continue
        next_turn = turns[-1] if turns else turn
        if next_turn.time - row.time > ttl_seconds or (turns and row.target != next_turn.target):
            break
        turns.append(row)
        if row.flip:
            break
    return turns[::-1]


def _served_up_to(ledger: Ledger, turn: LedgerRow) -> Iterator[LedgerRow]:
    """The served turns of its conversation, from this one backwards."""
    same = f"{schema.equals('agent', turn.agent)} AND {schema.equals('client', turn.client)}"
    where = f"session = :session AND time <= :time AND {same} AND {schema.SERVED_TURN}"
    return _rows(ledger, f"{where} {_LATEST_FIRST}", **turn._asdict())


def _latest(ledger: Ledger, where: str, /, **values: object) -> LedgerRow | None:
    return next(_rows(ledger, f"{where} {_LATEST_FIRST} LIMIT 1", **values), None)


def _rows(ledger: Ledger, where: str, /, **values: object) -> Iterator[LedgerRow]:
    return map(LedgerRow._make, ledger.execute(f"{_SELECT} {where}", **values))
