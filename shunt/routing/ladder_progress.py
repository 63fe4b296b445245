"""How far the ladder has read a session, and what is new in a turn.

The counts are kept in the pin, so that a turn costs only the reading of its new calls. A history
that no longer matches them, as after a rewind, is read again from the task's start or last climb.
"""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from shunt.features.call_kinds import Check, checksum
from shunt.features.call_report import CallReport
from shunt.features.outcomes import ToolOutcome
from shunt.features.struggle import Struggle
from shunt.routing.turn import Turn


class Progress(Struct, frozen=True):
    # A checksum of the task's prompt, and how many replies came before it.
    prompt: int = 0
    began: int = 0
    # How many replies have been read, and a checksum of the last.
    replies: int = 0
    checksum: int = 0
    # The struggle counts the replies after this many: those since the task or the last climb.
    counted_from: int = 0
    planning: bool = False
    edited: bool = False
    struggle: Struggle = Struggle()


class Changes(Struct):
    """What has happened since the session's last turn."""

    new_task: bool = False
    # The last check of the task before a new one, if it failed.
    left_failing: CallReport | None = None
    # What the person has typed: a new task's prompt, and a message sent during the task.
    prompt: str = ""
    queued: str = ""
    compacted: bool = False
    plan_ended: bool = False
    # A check that was failing and has passed.
    fixed: Check | None = None
    # The struggle at each point where it reached the threshold.
    crossings: list[Struggle] = []
    last_failed_command: str = ""


def advance(
    before: Progress | None,
    turn: Turn,
    categories: Mapping[str, str],
    patience: float,
    *,
    plan_mode: bool,
) -> tuple[Progress, Changes]:
    features = turn.features
    start, changes = _resume(before, turn, categories)
    changes.plan_ended = start.planning and not plan_mode
    task = features.task
    # A subagent's prompts are written by another agent.
    if not turn.delegated:
        changes.prompt = task.prompt if changes.new_task else ""
        changes.queued = task.queued if task.queued_after > start.replies else ""
    struggle, edited = start.struggle, start.edited
    # What is written in plan mode is the plan, and what fails there is research.
    planning = plan_mode or start.planning
    for call in features.reports(start.replies, categories):
        # Without a session nothing is remembered, so the task's earlier climbs are found again.
        if not turn.session and struggle.score >= patience:
            changes.crossings.append(struggle)
            struggle = struggle.restarted()
        report, failing = call.report, len(struggle.failing)
        struggle = struggle.after(call)
        if len(struggle.failing) < failing:
            changes.fixed = report.check
        if report.outcome is ToolOutcome.FAILED:
            changes.last_failed_command = report.command
        edited |= report.edits and report.outcome is ToolOutcome.OK and not planning
    if crossed := not planning and struggle.score >= patience:
        changes.crossings.append(struggle)
    replies, restarts = features.assistant_messages, crossed or planning
    after = Progress(
        start.prompt,
        began=task.replies_before,
        replies=replies,
        checksum=features.checksum_of(replies),
        counted_from=replies if restarts else start.counted_from,
        planning=plan_mode,
        edited=edited,
        struggle=struggle.restarted() if restarts else struggle,
    )
    return after, changes


def _resume(
    before: Progress | None, turn: Turn, categories: Mapping[str, str]
) -> tuple[Progress, Changes]:
    """The progress to continue from: `before`, unless the task or the history has changed."""
    features, last = turn.features, before or Progress()
    task, replies = features.task, features.assistant_messages
    prompt = checksum(task.prompt) if task.prompt else last.prompt
    continues = last.replies <= replies and features.checksum_of(last.replies) == last.checksum
    typed_again = continues and not turn.compacted and task.replies_before > last.began
    changes = Changes(
        new_task=not before or prompt != last.prompt or (typed_again and bool(task.prompt)),
        # Codex does not announce a compaction.
        compacted=turn.compacted or (not continues and (task.summarised or not replies)),
    )
    if changes.new_task:
        last = replace(last, prompt=prompt, edited=False, planning=False)
    if changes.compacted:
        return _counting_from(last, replies, Struggle()), changes
    if changes.new_task or last.counted_from > replies:
        # A new session has no tier to stay on, so there it matters only after an interruption.
        if before or task.after_interruption:
            check = features.check_before_task(categories)
            changes.left_failing = check if check and check.outcome is ToolOutcome.FAILED else None
        struggle = Struggle.carrying(changes.left_failing)
        return _counting_from(last, task.replies_before, struggle), changes
    if not continues:
        return _counting_from(last, last.counted_from, last.struggle.restarted()), changes
    return last, changes


def _counting_from(progress: Progress, reply: int, struggle: Struggle) -> Progress:
    return replace(progress, replies=reply, counted_from=reply, struggle=struggle)
