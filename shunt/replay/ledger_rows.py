"""Replayed turns as the rows that the daemon would have recorded, for the pages to show."""

from shunt.replay.recorded import RecordedTurn
from shunt.replay.simulator import Bill
from shunt.routing.decision import RoutedTurn
from shunt.routing.task_progress import TaskProgress, advance_task
from shunt.store.schema import LedgerRow, span_type_of, token_columns
from shunt.wire import jsonio
from shunt.wire.usage import Usage

_PROMPT_CHARS = 200


class ReplayedRows:
    """The rows of one file."""

    def __init__(self) -> None:
        self.rows: list[LedgerRow] = []
        # The start of each task's prompt, by session and task number.
        self.prompts: dict[tuple[str | None, int], str] = {}
        self._tasks: dict[str | None, TaskProgress] = {}
        self._unbilled: dict[RecordedTurn, int] = {}

    def add_turn(self, recorded: RecordedTurn, routed: RoutedTurn) -> None:
        turn, decision = routed.turn, routed.decision
        if recorded.usage and routed.route:
            self._unbilled[recorded] = len(self.rows)
        row = LedgerRow(
            time=turn.time,
            session=turn.session,
            agent=turn.agent,
            client=None,
            span_type=span_type_of(routed.kind),
            kind=routed.kind,
            model=turn.model,
            target=decision.target,
            upstream=None,
            tier=routed.tier_class,
            tier_name=decision.tier,
            source=decision.source,
            flip=decision.flip,
            signals=None,
            reason=decision.reason,
            status=200 if recorded.usage else None,
            **token_columns(Usage()),
            cost_usd=0,
            baseline_usd=0,
            cheap_tier_usd=0,
            first_byte_ms=None,
            total_ms=0,
            task=self._task_number(routed),
            housekeeping=not routed.is_conversation,
        )
        self.rows.append(row)

    def add_bill(self, recorded: RecordedTurn, bill: Bill) -> None:
        at = self._unbilled.pop(recorded)
        self.rows[at] = self.rows[at]._replace(
            **token_columns(bill.usage),
            cost_usd=bill.routed_usd,
            baseline_usd=bill.capable_usd,
            cheap_tier_usd=bill.efficient_usd,
        )

    def _task_number(self, routed: RoutedTurn) -> int | None:
        turn = routed.turn
        if turn.delegated or not routed.is_conversation:
            return None
        task = advance_task(self._tasks.get(turn.session), turn.features, read_checks=False)
        self._tasks[turn.session] = task
        if prompt := turn.features.task.prompt:
            start = jsonio.printable(prompt[:_PROMPT_CHARS]) + "…" * (len(prompt) > _PROMPT_CHARS)
            self.prompts.setdefault((turn.session, task.number), start)
        return task.number
