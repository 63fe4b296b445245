"""Where a conversation's tasks begin, and whether its client is in plan mode."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from shunt.features.user_text import plan_mode_in, read_user_text
from shunt.wire.outline import Outline


class Task(NamedTuple):
    """A prompt and the turns until the next. The default stands for a history with no prompt."""

    # Empty if a compaction has replaced it by a summary.
    prompt: str = ""
    # How many assistant messages came before it.
    replies_before: int = 0
    # The person interrupted the task before it.
    after_interruption: bool = False
    summarised: bool = False
    # Its place in the `TaskLog`.
    entry: int = 0
    # The last message that the person sent while the agent worked, and the replies before that.
    queued: str = ""
    queued_after: int = 0


class _Entry(Struct, gc=False):
    position: int
    replies_before: int
    is_user: bool
    beside_results: bool
    # Set where the result of a call enters or leaves plan mode.
    plan_switch: bool | None
    # These two are kept once known, so that later turns need not read the message.
    may_be_typed: bool
    plan_mode: bool | None = None


class TaskLog:
    """The user and system messages that hold text. They are read on demand, from the last back."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        # As of each entry, where that is known. A task holds text, so a copy starts with none.
        self._tasks: list[Task | None] = []

    def __len__(self) -> int:
        return len(self._entries)

    def copy(self) -> "TaskLog":
        log = TaskLog()
        log._entries, log._tasks = self._entries[:], [None] * len(self)
        return log

    def add(
        self,
        position: int,
        replies: int,
        *,
        is_user: bool = True,
        beside_results: bool = False,
        plan_switch: bool | None = None,
    ) -> None:
        entry = _Entry(position, replies, is_user, beside_results, plan_switch, is_user)
        self._entries.append(entry)
        self._tasks.append(None)

    def truncate(self, length: int) -> None:
        del self._entries[length:], self._tasks[length:]

    def latest(self, messages: Sequence[Outline], before: int | None = None) -> Task:
        """The task under way, or the one that was before this entry."""
        end = len(self) if before is None else before
        task, queued = Task(), None
        for at in reversed(range(end)):
            if known := self._tasks[at]:
                task = known
                break
            if not (entry := self._entries[at]).may_be_typed:
                continue
            text = read_user_text(messages[entry.position], beside_results=entry.beside_results)
            if text.prompt or text.summary:
                interrupted = text.interrupted or self._follows_interruption(messages, at)
                task = Task(text.prompt, entry.replies_before, interrupted, text.summary, at)
                break
            entry.may_be_typed = bool(text.queued)
            if text.queued and not queued:
                queued = text.queued, entry.replies_before
        if queued:
            task = task._replace(queued=queued[0], queued_after=queued[1])
        if end:
            self._tasks[end - 1] = task
        return task

    def plan_mode(self, messages: Sequence[Outline]) -> bool:
        mode, read = None, []
        for entry in reversed(self._entries):
            read.append(entry)
            if (mode := entry.plan_mode) is None:
                mode = plan_mode_in(messages[entry.position])
            if mode is not None or (mode := entry.plan_switch) is not None:
                break
        for entry in read:
            entry.plan_mode = bool(mode)
        return bool(mode)

    def _follows_interruption(self, messages: Sequence[Outline], index: int) -> bool:
        """For a client that sends the marker as a message of its own."""
        replies = self._entries[index].replies_before
        for at in reversed(range(index)):
            if (entry := self._entries[at]).replies_before != replies:
                break
            if entry.is_user:
                return read_user_text(messages[entry.position], beside_results=False).interrupted
        return False
