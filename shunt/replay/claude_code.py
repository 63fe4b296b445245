"""Claude Code's session logs."""

from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from msgspec import Raw, Struct

from shunt.features.workspace import Workspace
from shunt.replay.history import AgentThread, LoggedContent, LoggedReply, ThreadPosition
from shunt.replay.lines import LineReader, unix_time
from shunt.replay.recorded import ClientInfo, RecordedTurn
from shunt.wire import jsonio
from shunt.wire.ids import hashed
from shunt.wire.message import text_of
from shunt.wire.request import text_block
from shunt.wire.usage import Usage

# A log has the permission mode where the request had one of these notices.
_PLAN_NOTICES = {
    on: LoggedContent.of(jsonio.raw([text_block(f"<system-reminder>{text}</system-reminder>")]))
    for on, text in ((True, "Plan mode is active."), (False, "## Exited Plan Mode"))
}
_PLAN_ATTACHMENTS = {"plan_mode": True, "plan_mode_reentry": True, "plan_mode_exit": False}
_QUEUED_HEADING = "The user sent a new message while you were working:"

_hashed = lru_cache(maxsize=16)(hashed)
_workspace = lru_cache(maxsize=16)(Workspace.named)


class _Entry(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: Any = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    request_id: Any = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    permission_mode: Any = None
    timestamp: Any = None
    cwd: Any = None
    git_branch: Any = None
    attachment: Raw = Raw(b"")
    # Other types of line have a `message` of another shape.
    message: Raw = Raw(b"null")


class _Attachment(Struct, rename="camel", gc=False):
    type: str = ""
    # The rest are those of a `queued_command`, which a notification can also be.
    prompt: Any = None
    command_mode: Any = None
    origin: Any = None
    is_meta: Any = None

    @property
    def typed(self) -> str:
        """What the person sent while the agent was working."""
        by_person = self.origin in (None, {"kind": "human"}) and not self.is_meta
        is_prompt = self.type == "queued_command" and self.command_mode in (None, "prompt")
        return text_of(self.prompt) if is_prompt and by_person else ""


class _Message(Struct, gc=False):
    content: Raw
    id: str | None = None
    model: str | None = None
    usage: dict[str, Any] | None = None


class SeenReplies:
    """The replies seen in all files so far. A resumed session's file repeats earlier replies."""

    def __init__(self) -> None:
        self.repeats = 0
        self._hashes: set[bytes] = set()

    def is_repeat(self, reply_id: str, line: _Entry, session: str) -> bool:
        """Some servers reuse ids, so a repeat must also share its line, request or session."""
        origins = (line.uuid or line.timestamp, line.request_id, session)
        hashes = {_digest(reply_id, str(origin)) for origin in origins if origin}
        repeated = not self._hashes.isdisjoint(hashes)
        self._hashes |= hashes
        self.repeats += repeated
        return repeated

    def merge(self, later: "SeenReplies") -> bool:
        """Add those of later files, unless one of them would have been a repeat here."""
        if not self._hashes.isdisjoint(later._hashes):
            return False
        self._hashes |= later._hashes
        self.repeats += later.repeats
        return True


def _digest(*texts: str) -> bytes:
    # Unlike `hash`, it is the same in every process.
    return blake2b(repr(texts).encode(), digest_size=8).digest()


class ClaudeCodeLog:
    """Reads lines in file order. Parent links are used only to find rewinds and sidechains."""

    def __init__(self, name: str, seen: SeenReplies, agent_type: str | None) -> None:
        self._name, self._seen, self._agent_type = name, seen, agent_type
        self._threads: dict[str | None, AgentThread] = {}
        # The agent of each line so far; None is the main one.
        self._agents: dict[str, str | None] = {}
        self._last_sidechain = name
        # The position of each of the main agent's prompts, keyed by its parent, oldest first.
        self._prompts: dict[str, ThreadPosition] = {}
        # The agents whose last notice said that plan mode is on.
        self._planning: set[str | None] = set()
        self._client_info = ClientInfo("anthropic")

    def read(self, lines: LineReader) -> Iterator[RecordedTurn]:
        for number, line in lines.decoded(_Entry):
            if line.uuid in self._agents:
                continue
            # Later lines follow the shell into other folders.
            if not self._client_info.folder and isinstance(line.cwd, str):
                self._client_info = self._client_info._replace(folder=line.cwd)
            message = None
            if line.type in ("user", "assistant"):
                message = lines.decode(number, line.message, _Message, "in its message, ")
            agent = self._agent_of(line) if line.is_sidechain else None
            if line.uuid:
                self._agents[line.uuid] = agent
            if message and line.type == "user":
                yield from self._read_user(agent, line, LoggedContent.of(message.content))
                if line.permission_mode:
                    self._set_plan_mode(agent, line.permission_mode == "plan")
            elif line.type == "attachment":
                self._read_attachment(agent, line)
            elif message and message.model != "<synthetic>":
                yield from self._read_assistant(self._thread(agent), line, message)
            elif line.type == "system" and line.subtype == "compact_boundary":
                yield from self._thread(agent).restart(marked=True)
                if agent is None:
                    self._prompts.clear()
        for thread in self._threads.values():
            yield from thread.flush()

    def _agent_of(self, line: _Entry) -> str:
        """Old clients log no agent id, so a sidechain is identified by its first line."""
        first = line.uuid if line.type == "user" and not line.parent_uuid else None
        parent = self._agents.get(line.parent_uuid or "")
        self._last_sidechain = line.agent_id or parent or first or self._last_sidechain
        return self._last_sidechain

    def _thread(self, agent: str | None) -> AgentThread:
        if agent not in self._threads:
            self._threads[agent] = AgentThread(hashed(agent), self._agent_type if agent else None)
        return self._threads[agent]

    def _read_attachment(self, agent: str | None, line: _Entry) -> None:
        attachment = jsonio.decode_or(line.attachment, _Attachment, _Attachment())
        if attachment.type in _PLAN_ATTACHMENTS:
            self._set_plan_mode(agent, _PLAN_ATTACHMENTS[attachment.type])
        elif typed := attachment.typed:
            block = text_block(f"{_QUEUED_HEADING}\n{typed}")
            self._thread(agent).inputs.append(LoggedContent.of(jsonio.raw([block])))

    def _set_plan_mode(self, agent: str | None, on: bool) -> None:
        if on or agent in self._planning:
            self._thread(agent).inputs.append(_PLAN_NOTICES[on])
        (self._planning.add if on else self._planning.discard)(agent)

    def _read_user(
        self, agent: str | None, line: _Entry, part: LoggedContent
    ) -> Iterator[RecordedTurn]:
        thread, parent = self._thread(agent), line.parent_uuid
        typed = not (line.is_meta or any(block.type == "tool_result" for block in part.blocks))
        if typed and parent and agent is None:
            if parent in self._prompts:
                yield from thread.rewind(self._prompts[parent])
                while parent in self._prompts:
                    self._prompts.popitem()
            self._prompts[parent] = thread.position
        thread.inputs.append(part)
        thread.input_time = unix_time(line.timestamp)

    def _read_assistant(
        self, thread: AgentThread, line: _Entry, message: _Message
    ) -> Iterator[RecordedTurn]:
        reply = thread.reply
        if not (reply and message.id and reply.id == message.id):
            session = line.session_id or self._name
            repeated = bool(message.id and self._seen.is_repeat(message.id, line, session))
            reply = LoggedReply(message.id, message.model or "", _hashed(session), repeated)
            branch = line.git_branch if isinstance(line.git_branch, str) else None
            reply.client_info, reply.workspace = (
                self._client_info,
                _workspace(self._client_info.folder, branch),
            )
            yield from thread.begin_reply(reply, unix_time(line.timestamp))
        reply.parts.append(LoggedContent.of(message.content))
        # Each line of a reply repeats the counts, and only the last has all of the output.
        if message.usage:
            reply.usage = Usage.read(message.usage)
            reply.uncached = reply.usage.input
