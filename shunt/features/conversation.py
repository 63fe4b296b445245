"""`Features`: the one value through which routers read a conversation. New signals go here."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from shunt.features.call_report import CallReport, report_call
from shunt.features.calls import CallLog, ToolCall
from shunt.features.outcomes import ToolOutcome
from shunt.features.tasks import Task
from shunt.features.user_text import without_reminders
from shunt.wire.api import Inbound
from shunt.wire.history import LazySequence
from shunt.wire.jsonio import Json
from shunt.wire.message import text_of
from shunt.wire.outline import Block, Outline
from shunt.wire.request import Request, blocks_of

T = TypeVar("T")

# Bounds the work on a history that is seen for the first time.
_MAX_CALLS_READ = 200
_CHECKSUM_BYTES = 256


class UserPrompt(NamedTuple):
    """A user message that has text and no tool result. The default stands for none.

    Judges and the embedder get this text, which lacks only the client's reminders. `Task.prompt`
    is narrower: what a person typed, without skills, summaries or anything else a client inserts.
    """

    position: int = -1
    text: str = ""


class ToolActivity(NamedTuple):
    """What the tool calls of the last few assistant messages did."""

    edits: int
    # Calls that read, search or plan.
    looks: int
    # Calls that show progress without being an edit.
    other_progress: int
    # The tool's name, for each call that failed.
    failed: list[str]
    # The same for the conversation's last two results.
    last_failed: list[str]
    # One of the messages had all of its calls declined.
    was_declined: bool


class FinishedCall(NamedTuple):
    name: str
    report: CallReport
    # The size of its input in bytes.
    written: int


class Features:
    """Each feature is computed on first use, so a turn pays only for what its router reads."""

    def __init__(
        self,
        history: Sequence[Json],
        outlines: Sequence[Outline],
        read_calls: Callable[[], CallLog],
        *,
        has_exit_codes: bool = True,
    ) -> None:
        """`outlines` are the messages that the log of calls refers to by position.

        `has_exit_codes` is false for a client that never says how a command ended.
        """
        self._has_exit_codes = has_exit_codes
        self._history = history
        self._outlines = outlines
        self._read_calls = read_calls
        # By method and arguments: the tool categories that it was given, and its result.
        self._results: dict[tuple[object, ...], tuple[Mapping[str, str], Any]] = {}

    @classmethod
    def of(cls, inbound: Inbound, *, has_exit_codes: bool = True) -> "Features":
        request = inbound.request

        history, outlines = request.history, request.outline
        read_calls = partial(history.summary, CallLog)
        if inbound.kind != "anthropic":
            outlines = LazySequence(range(-1, len(history)), partial(_after_system, request))
            read_calls = partial(CallLog(has_error_flags=False).extended, outlines)
        return cls(request.messages, outlines, read_calls, has_exit_codes=has_exit_codes)

    def read_history(self) -> None:
        """Compute now, on any thread, the features whose time grows with the history."""
        # Python 3.11 has one lock for a cached property, so reading it here would block others'.
        for name in ("calls", "task", "plan_mode"):
            vars(self)[name] = getattr(Features, name).func(self)

    def release(self) -> None:
        """Free the features that grow with the history or hold its text."""
        for name in ("calls", "task", "first_prompt", "latest_prompt"):
            vars(self).pop(name, None)
        self._results.clear()

    @cached_property
    def calls(self) -> CallLog:
        return self._read_calls()

    @property
    def messages(self) -> int:
        """How many user and assistant messages there are."""
        return self.calls.messages

    @property
    def assistant_messages(self) -> int:
        return self.calls.assistant_messages

    @property
    def results(self) -> int:
        """How many tool calls have run."""
        return self.calls.results

    @property
    def human(self) -> bool:
        """Whether the last user message is a prompt, rather than tool results."""
        return self.calls.human

    @cached_property
    def first_prompt(self) -> UserPrompt:
        return self._find_prompt(range(len(self._history)))

    @cached_property
    def latest_prompt(self) -> UserPrompt:
        return self._find_prompt(reversed(range(len(self._history))))

    @cached_property
    def task(self) -> Task:
        return self.calls.tasks.latest(self._outlines)

    @cached_property
    def plan_mode(self) -> bool:
        return self.calls.tasks.plan_mode(self._outlines)

    def reports(self, after: int, categories: Mapping[str, str]) -> list[FinishedCall]:
        """The calls that have a result, leaving out those of the first `after` replies."""
        return self._cached(Features._reports, categories, after)

    def check_before_task(self, categories: Mapping[str, str]) -> CallReport | None:
        """The last check of the task before this one."""
        return self._cached(Features._check_before_task, categories)

    def last_check(self, after: int, categories: Mapping[str, str]) -> CallReport | None:
        """The last check, leaving out those of the first `after` replies."""
        return self._last_check(after, self.assistant_messages, categories)

    def call_and_result(self, call: ToolCall) -> tuple[Block, Block] | None:
        """None until it has both."""
        return call.blocks(self._outlines)

    def checksum_of(self, reply: int) -> int:
        """Of this reply's first call, counting from 1. It changes if the history is rewritten."""
        if not ((calls := self.calls.made_in(reply)) and (use := calls[0].use(self._outlines))):
            return 0
        start = bytes(memoryview(use.input)[:_CHECKSUM_BYTES])
        return zlib.crc32(f"{use.id} {calls[0].outcome}".encode() + start)

    def activity(self, window: int, categories: Mapping[str, str]) -> ToolActivity:
        """`categories` gives each tool's kind of work, by its name in lower case."""
        return self._cached(Features._activity, categories, window)

    def _cached(self, method: Callable[..., T], categories: Mapping[str, str], *numbers: int) -> T:
        """`shunt tune` asks the same of one turn for each setting, and reading calls is slow."""
        # A mapping cannot be part of a key, so it is kept beside the result.
        known = self._results.get(key := (method, *numbers))
        if not known or known[0] != categories:
            known = self._results[key] = (categories, method(self, *numbers, categories))
        result: T = known[1]
        return result

    def _reports(self, after: int, categories: Mapping[str, str]) -> list[FinishedCall]:
        return list(self._latest_first(after, self.assistant_messages, categories))[::-1]

    def _check_before_task(self, categories: Mapping[str, str]) -> CallReport | None:
        start = self.calls.tasks.latest(self._outlines, before=self.task.entry).replies_before
        return self._last_check(start, self.task.replies_before, categories)

    def _activity(self, window: int, categories: Mapping[str, str]) -> ToolActivity:
        log = self.calls
        recent = log.recent(window)
        kinds = [categories.get(call.name.lower()) for call in recent]
        last = [call for call in log.last_results if log.is_recent(call, window)]
        return ToolActivity(
            edits=kinds.count("mutate"),
            looks=kinds.count("observe") + kinds.count("plan"),
            other_progress=kinds.count("new"),
            failed=[call.name for call in recent if self._has_failed(call, categories)],
            last_failed=[call.name for call in last if self._has_failed(call, categories)],
            was_declined=log.has_declined_turn(window),
        )

    def _has_failed(self, call: ToolCall, categories: Mapping[str, str]) -> bool:
        if call.failed or self._has_exit_codes or not (blocks := self.call_and_result(call)):
            return call.failed
        report = report_call(*blocks, categories, has_error_flags=self.calls.has_error_flags)
        return report.outcome is ToolOutcome.FAILED

    def _last_check(
        self, after: int, last: int, categories: Mapping[str, str]
    ) -> CallReport | None:
        calls = self._latest_first(after, last, categories)
        return next((call.report for call in calls if call.report.check), None)

    def _latest_first(
        self, after: int, last: int, categories: Mapping[str, str]
    ) -> Iterator[FinishedCall]:
        log = self.calls
        calls = (call for reply in range(last, after, -1) for call in reversed(log.made_in(reply)))
        for call in islice(calls, _MAX_CALLS_READ):
            if blocks := self.call_and_result(call):
                report = report_call(*blocks, categories, has_error_flags=log.has_error_flags)
                yield FinishedCall(call.name, report, len(blocks[0].input))

    def _find_prompt(self, positions: Iterable[int]) -> UserPrompt:
        prompts = (UserPrompt(at, _prompt_text(self._history[at])) for at in positions)
        return next((prompt for prompt in prompts if prompt.text), UserPrompt())


def _after_system(request: Request, index: int) -> Outline:
    """Codex's first developer messages, which can set plan mode, have become `system`."""
    if index < 0:
        return Outline("system", request.get("system", list[Block]) or [])
    return request.outline[index]


def _prompt_text(message: Json) -> str:
    content = message.get("content")
    if message.get("role") != "user":
        return ""
    if any(block.get("type") == "tool_result" for block in blocks_of(content)):
        return ""
    return without_reminders(text_of(content))
