"""Trajectories in version 1 of the Agent Trajectory Interchange Format, which Harbor writes."""

import time
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct, structs

from shunt.replay.atif_messages import (
    AtifCall,
    Content,
    Observation,
    step_blocks,
    system_blocks,
    user_blocks,
)
from shunt.replay.history import AgentThread, LoggedContent, LoggedReply
from shunt.replay.lines import DamagedTranscript, unix_time
from shunt.replay.recorded import ClientInfo, RecordedTurn
from shunt.wire import jsonio
from shunt.wire.ids import hashed
from shunt.wire.json_values import count_at, object_at, string_at
from shunt.wire.jsonio import Fields, Json
from shunt.wire.usage import Usage

# The format has no field for cache writes, so each agent uses a name of its own under `extra`.
_CACHE_WRITES = ("cache_creation_input_tokens", "cache_write_input_tokens", "cache_write_tokens")


class _Metrics(Struct):
    prompt_tokens: float | None = None
    completion_tokens: float | None = None
    cached_tokens: float | None = None
    extra: Json | None = None


class _Step(Struct):
    source: Literal["system", "user", "agent"]
    message: Content = None
    timestamp: Any = None
    model_name: str | None = None
    tool_calls: list[AtifCall] | None = None
    observation: Observation | None = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: Json | None = None


class _Agent(Struct):
    name: str | None = None
    model_name: str | None = None


class _Trajectory(Struct):
    steps: list[_Step]
    agent: _Agent | None = None
    session_id: str | None = None
    trajectory_id: str | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


def is_trajectory(fields: Fields) -> bool:
    return "steps" in fields and ("schema_version" in fields or "agent" in fields)


def read_trajectory(document: bytes, fields: Fields, name: str) -> Iterator[RecordedTurn]:
    version = jsonio.decode_or(fields.get("schema_version"), str, "1")
    if version.removeprefix("ATIF-v").partition(".")[0] != "1":
        raise DamagedTranscript(f'its schema_version is "{version[:20]}"; shunt reads ATIF-v1')
    try:
        root: _Trajectory = jsonio.decode(document, _Trajectory)
    except jsonio.BadJson as error:
        raise DamagedTranscript(f"it is an ATIF trajectory with {error}") from None
    session = hashed(root.session_id or name)
    # Without timestamps every turn happens now, so no cache expires.
    logged = next(filter(None, (unix_time(step.timestamp) for step in root.steps)), None)
    began, client_info = logged or time.time(), ClientInfo(has_times=logged is not None)
    pending: list[tuple[_Trajectory, str | None]] = [(root, None)]
    for trajectory, agent in pending:
        for recorded_turn in _TrajectoryReader(trajectory, session, agent, began).read():
            recorded_turn.client_info = client_info
            yield recorded_turn
        for subagent in trajectory.subagent_trajectories or ():
            pending.append((subagent, f"{subagent.trajectory_id} {len(pending)}"))


class _TrajectoryReader:
    def __init__(
        self, trajectory: _Trajectory, session: str | None, agent: str | None, began: float
    ) -> None:
        self._steps, self._about = trajectory.steps, trajectory.agent or _Agent()
        self._session, self._agent, self._began = session, agent, began
        self._threads: dict[str | None, AgentThread] = {}

    def read(self) -> Iterator[RecordedTurn]:
        for number, step in enumerate(self._steps, 1):
            thread = self._thread_of(step)
            if step.source == "agent":
                yield from self._read_reply(thread, step, number)
            elif step.source == "system":
                yield from self._read_system(thread, step)
            elif blocks := user_blocks(step.message):
                thread.inputs.append(_content(blocks))
                thread.input_time = unix_time(step.timestamp)
        for thread in self._threads.values():
            yield from thread.flush()

    def _thread_of(self, step: _Step) -> AgentThread:
        """Harbor puts the steps of Claude Code's subagents among those of the main agent."""
        agent, extra = self._agent, step.extra or {}
        if extra.get("is_sidechain") is True:
            agent = string_at(extra, "agent_id") or "sidechain"
        if agent not in self._threads:
            agent_type = self._about.name if self._agent else None
            self._threads[agent] = AgentThread(hashed(agent), agent_type, has_error_flags=False)
        return self._threads[agent]

    def _read_system(self, thread: AgentThread, step: _Step) -> Iterator[RecordedTurn]:
        if object_at(step.extra or {}, "context_management").get("boundary") == "replace":
            yield from thread.restart(marked=False)
        elif blocks := system_blocks(step.message):
            (thread.inputs.append if thread.reply else thread.add_system)(_content(blocks))

    def _read_reply(self, thread: AgentThread, step: _Step, number: int) -> Iterator[RecordedTurn]:
        usage, reply = _usage(step.metrics), thread.reply
        # Some agents log a reply's text and its calls as two steps, with one count between them.
        if not reply or reply.repeated or thread.inputs or (usage and reply.usage):
            # LiteLLM's names begin with the provider, as in "openai/gpt-5".
            model = (step.model_name or self._about.model_name or "").rpartition("/")[2]
            no_request = bool(step.is_copied_context) or step.llm_call_count == 0
            reply = LoggedReply(None, model, self._session, repeated=no_request)
            yield from thread.begin_reply(reply, unix_time(step.timestamp) or self._began)
        if usage:
            # Only where writes are logged is the rest of the input known to be left uncached.
            reply.usage, reply.uncached = usage, usage.input if usage.cache_write else 0
        calls, agent = step.tool_calls or [], self._about.name
        said, answered = step_blocks(step.message, calls, step.observation, number, agent)
        reply.parts.append(_content(said))
        if answered:
            thread.inputs.append(_content(answered))


def _usage(metrics: _Metrics | None) -> Usage | None:
    """`prompt_tokens` includes what was read from the cache and written to it."""
    if not metrics:
        return None
    counts = structs.asdict(metrics)
    if not (prompt := count_at(counts, "prompt_tokens")):
        return None
    extra, output = metrics.extra or {}, count_at(counts, "completion_tokens")
    read = min(count_at(counts, "cached_tokens"), prompt)
    written = min(max(count_at(extra, name) for name in _CACHE_WRITES), prompt - read)
    hour = min(count_at(extra.get("cache_creation"), "ephemeral_1h_input_tokens"), written)
    return Usage(prompt - read - written, output, read, written - hour, hour)


def _content(blocks: list[Json]) -> LoggedContent:
    return LoggedContent.of(jsonio.raw(blocks))
