"""Reading many transcripts in one run, a file at a time, and detecting the format of each."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

from shunt.failure import Failure
from shunt.replay.atif import is_trajectory, read_trajectory
from shunt.replay.capture import read_capture
from shunt.replay.claude_code import ClaudeCodeLog, SeenReplies
from shunt.replay.codex import CodexLog
from shunt.replay.compression import decompressed, open_log
from shunt.replay.lines import DamagedTranscript, LineReader, UnreadableTranscript
from shunt.replay.outcomes import RunOutcomes
from shunt.replay.recorded import TurnEvent, in_sequence
from shunt.replay.request_body import read_request_body
from shunt.replay.sources import (
    STDIN,
    TranscriptFiles,
    agent_type_of,
    find_sources,
    identity_of,
    listed_sources,
)
from shunt.wire import jsonio
from shunt.wire.jsonio import Fields, Json

T = TypeVar("T")
# Takes a file's path and its events, and returns its result for that file.
FileHandler = Callable[[Path, Iterator[TurnEvent]], T]

_WARNINGS_PER_FILE = 20
_DETECTION_LINES = 200
_CLAUDE_CODE_KEYS = {"message", "sessionId", "leafUuid", "messageId", "parentUuid"}


class TranscriptReader:
    """Reads sources, and counts what it has read and skipped."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.files = self.skipped_files = self.damaged_lines = 0
        self._warn = warn
        self._seen = SeenReplies()
        self._last_error = "there is no file"

    @property
    def repeated_replies(self) -> int:
        return self._seen.repeats

    def read(self, source: TranscriptFiles, handler: FileHandler[T]) -> list[T]:
        """Run `handler` on each of the source's files that holds a conversation."""
        results, errors = [], []
        for path in (source.path, *source.subagents):
            try:
                results.append(handler(path, self._events(path)))
            except UnreadableTranscript as error:
                if isinstance(error, DamagedTranscript) and (source.subagents or not source.named):
                    self._warn(f"{path} is left out: {error}")
                errors.append(f"{path}: {error}")
            except OSError as error:
                errors.append(f"{path}: {error.strerror}")
        if source.named and not results:
            raise UnreadableTranscript(errors[0])
        self.files += len(results)
        self.skipped_files += len(errors)
        self._last_error = errors[-1] if errors else self._last_error
        return results

    def merge(self, other: "TranscriptReader", warnings: Sequence[str]) -> bool:
        """Count what `other` has read as if it came next, unless it repeats replies read here."""
        if not self._seen.merge(other._seen):
            return False
        self.files += other.files
        self.skipped_files += other.skipped_files
        self.damaged_lines += other.damaged_lines
        self._last_error = other._last_error if other.skipped_files else self._last_error
        for warning in warnings:
            self._warn(warning)
        return True

    def _events(self, path: Path) -> Iterator[TurnEvent]:
        damaged = 0

        def on_damage(number: int, problem: str) -> None:
            nonlocal damaged
            damaged += 1
            self.damaged_lines += 1
            if damaged <= _WARNINGS_PER_FILE:
                self._warn(f"{path}: line {number} is skipped: {problem}")

        repeats, has_turn = self.repeated_replies, False
        opened = nullcontext(decompressed(sys.stdin.buffer)) if path == STDIN else open_log(path)
        with opened as file:
            lines = LineReader(file, on_damage)
            kind, events = _read_any_format(lines, str(path), self._seen, agent_type_of(path))
            try:
                for event in events:
                    has_turn = True
                    yield event
            except UnreadableTranscript as error:
                # Otherwise a real session in a folder would show up only in the skipped count.
                if has_turn and not isinstance(error, DamagedTranscript):
                    self._warn(f"{path} is left out: {error}")
                raise
        if damaged > _WARNINGS_PER_FILE:
            self._warn(f"{path}: {damaged - _WARNINGS_PER_FILE} more damaged lines are skipped")
        if not has_turn and repeats == self.repeated_replies:
            raise UnreadableTranscript(f"it is {kind} with no turn in it")


class Transcripts(TranscriptReader):
    """All of a run's sources."""

    def __init__(
        self,
        paths: Sequence[Path],
        warn: Callable[[str], None],
        outcomes: RunOutcomes | None = None,
    ) -> None:
        """With no path, the files are those that `outcomes` lists, if it is given."""
        super().__init__(warn)
        self.sources = _sources_with(outcomes, paths) if outcomes else find_sources(paths)
        self.outcomes = outcomes

    def outcome_of(self, source: TranscriptFiles) -> bool | None:
        """Whether the run was solved, if that is known. Ask once for each replayed source."""
        return self.outcomes.record(source.path) if self.outcomes else None

    def require_a_conversation(self) -> None:
        if not self.files:
            found = f"found no conversation in {self.skipped_files} files"
            raise Failure(f"{found}\n{self._last_error}")
        if self.outcomes:
            self.outcomes.require_a_run()

    def as_json(self) -> Json:
        return {
            "files": self.files,
            "skipped_files": self.skipped_files,
            "damaged_lines": self.damaged_lines,
            "repeated_turns": self.repeated_replies,
            **(self.outcomes.as_json() if self.outcomes else {}),
        }


def _sources_with(outcomes: RunOutcomes, paths: Sequence[Path]) -> list[TranscriptFiles]:
    sources = find_sources(paths) if paths else listed_sources(outcomes.files)
    outcomes.require_overlap(sources)
    # The table is often kept in the folder of runs.
    table = identity_of(outcomes.path)
    return [source for source in sources if source.named or identity_of(source.path) != table]


def _read_any_format(
    lines: LineReader, name: str, seen: SeenReplies, agent_type: str | None
) -> tuple[str, Iterator[TurnEvent]]:
    """The format's name and the file's events. Iterating may also raise `UnreadableTranscript`."""
    first_byte, objects = b"", 0
    for line in lines.head(_DETECTION_LINES):
        first_byte = first_byte or line.lstrip()[:1]
        keys = jsonio.decode_or(line, Fields, {}).keys() if first_byte != b"[" else set()
        if {"type", "payload"} <= keys:
            return "a Codex log", in_sequence(CodexLog(name).read(lines))
        if {"path", "body"} <= keys or {"version", "time"} <= keys:
            return "a capture", read_capture(lines)
        if "type" in keys and keys & _CLAUDE_CODE_KEYS:
            log = ClaudeCodeLog(name, seen, agent_type)
            return "a Claude Code log", in_sequence(log.read(lines))
        if {"type", "meta"} <= keys and b"ATIF-v" in line:
            raise DamagedTranscript("it is ATIF as JSON Lines, of version 2; shunt reads ATIF-v1")
        objects += bool(keys) and line.startswith(b"{")
    if not first_byte:
        raise UnreadableTranscript("it is empty")
    if first_byte not in b"[{":
        raise UnreadableTranscript("it holds no JSON object or list")
    if objects > 1:
        raise UnreadableTranscript(
            "it is JSON Lines, but not a Claude Code log, Codex log or capture"
        )
    document = lines.document()
    if is_trajectory(fields := jsonio.decode_or(document, Fields, {})):
        return "an ATIF trajectory", in_sequence(read_trajectory(document, fields, name))
    return "a list of messages", in_sequence(read_request_body(document, name))
