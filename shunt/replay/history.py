"""Rebuilding an agent's conversation from its log, and each request that its client sent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Raw

from shunt.catalog.needs import Contents, clearly_exceeds
from shunt.features.calls import CallLog, Checkpoint
from shunt.features.conversation import Features
from shunt.features.workspace import Workspace
from shunt.replay.recorded import ClientInfo, RecordedTurn
from shunt.routing.turn import Turn
from shunt.wire import jsonio
from shunt.wire.history import LazySequence
from shunt.wire.ids import plain_id
from shunt.wire.jsonio import Json
from shunt.wire.outline import Block, Outline, outline_of
from shunt.wire.request import blocks_of
from shunt.wire.usage import Usage

_CONTENT = list[Block] | str


class LoggedContent(NamedTuple):
    """A `content` value. A log spreads one message over several."""

    content: Raw
    blocks: Sequence[Block]

    @classmethod
    def of(cls, content: Raw) -> "LoggedContent":
        blocks = jsonio.decode_or(content, _CONTENT, None)
        if blocks is None:
            blocks = outline_of(jsonio.raw({"content": content})).blocks
        return cls(content, () if isinstance(blocks, str) else blocks)


class LoggedMessage(NamedTuple):
    role: str
    parts: list[LoggedContent]

    def decoded(self) -> Json:
        contents = (jsonio.decode_or(part.content, object, None) for part in self.parts)
        return {"role": self.role, "content": [b for each in contents for b in blocks_of(each)]}

    def contents(self) -> Contents:
        outlines = [outline_of(jsonio.raw({"content": part.content})) for part in self.parts]
        return Contents().extended(outlines)


class HistorySize(NamedTuple):
    # An estimate.
    tokens: int = 0
    has_images: bool = False
    has_documents: bool = False


class ReplayHistory(LazySequence[tuple[LoggedMessage, Checkpoint], Json]):
    def __init__(self, *, has_error_flags: bool = True) -> None:
        self.calls = CallLog(has_error_flags=has_error_flags)
        self._messages: list[tuple[LoggedMessage, Checkpoint]] = []
        # Never truncated, since `calls` counts the messages that were rewound too.
        self._outlines: list[Outline] = []
        super().__init__(self._messages, lambda stored: stored[0].decoded())
        # At index n, the size of the first n messages.
        self._measured = [HistorySize()]

    def features(self) -> Features:
        return Features(self, self._outlines, lambda: self.calls)

    def add(self, message: LoggedMessage) -> None:
        self._messages.append((message, self.calls.checkpoint()))
        # A part with no blocks is a plain string.
        parts = (part.blocks or [Block("text", text=part.content)] for part in message.parts)
        self._outlines.append(Outline(message.role, [b for blocks in parts for b in blocks]))
        self.calls.add(self._outlines[-1])

    def truncate(self, length: int) -> LoggedMessage | None:
        """Keep the first `length` messages, and return the first one that was removed."""
        if length >= len(self):
            return None
        first, checkpoint = self._messages[length]
        self.calls.rewind(checkpoint)
        del self._messages[length:], self._measured[length + 1 :]
        return first

    def measure(self, length: int) -> HistorySize:
        """The size of the first `length` messages."""
        while len(self._measured) <= length:
            tokens, images, documents = self._measured[-1]
            added = self._messages[len(self._measured) - 1][0].contents()
            images, documents = images or added.has_images, documents or added.has_documents
            self._measured.append(HistorySize(tokens + added.tokens(), images, documents))
        return self._measured[length]


@dataclass(slots=True)
class HistoryNeeds:
    history: ReplayHistory
    tokens: int
    provider_tool: str | None = None

    @property
    def has_images(self) -> bool:
        return self.history.measure(len(self.history)).has_images

    @property
    def has_documents(self) -> bool:
        return self.history.measure(len(self.history)).has_documents

    def exceeds(self, window: int) -> bool:
        return clearly_exceeds(self.tokens, window)


@dataclass(slots=True)
class LoggedReply:
    id: str | None
    model: str
    session: str | None
    # It was already counted, so here it adds to the history but is not a turn.
    repeated: bool = False
    parts: list[LoggedContent] = field(default_factory=list)
    usage: Usage | None = None
    uncached: int = 0
    client_info: ClientInfo = field(default_factory=ClientInfo)
    workspace: Workspace = field(default_factory=Workspace)


class ThreadPosition(NamedTuple):
    """A number of whole messages, plus a number of parts of the next user message."""

    messages: int
    parts: int


class AgentThread:
    """One agent's conversation. A turn is yielded when its reply is complete: at the next reply."""

    def __init__(
        self, agent: str | None, agent_type: str | None = None, *, has_error_flags: bool = True
    ) -> None:
        self.reply: LoggedReply | None = None
        # User messages and tool results since the current reply began.
        self.inputs: list[LoggedContent] = []
        self._agent, self._agent_type = agent, agent_type
        self._history = ReplayHistory(has_error_flags=has_error_flags)
        self.input_time: float | None = None
        self._time = 0.0
        self._compacted = self._new_history = False
        # The token count and message count of the last prompt whose usage was logged.
        self._last_measured = (0, 0)

    @property
    def position(self) -> ThreadPosition:
        return ThreadPosition(len(self._history) + bool(self.reply), len(self.inputs))

    def begin_reply(self, reply: LoggedReply, time: float | None) -> Iterator[RecordedTurn]:
        yield from self.flush()
        self.reply = reply
        # The request was sent when its last input arrived. Logged times can go backwards.
        self._time = max(self._time, self.input_time or time or 0)
        self.input_time = None

    def add_system(self, content: LoggedContent) -> None:
        """For instructions that come before the first reply."""
        self._history.add(LoggedMessage("system", [content]))

    def flush(self) -> Iterator[RecordedTurn]:
        if reply := self.reply:
            message = LoggedMessage("assistant", reply.parts)
            if not reply.repeated:
                yield self._recorded_turn(reply, message)
            self._compacted = self._new_history = False
            self._history.add(message)
        if self.inputs:
            self._history.add(LoggedMessage("user", self.inputs))
        self.reply, self.inputs = None, []

    def rewind(self, position: ThreadPosition) -> Iterator[RecordedTurn]:
        yield from self.flush()
        dropped = self._history.truncate(position.messages)
        self.inputs = dropped.parts[: position.parts] if dropped else []
        self._last_measured = (0, 0)

    def restart(self, *, marked: bool) -> Iterator[RecordedTurn]:
        """Empty the history after a compaction. `marked` is whether the client reports those."""
        yield from self.flush()
        self._history = ReplayHistory(has_error_flags=self._history.calls.has_error_flags)
        self._last_measured = (0, 0)
        self._compacted, self._new_history = marked, True

    def _recorded_turn(self, reply: LoggedReply, message: LoggedMessage) -> RecordedTurn:
        history, usage = self._history, reply.usage
        if usage and usage.prompt:
            self._last_measured = (usage.prompt, len(history))
        else:
            tokens, length = self._last_measured
            growth = history.measure(len(history)).tokens - history.measure(length).tokens
            usage = Usage(input=tokens + growth, output=message.contents().tokens())
        turn = Turn(
            plain_id(reply.model),
            self._time,
            history.features(),
            history,
            HistoryNeeds(history, usage.prompt),
            session=reply.session,
            agent=self._agent,
            agent_type=self._agent_type,
            delegated=self._agent is not None,
            compacted=self._compacted,
            project=reply.workspace.project,
            branch=reply.workspace.branch,
        )
        return RecordedTurn(
            turn,
            usage,
            estimated=usage is not reply.usage,
            uncached=reply.uncached,
            served_by=turn.model,
            reply=message.decoded,
            new_history=self._new_history,
            client_info=reply.client_info,
        )
