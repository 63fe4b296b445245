"""Codex's rollout logs."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from shunt.features.workspace import Workspace
from shunt.replay.history import AgentThread, LoggedContent, LoggedReply
from shunt.replay.lines import LineReader, unix_time
from shunt.replay.recorded import ClientInfo, RecordedTurn
from shunt.wire import jsonio
from shunt.wire.bridge.inbound import ConversationBuilder
from shunt.wire.errors import ApiError
from shunt.wire.ids import hashed
from shunt.wire.json_values import object_at, objects_in, string_at
from shunt.wire.jsonio import Json
from shunt.wire.responses.inbound import read_item
from shunt.wire.usage import is_billed_search, usage_from_codex

# A fork begins with a copy of its parent's history, all stamped with the time of the fork.
_COPY_SECONDS = 2


class _CodexLine(Struct, gc=False):
    type: str
    payload: dict[str, Any]
    timestamp: Any = None


class CodexLog:
    def __init__(self, name: str) -> None:
        self._thread = AgentThread(None, has_error_flags=False)
        self._conversation = ConversationBuilder()
        self._id = ""
        self._session = hashed(name)
        self._model = ""
        self._client_info, self._workspace = ClientInfo("responses"), Workspace()
        self._service_tier: object = None
        # Since the last `token_count` event.
        self._web_searches = 0
        self._total: object = None
        # Set while the lines are a copy of the parent's.
        self._forked_at: float | None = None
        # True while the lines are the findings of a review, which ran in another thread.
        self._reviewed = False
        # True once input has followed the current reply's output.
        self._reply_ended = False

    def read(self, lines: LineReader) -> Iterator[RecordedTurn]:
        for number, line in lines.decoded(_CodexLine):
            try:
                yield from self._read_line(line.type, line.payload, unix_time(line.timestamp))
            except ApiError as error:
                self._conversation.drain()  # Resets its limits for the next line.
                lines.report_damage(number, error.message)
        yield from self._thread.flush()

    def _read_line(self, kind: str, payload: Json, time: float | None) -> Iterator[RecordedTurn]:
        if self._forked_at and self._is_after_copy(payload, (time or 0) - self._forked_at):
            self._forked_at = None
        match kind, payload.get("type"):
            case "session_meta", _ if not self._id:
                yield from self._thread.flush()
                self._read_session_meta(payload, time)
            case "turn_context", _:
                self._model = string_at(payload, "model") or self._model
                self._service_tier = payload.get("service_tier", self._service_tier)
            case "event_msg", "thread_settings_applied":
                self._service_tier = object_at(payload, "thread_settings").get("service_tier")
            case "event_msg", "token_count":
                self._read_token_count(object_at(payload, "info"))
            case "event_msg", "exited_review_mode" | "task_started":
                self._reviewed = payload["type"] == "exited_review_mode"
            case "response_item", _:
                yield from self._read_item(payload, time)
            case "compacted", _:
                yield from self._thread.restart(marked=False)
                self._conversation = ConversationBuilder()
                for item in objects_in(payload.get("replacement_history")):
                    read_item(item, self._conversation)
                    self._move_to_thread()
                    self._thread.input_time = time

    def _read_session_meta(self, meta: Json, time: float | None) -> None:
        self._id = string_at(meta, "id")
        self._session = hashed(self._id) or self._session
        self._forked_at = time if meta.get("forked_from_id") else None
        self._client_info = ClientInfo("responses", folder := string_at(meta, "cwd"))
        self._workspace = _workspace_of(folder, object_at(meta, "git"))
        match meta.get("source"):
            case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}:
                self._session = hashed(parent)
                self._thread = AgentThread(hashed(self._id), has_error_flags=False)

    def _is_after_copy(self, payload: Json, since_fork: float) -> bool:
        # Ids are UUIDv7, so they sort by when they were made.
        started = payload.get("type") == "task_started" and string_at(payload, "turn_id") > self._id
        return started or since_fork > _COPY_SECONDS

    def _read_token_count(self, info: Json) -> None:
        total, reply = info.get("total_token_usage"), self._thread.reply
        if not info or (total and total == self._total):
            return
        self._total = total
        searches, self._web_searches = self._web_searches, 0
        if reply and not reply.usage:
            counts = object_at(info, "last_token_usage")
            reply.usage = usage_from_codex(counts, searches, self._service_tier)

    def _read_item(self, item: Json, time: float | None) -> Iterator[RecordedTurn]:
        kind, role, reply = string_at(item, "type"), item.get("role"), self._thread.reply
        self._web_searches += kind == "web_search_call" and is_billed_search(item)
        if kind.endswith("_output") or kind == "agent_message" or role == "user":
            self._thread.input_time = time
            # Input can arrive during a reply's reasoning, which then continues as the same reply.
            self._reply_ended = bool(reply and reply.parts)
        by_model = kind == "reasoning" or kind.endswith("_call") or role == "assistant"
        if by_model and (not reply or reply.usage or self._reply_ended):
            self._conversation.start_reply()
            self._move_to_thread()
            copied, self._reply_ended = self._reviewed or self._forked_at is not None, False
            reply = LoggedReply(None, self._model, self._session, repeated=copied)
            reply.client_info, reply.workspace = self._client_info, self._workspace
            yield from self._thread.begin_reply(reply, time)
        read_item(item, self._conversation)
        self._move_to_thread()

    def _move_to_thread(self) -> None:
        for block in self._conversation.system:
            if "<collaboration_mode>" in block["text"]:
                self._thread.add_system(LoggedContent.of(jsonio.raw([block])))
        for message in self._conversation.drain():
            if blocks := message["content"]:
                reply = self._thread.reply if message["role"] == "assistant" else None
                parts = reply.parts if reply else self._thread.inputs
                parts.append(LoggedContent.of(jsonio.raw(blocks)))


def _workspace_of(folder: str, git: Json) -> Workspace:
    """The log has no repository root. A folder on the path that is named as its remote is that."""
    remote = Workspace.named(string_at(git, "repository_url").removesuffix(".git")).project
    is_root = remote in folder.replace("\\", "/").split("/")
    return Workspace.named(remote if is_root else folder, string_at(git, "branch"))
