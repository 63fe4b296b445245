"""Numbering a session's tasks for the ledger, and noting how they end.

It reads only `Features`, never a pin, so the facts mean the same whichever router serves.
"""

from msgspec import Struct
from msgspec.structs import replace

from shunt.config.routers.tools import ToolSemantics
from shunt.features.call_kinds import checksum
from shunt.features.conversation import Features
from shunt.features.outcomes import ToolOutcome
from shunt.features.prompts import is_correction

# A router's own `tool_semantics` would make one arm's checks differ from the other's.
_CATEGORIES = ToolSemantics().categories()


class TaskProgress(Struct, frozen=True, omit_defaults=True):
    """The main agent's task under way. It is saved, so it holds no text."""

    # Counts from 1 in each session.
    number: int
    # What its prompt says of the task before.
    corrects_previous: bool = False
    interrupts_previous: bool = False
    # None until one of its checks has been read.
    check_failing: bool | None = None
    # A checksum of its prompt. None where only the ledger remembered the task.
    prompt: int | None = None
    # How many replies came before its prompt, and how many its latest turn had.
    began: int = 0
    replies: int = 0


def advance_task(
    before: TaskProgress | None, features: Features, *, read_checks: bool
) -> TaskProgress:
    """Reading the same request twice changes nothing, so a retry starts no task."""
    task, replies = features.task, features.assistant_messages
    if before and not _is_new_task(before, features):
        # After a compaction or a rewind, the replies that were read are no longer these.
        start, unread = before, before.replies if before.replies <= replies else 0
    else:
        number, unread = before.number + 1 if before else 1, 0
        start = TaskProgress(number, is_correction(task.prompt), task.after_interruption)
    failing = start.check_failing
    if read_checks and (
        check := features.last_check(max(unread, task.replies_before), _CATEGORIES)
    ):
        failing = check.outcome is ToolOutcome.FAILED
    prompt = checksum(task.prompt) if task.prompt else start.prompt
    return replace(
        start, check_failing=failing, prompt=prompt, began=task.replies_before, replies=replies
    )


def _is_new_task(before: TaskProgress, features: Features) -> bool:
    task = features.task
    # A compaction has replaced the prompt by a summary.
    if not task.prompt:
        return False
    is_unanswered = features.assistant_messages == task.replies_before
    if before.prompt is None:
        return is_unanswered
    if checksum(task.prompt) != before.prompt or task.replies_before > before.began:
        return True
    # The same prompt, and no later in the history. It was typed again, unless this is a retry.
    repeated = (before.began, before.replies, before.interrupts_previous)
    opening = (task.replies_before, task.replies_before, task.after_interruption)
    return is_unanswered and repeated != opening
