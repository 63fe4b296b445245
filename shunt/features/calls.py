"""The tool calls of a conversation, and how each ended."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from msgspec import Struct

from shunt.features import text_calls
from shunt.features.outcomes import ToolOutcome, outcome_of
from shunt.features.tasks import TaskLog
from shunt.wire.outline import Block, Outline

# Whether plan mode is on once the tool has succeeded.
_PLAN_TOOLS = {"EnterPlanMode": True, "ExitPlanMode": False}

# In place of a block's position, for a command that was written in a reply's text.
_AS_TEXT = -1
# Looking a member up on its enum is slow, and this runs for every result.
_OK, _DECLINED = ToolOutcome.OK, ToolOutcome.DECLINED


class ToolCall(Struct, frozen=True, gc=False):
    name: str = ""
    # Which assistant message made it, counting from 1; 0 for a result whose call is missing.
    made_in: int = 0
    # The positions of the call's message and of its block, and the same for its result.
    use_at: int | None = None
    use_block: int = _AS_TEXT
    result_at: int | None = None
    result_block: int = _AS_TEXT
    # None until it has a result, and for a command in a reply's text.
    outcome: ToolOutcome | None = None

    def use(self, messages: Sequence[Outline]) -> Block | None:
        if self.use_at is None or self.use_block == _AS_TEXT:
            return None
        return messages[self.use_at].blocks[self.use_block]

    def blocks(self, messages: Sequence[Outline]) -> tuple[Block, Block] | None:
        """The call and its result, once it has both."""
        if self.use_at is None or self.result_at is None:
            return None
        if use := self.use(messages):
            return use, messages[self.result_at].blocks[self.result_block]
        return text_calls.as_call(messages[self.use_at], messages[self.result_at])

    @property
    def failed(self) -> bool:
        return self.outcome is ToolOutcome.FAILED


class Checkpoint(NamedTuple):
    messages: int
    results: int
    human: bool
    last_results: tuple[int, ...]
    assistant_messages: int
    texts: int


class CallLog:
    """Grows a message at a time, so that a session takes time linear in its length.

    It outlives a request, so it holds positions in place of text. Those count every message that
    has been added, even if it was rewound.
    """

    def __init__(self, *, has_error_flags: bool = True) -> None:
        """`has_error_flags` is false for OpenAI's APIs, whose results have no `is_error`."""
        self.has_error_flags = has_error_flags
        self.messages = 0
        # This and `last_results` leave out declined calls.
        self.results = 0
        self.human = True
        self.tasks = TaskLog()
        self._added = 0
        self._last_reply: int | None = None
        self._calls: list[ToolCall] = []
        # These three hold indexes into `_calls`.
        self._last_results: tuple[int, ...] = ()
        self._by_message: list[list[int]] = []
        self._by_id: dict[str, int] = {}

    @property
    def assistant_messages(self) -> int:
        return len(self._by_message)

    @property
    def last_results(self) -> list[ToolCall]:
        return [self._calls[index] for index in self._last_results]

    def extended(self, messages: Sequence[Outline]) -> "CallLog":
        """A copy that has these messages too."""
        log = copy(self)
        log.tasks, log._calls, log._by_id = self.tasks.copy(), self._calls[:], self._by_id.copy()
        # Only the last reply can gain a call.
        log._by_message = self._by_message[:-1] + [made[:] for made in self._by_message[-1:]]
        log.add(*messages)
        return log

    def add(self, *messages: Outline) -> None:
        # Few calls for each message, since a history that is new to shunt can have thousands.
        by_message = self._by_message
        for at, message in enumerate(messages, self._added):
            role, content = message.role, message.content
            if role == "system":
                self.tasks.add(at, len(by_message), is_user=False)
                continue
            self.messages += 1
            if from_assistant := role == "assistant":
                by_message.append([])
                self._last_reply = at
            has_results, has_text, plan_switch = False, type(content) is str, None
            for position, block in enumerate(content if type(content) is list else ()):
                if (kind := block.type) == "text":
                    has_text = True
                elif kind == "tool_use" and from_assistant:
                    self._add_call(block, at, position)
                elif kind == "tool_result":
                    call, has_results = self._add_result(block, at, position), True
                    if call.name in _PLAN_TOOLS and call.outcome is _OK:
                        plan_switch = _PLAN_TOOLS[call.name]
            if role == "user":
                self.human = not has_results
                if has_text or plan_switch is not None:
                    self._add_text(message, at, has_text, plan_switch)
        self._added += len(messages)

    def made_in(self, reply: int) -> Sequence[ToolCall]:
        """The calls of this assistant message, counting from 1."""
        made = self._by_message[reply - 1] if 0 < reply <= len(self._by_message) else ()
        return [self._calls[index] for index in made]

    def recent(self, window: int) -> list[ToolCall]:
        """The calls of the last `window` assistant messages that were ok or failed."""
        calls = (self._calls[index] for made in self._by_message[-window:] for index in made)
        return [call for call in calls if call.outcome in (_OK, ToolOutcome.FAILED)]

    def has_declined_turn(self, window: int) -> bool:
        """Whether one of the last `window` assistant messages had all of its calls declined."""
        return any(
            made and all(self._calls[index].outcome is _DECLINED for index in made)
            for made in self._by_message[-window:]
        )

    def is_recent(self, call: ToolCall, window: int) -> bool:
        return call.made_in > max(len(self._by_message) - window, 0)

    def checkpoint(self) -> Checkpoint:
        last, replies = self._last_results, len(self._by_message)
        return Checkpoint(self.messages, self.results, self.human, last, replies, len(self.tasks))

    def rewind(self, to: Checkpoint) -> None:
        """Forget the messages added since the checkpoint."""
        self.messages, self.results, self.human = to.messages, to.results, to.human
        self._last_results = to.last_results
        del self._by_message[to.assistant_messages :]
        self.tasks.truncate(to.texts)
        self._last_reply = None

    def _add_text(self, message: Outline, at: int, has_text: bool, switch: bool | None) -> None:
        replies = len(self._by_message)
        if has_text and self._last_reply is not None and text_calls.is_observation(message):
            self._by_message[-1].append(len(self._calls))
            self._calls.append(ToolCall("bash", replies, self._last_reply, result_at=at))
        else:
            # In OpenAI's APIs a prompt is a message of its own, which translation has merged.
            beside_results = not self.human and self.has_error_flags
            self.tasks.add(at, replies, beside_results=beside_results, plan_switch=switch)

    def _add_call(self, block: Block, at: int, position: int) -> None:
        calls = self._calls
        call = ToolCall(block.name, len(self._by_message), at, position)
        index = self._by_id.get(block.id)
        if index is None or (early := calls[index]).made_in:
            index = self._by_id[block.id] = len(calls)
            calls.append(call)
        else:
            calls[index] = _with_result(call, early.result_at, early.result_block, early.outcome)
        self._by_message[-1].append(index)

    def _add_result(self, block: Block, at: int, position: int) -> ToolCall:
        calls = self._calls
        if (index := self._by_id.get(block.tool_use_id)) is None:
            index = self._by_id[block.tool_use_id] = len(calls)
            calls.append(ToolCall())
        outcome = outcome_of(block, has_error_flags=self.has_error_flags)
        call = calls[index] = _with_result(calls[index], at, position, outcome)
        if outcome is not _DECLINED:
            self._last_results = (self._last_results[-1], index) if self.results else (index,)
            self.results += 1
        return call


def _with_result(
    call: ToolCall, at: int | None, position: int, outcome: ToolOutcome | None
) -> ToolCall:
    return ToolCall(call.name, call.made_in, call.use_at, call.use_block, at, position, outcome)
