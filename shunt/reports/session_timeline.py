"""A session's calls, arranged as tasks, and within them as runs of calls on one tier."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shunt.amounts import duration
from shunt.catalog.cache import FIVE_MINUTES, fixed_lifetime, requested_lifetime
from shunt.labels import UNPINNED_SOURCES, Source, TurnKind
from shunt.store.schema import LedgerRow

MAIN = "Main agent"
_OTHER_CALLS: dict[str, str] = {
    "router.judge": "Judge",
    "router.discarded": "Discarded reply",
    TurnKind.PROBE: "Connection test",
    TurnKind.TITLE_GEN: "Title",
    TurnKind.COMPACTION: "Compaction",
    TurnKind.CLASSIFIER: "Client's question",
}


class CacheRewrite(NamedTuple):
    # The tokens that the turn before had cached, and that this one paid for again.
    tokens: int
    cause: str


class TimelineCall(NamedTuple):
    number: int
    row: LedgerRow
    # `MAIN`, a numbered subagent, or the purpose of a call outside any conversation.
    role: str
    in_conversation: bool
    # The tier or model of the same agent's turn before, if that was another.
    changed_from: str | None = None
    rewrite: CacheRewrite | None = None


@dataclass
class Task:
    # None where the ledger has no tasks, as for a model that is not a router.
    number: int | None
    # A run is one role's calls, up to a change of tier or upstream, or a cache rewrite.
    runs: list[list[TimelineCall]] = field(default_factory=list)
    calls: list[TimelineCall] = field(default_factory=list)


def prompt_tokens(row: LedgerRow) -> int:
    return row.input_tokens + row.cached_tokens


def timeline_calls(rows: Sequence[LedgerRow], first_number: int = 1) -> list[TimelineCall]:
    """The `rows` are one session's, oldest first."""
    calls: list[TimelineCall] = []
    latest: dict[str | None, LedgerRow] = {}
    # The seconds that each agent asked for when it last wrote to the cache.
    requested: dict[str | None, int] = {}
    agents: dict[str | None, str] = {None: MAIN}
    for number, row in enumerate(rows, first_number):
        if purpose := _purpose(row):
            calls.append(TimelineCall(number, row, purpose, in_conversation=False))
            continue
        role = agents.setdefault(row.agent, f"Subagent {len(agents)}")
        call = TimelineCall(number, row, role, in_conversation=True)
        if before := latest.get(row.agent):
            lifetime = fixed_lifetime(before.target or "") or requested.get(row.agent, FIVE_MINUTES)
            rewrite = _rewrite(before, row, lifetime)
            call = call._replace(changed_from=_changed_from(before, row), rewrite=rewrite)
        latest[row.agent] = row
        if row.cache_write_5m_tokens or row.cache_write_1h_tokens:
            requested[row.agent] = requested_lifetime(row.cache_write_1h_tokens)
        calls.append(call)
    return calls


def tasks_of(calls: Sequence[TimelineCall]) -> list[Task]:
    """A call that names no task, such as a title request, goes with the task around it."""
    tasks: list[Task] = []
    open_runs: dict[str, list[TimelineCall]] = {}
    for call in calls:
        number = call.row.task
        if not tasks or (number or 0) > (tasks[-1].number or number or 0):
            tasks.append(Task(number))
            open_runs = {}
        task, run = tasks[-1], open_runs.get(call.role)
        task.number = task.number or number
        task.calls.append(call)
        if run and not call.rewrite and _served_as(run[0].row) == _served_as(call.row):
            run.append(call)
        else:
            task.runs.append(run := [call])
            open_runs[call.role] = run
    return tasks


def _served_as(row: LedgerRow) -> tuple[str | None, ...]:
    overruled = row.source if row.source in (*UNPINNED_SOURCES, Source.QUOTA) else None
    return row.tier_label, row.target, row.upstream, row.off_plan, overruled


def _purpose(row: LedgerRow) -> str | None:
    """None for a turn that moved a conversation on."""
    if not row.was_accepted:
        return "Cancelled call" if row.outcome == "cancelled" else "Failed call"
    is_aside = row.housekeeping or row.source == Source.SIDE_REQUEST
    named = _OTHER_CALLS.get(row.span_type) or _OTHER_CALLS.get(row.kind)
    return named or ("Side request" if is_aside else None)


def _changed_from(before: LedgerRow, row: LedgerRow) -> str | None:
    if before.tier_label != row.tier_label:
        return before.tier_label or before.target
    return before.target if before.target != row.target else None


def _rewrite(before: LedgerRow, row: LedgerRow, lifetime: int) -> CacheRewrite | None:
    """`lifetime` is that of what `before` cached, in seconds."""
    changed = _changed_from(before, row)
    shared = min(before.cached_tokens, prompt_tokens(row))
    lost = shared - row.cache_read_tokens
    # On the same tier a small miss is only a cache marker that has moved.
    if row.estimated or lost <= (0 if changed else shared / 2):
        return None
    # A router often changes tier just when the cache is lost anyway, so those causes come first.
    if (idle := row.time - before.time) >= lifetime:
        return CacheRewrite(lost, f"after {duration(idle)} idle")
    if prompt_tokens(row) < prompt_tokens(before) / 2:
        return CacheRewrite(lost, "as the history had been shortened")
    if changed:
        return CacheRewrite(lost, "because of the change")
    if before.upstream != row.upstream:
        return CacheRewrite(lost, "on another upstream")
    return CacheRewrite(lost, "as the prompt had changed")
