"""A file replayed under one config: each session's decisions, and the sums."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

from shunt.config.routers.cluster import Cluster
from shunt.config.routers.ladder import Ladder
from shunt.config.table import RouteTable
from shunt.features.outcomes import ToolOutcome
from shunt.labels import session_label
from shunt.replay.climbs import ClimbTracker
from shunt.replay.ledger_rows import ReplayedRows
from shunt.replay.recorded import TurnEvent
from shunt.replay.simulator import Simulator
from shunt.replay.totals import ReplayTotals, is_troubled
from shunt.routing.decision import RoutedTurn
from shunt.wire import jsonio
from shunt.wire.jsonio import Json

# How many replies back a timeline shows the calls of, for routers other than the ladder.
_SHOWN_REPLIES = 3
_SHOWN_PROMPT_CHARS = 200


class ShownCall(NamedTuple):
    name: str
    failed: bool
    command: str = ""


class Climb(NamedTuple):
    turn: int
    # Unix time.
    time: float
    # Tiers, or the targets of a router without tiers.
    lower: str
    upper: str
    source: str | None
    reason: str
    excerpt: str | None

    def as_json(self) -> Json:
        return {
            "turn": self.turn,
            "from": self.lower,
            "to": self.upper,
            "source": self.source,
            "reason": self.reason,
            "excerpt": self.excerpt,
        }


class TimelineRow(NamedTuple):
    decision: Json
    steps: tuple[str, ...]
    climb: Climb | None
    # What led to the turn: tool calls, or the prompt that began a ladder's task.
    calls: tuple[ShownCall, ...] = ()
    prompt: str = ""


@dataclass
class Timeline:
    file: Path
    session: str | None
    agent: str | None
    # Unix time, or 0 if the transcript has none.
    began: float
    has_times: bool = True
    project: str | None = None
    branch: str | None = None
    on_ladder: bool = False
    totals: ReplayTotals = field(default_factory=ReplayTotals)
    rows: list[TimelineRow] = field(default_factory=list)

    @property
    def date(self) -> str | None:
        return date.fromtimestamp(self.began).isoformat() if self.began else None

    @property
    def started(self) -> datetime | None:
        return datetime.fromtimestamp(self.began, UTC) if self.began and self.has_times else None

    @property
    def name(self) -> str:
        when = f"{self.started.astimezone():%Y-%m-%d %H:%M}" if self.started else None
        return session_label(self.project, self.branch, when)

    @property
    def climbs(self) -> list[Climb]:
        return [row.climb for row in self.rows if row.climb]

    def as_json(self, *, steps: bool) -> Json:
        turns = [r.decision | {"steps": r.steps} if steps else r.decision for r in self.rows]
        return {
            "file": str(self.file),
            "session": self.session,
            "agent": self.agent,
            "project": self.project,
            "branch": self.branch,
            "started": self.started and self.started.isoformat(timespec="seconds"),
            "turns": turns,
            "climbs": [climb.as_json() for climb in self.climbs],
        }


class Replayed(NamedTuple):
    sessions: list[Timeline]
    totals: ReplayTotals
    escalated: bool
    ledger_rows: ReplayedRows | None = None


@dataclass(frozen=True)
class Replay:
    table: RouteTable
    model: str | None = None
    live_judges: bool = False
    # Whether rows get their calls and prompts, which means reading each call a second time.
    with_calls: bool = False
    with_ledger_rows: bool = False

    @property
    def can_run_in_parallel(self) -> bool:
        """Not with judges, which a second pass would pay again, or with an embedding model.

        That uses every core by itself, and each process would load a copy.
        """
        entries = [self.table.entries[self.model]] if self.model else self.table.routers
        embeds = any(isinstance(entry.router, Cluster) for entry in entries)
        return not (self.live_judges or embeds)

    def __call__(self, path: Path, events: Iterator[TurnEvent]) -> Replayed:
        rows = ReplayedRows() if self.with_ledger_rows else None
        on_bill = rows.add_bill if rows else None
        simulator = Simulator(self.table, self.model, live_judges=self.live_judges, on_bill=on_bill)
        sessions: dict[tuple[str | None, str | None], Timeline] = {}
        tracker = ClimbTracker()
        for phase, recorded_turn in events:
            turn = recorded_turn.turn
            session = sessions.get(key := (turn.session, turn.agent)) or Timeline(
                path, *key, turn.time, recorded_turn.client_info.has_times
            )
            if not (routed := simulator.handle(phase, recorded_turn, session.totals)):
                continue
            if rows:
                rows.add_turn(recorded_turn, routed)
            sessions[key], rise = session, tracker.follow(routed)
            session.totals.count(routed, troubled=is_troubled(routed.decision), climbed=bool(rise))
            # A title request comes first, and names neither.
            session.project = session.project or turn.project
            session.branch = session.branch or turn.branch
            session.on_ladder |= isinstance(routed.section, Ladder)
            row = _row(len(session.rows) + 1, routed, rise)
            session.rows.append(_with_calls(row, routed) if self.with_calls else row)
        ordered = sorted(sessions.values(), key=lambda session: session.agent is not None)
        totals = sum((session.totals for session in ordered), ReplayTotals())
        return Replayed(ordered, totals, tracker.escalated, rows)


def _row(number: int, routed: RoutedTurn, rise: tuple[str, str] | None) -> TimelineRow:
    decision, climb = routed.decision, None
    described = {"turn": number, **routed.as_json()}
    excerpt = jsonio.printable(decision.excerpt) if decision.excerpt else None
    if excerpt:
        described["excerpt"] = excerpt
    if rise:
        climb = Climb(number, routed.turn.time, *rise, decision.source, decision.reason, excerpt)
    return TimelineRow(described, tuple(decision.steps), climb)


def _with_calls(row: TimelineRow, routed: RoutedTurn) -> TimelineRow:
    features = routed.turn.features
    if not isinstance(ladder := routed.section, Ladder):
        recent = features.calls.recent(_SHOWN_REPLIES)
        return row._replace(calls=tuple(ShownCall(call.name, call.failed) for call in recent))
    replies = features.assistant_messages
    if features.task.prompt and features.task.replies_before == replies:
        return row._replace(prompt=jsonio.printable(features.task.prompt[:_SHOWN_PROMPT_CHARS]))
    calls = (
        ShownCall(call.name, call.report.outcome is ToolOutcome.FAILED, call.report.command)
        for call in features.reports(max(replies - 1, 0), ladder.tool_semantics.categories())
        if call.report.outcome is not ToolOutcome.DECLINED
    )
    return row._replace(calls=tuple(calls))
