"""The task and the experiment that a turn's calls count towards."""

from contextlib import suppress
from typing import NamedTuple

import trio

from shunt.daemon.request import ParsedRequest
from shunt.failure import StoreError
from shunt.routing import experiments, transitions
from shunt.routing.decision import RoutedTurn
from shunt.routing.experiments import Assignment
from shunt.routing.session import BLANK
from shunt.routing.task_progress import TaskProgress
from shunt.store import calls
from shunt.store.schema import LedgerRow, RefusalRow
from shunt.store.stores import Store

# A turn goes on without its session's earlier tasks rather than wait for a slow disk.
_RECALL_SECONDS = 0.5


class Attribution(NamedTuple):
    assignment: Assignment | None
    task: TaskProgress | None
    housekeeping: bool

    @classmethod
    def of(cls, request: ParsedRequest) -> "Attribution":
        """From the session's state as it is now."""
        table, turn = request.core.table, request.turn
        state = request.core.sessions.get(turn.session_key)
        joined = experiments.assign_by_name(table, state.experiment, turn.session)
        return cls(_own_assignment(request) or joined, state.task, _is_housekeeping(request))

    def added_to(self, row: LedgerRow, routed: RoutedTurn) -> LedgerRow:
        row = row._replace(housekeeping=self.housekeeping)
        if task := self.task:
            row = row._replace(
                task=task.number,
                corrects_previous=task.corrects_previous,
                interrupts_previous=task.interrupts_previous,
                check_failing=task.check_failing,
            )
        if assignment := self.assignment:
            deviation = experiments.deviation_of(routed, assignment, housekeeping=self.housekeeping)
            row = row._replace(
                experiment=assignment.experiment,
                arm=assignment.arm,
                control=assignment.is_control,
                deviation=deviation and deviation.value,
            )
        return row

    def refusal(self, request: ParsedRequest) -> RefusalRow | None:
        """For a turn that a spending cap refused. None outside an experiment."""
        if not (assignment := self.assignment):
            return None
        turn, task = request.turn, self.task.number if self.task else None
        return RefusalRow(
            turn.time,
            turn.session,
            assignment.experiment,
            assignment.arm,
            assignment.is_control,
            task,
            turn.client,
        )


async def recall_task(request: ParsedRequest, store: Store, readers: trio.CapacityLimiter) -> None:
    """Restores the task number from the ledger, for a session that has outlived its state."""
    core, turn = request.core, request.turn
    if not (turn.session and core.table.ledger.enabled) or turn.token_count:
        return
    state = core.sessions.get(turn.session_key)
    starts_counting = _is_tracked(request) and not turn.delegated
    may_rejoin = state is BLANK and core.table.experiments
    if state.task or not (starts_counting or may_rejoin):
        return
    row = None
    with trio.move_on_after(_RECALL_SECONDS):
        row = await trio.to_thread.run_sync(
            _latest_row, store, turn.session, turn.client, abandon_on_cancel=True, limiter=readers
        )
    if row and row.task:
        facts = bool(row.corrects_previous), bool(row.interrupts_previous)
        failing = None if row.check_failing is None else bool(row.check_failing)
        task = TaskProgress(row.task, *facts, failing)
        transitions.restore_task(core.sessions, turn, task, row.experiment)


def follow_task(request: ParsedRequest) -> Attribution:
    """Moves the session's task on to this turn, which the caller is known to be allowed."""
    core, turn = request.core, request.turn
    if turn.session and not (turn.token_count or _is_housekeeping(request)):
        if own := _own_assignment(request):
            transitions.join_experiment(core.sessions, turn, own.experiment)
        # A request to another id may be the conversation after /model, or a side question of the
        # client's. With no hint headers, the only difference is that the first has tools.
        switched_id = core.sessions.get(turn.session_key).task and request.inbound.request.tools
        if not turn.delegated and (_is_tracked(request) or switched_id):
            in_experiment = Attribution.of(request).assignment is not None
            transitions.follow_task(core.sessions, turn, read_checks=in_experiment)
    return Attribution.of(request)


def _own_assignment(request: ParsedRequest) -> Assignment | None:
    if request.fixed_route:
        return None
    return experiments.assign(request.core.table, request.turn.model, request.turn.session)


def _is_tracked(request: ParsedRequest) -> bool:
    entry = request.core.table.entries.get(request.turn.model)
    return bool(entry and (entry.router or entry.subagents or entry.experiment))


def _is_housekeeping(request: ParsedRequest) -> bool:
    """Unlike a turn's kind, it does not depend on whether a router serves the turn."""
    turn, kinds = request.turn, request.core.table.auxiliary.kinds
    return turn.passive or any(kind in kinds for kind in turn.auxiliary)


def _latest_row(store: Store, session: str, client: str | None) -> LedgerRow | None:
    with suppress(OSError, StoreError), store.reading(seconds=_RECALL_SECONDS) as ledger:
        return calls.latest_of_last_task(ledger, session, client)
    return None
