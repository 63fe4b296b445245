"""Codex's command line, and the saved session that it resumes."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, ValidationError, convert

from shunt.config import paths
from shunt.replay.compression import open_log
from shunt.replay.lines import MAX_BYTES, UnreadableTranscript

PROVIDER = "shunt"

_UNREADABLE = (OSError, UnreadableTranscript, ValueError, RecursionError, ValidationError)
_SESSION_FILTERS = ("--last", "--all", "--include-non-interactive")
_OPTIONS_WITH_VALUE = {
    *("-a", "-c", "-C", "-i", "-m", "-o", "-p", "-s"),
    *("--add-dir", "--ask-for-approval", "--cd", "--color", "--config", "--disable"),
    *("--cyber-access-program", "--enable", "--env", "--image", "--local-provider", "--model"),
    *("--output-last-message", "--output-schema", "--profile", "--remote", "--sandbox"),
    *("--remote-auth-token-env", "--thread-source"),
}


class CodexArgument(NamedTuple):
    """One word of the command line, with its index."""

    position: int
    text: str
    # An option's value.
    value: str = ""


class CodexSession(Struct):
    id: str
    model_provider: str
    cwd: str
    # "cli", "vscode" or "exec". A subagent's thread has a table here, and fails to convert.
    source: str
    forked_from_id: object = None
    # The path of its file.
    log: str = ""


def codex_home() -> Path:
    return paths.expanded(os.environ.get("CODEX_HOME") or "~/.codex")


def working_folder(options: list[CodexArgument]) -> Path:
    given = {option.text: option.value for option in options}
    return Path(os.path.realpath(given.get("-C") or given.get("--cd") or "."))


def resumed_model(arguments: Sequence[str]) -> str | None:
    """The id that the session to resume or fork last asked for. None if it is not known yet."""
    options, words = parse_arguments(arguments)
    is_exec = _is_exec(words)
    match [word.text for word in words[is_exec:]]:
        case ["resume" | "fork", *_] if any(option.text == "--last" for option in options):
            session = _last_session(options, is_exec)
        case ["resume", named, *_]:
            session = _continuation_of(_id_of(named))
        case ["fork", named, *_]:
            wanted = _id_of(named)
            session = next((each for each in _saved_sessions() if each.id == wanted), None)
        case _:
            return None
    model = None
    for line in _lines_with(Path(session.log), b'"turn_context"') if session else ():
        match line:
            case {"type": "turn_context", "payload": {"model": str(named)}}:
                model = named
    return model


def rewrite_resume(arguments: Sequence[str], note: Callable[[str], None]) -> list[str]:
    """Turns a `resume` of a session that was made without shunt into a `fork`.

    Codex resumes a session only under the provider that made it, and `--last` skips the sessions
    of other providers. A fork keeps the history and may change the provider.
    """
    options, words = parse_arguments(arguments)
    is_exec = _is_exec(words)
    subcommand, *rest = words[is_exec:] or [CodexArgument(0, "")]
    flags = {option.text for option in options}
    if subcommand.text not in ("resume", "fork") or flags & {"--help", "-h", "--cloud", "--remote"}:
        return list(arguments)
    if "--last" in flags:
        session, prompt = _last_session(options, is_exec), rest
    elif rest and subcommand.text == "resume":
        session, prompt = _continuation_of(rest[0].text), rest[1:]
    else:
        if not (rest or is_exec):
            note("note: this lists only shunt's sessions; for another, give its id or --last")
        return list(arguments)
    if not session:
        return list(arguments)
    if session.model_provider == PROVIDER:
        # Codex finds a session made through shunt by itself, unless that is a fork with a new id.
        if "--last" in flags or session.id == rest[0].text:
            return list(arguments)
        action = "resume"
        note(f"note: resuming {session.id}, which continues {rest[0].text} through shunt")
    else:
        action = "fork"
        note(
            f'note: Codex ties session {session.id} to the provider "{session.model_provider}", '
            "so it continues as a fork with the same history"
        )
    start = subcommand.position
    dropped = {option.position for option in options if option.text in _SESSION_FILTERS}
    dropped |= {word.position for word in rest if word not in prompt}
    after = [text for at, text in enumerate(arguments) if at > start and at not in dropped]
    # Unlike `resume`, `exec fork` reads the prompt from stdin only when told to.
    from_stdin = ["-"] if is_exec and not prompt else []
    return [*arguments[:start], action, session.id, *after, *from_stdin]


def _is_exec(words: list[CodexArgument]) -> bool:
    return bool(words) and words[0].text in ("exec", "e")


def _last_session(options: list[CodexArgument], is_exec: bool) -> CodexSession | None:
    """The session that `--last` would mean if Codex looked at every provider's."""
    given = {option.text: option.value for option in options}
    folder = str(working_folder(options))
    any_source = is_exec or "--include-non-interactive" in given
    for session in _saved_sessions():
        in_folder = "--all" in given or os.path.realpath(session.cwd) == folder
        if in_folder and (any_source or session.source != "exec"):
            return session
    return None


def _continuation_of(session_id: str) -> CodexSession | None:
    """The session, or its fork through shunt if that was used more recently."""
    fork = None
    for session in _saved_sessions():
        if session.id == session_id:
            return session if session.model_provider == PROVIDER else fork or session
        if session.forked_from_id == session_id and session.model_provider == PROVIDER:
            fork = fork or session
    return None


def parse_arguments(arguments: Sequence[str]) -> tuple[list[CodexArgument], list[CodexArgument]]:
    """The options, and the positional words: subcommands, a session id and the prompt."""
    options: list[CodexArgument] = []
    positional: list[CodexArgument] = []
    remaining = iter(enumerate(arguments))
    for position, text in remaining:
        if text == "--":
            positional += [CodexArgument(*word) for word in remaining]
        elif text in _OPTIONS_WITH_VALUE:
            options.append(CodexArgument(position, text, next(remaining, (0, ""))[1]))
        elif text.startswith("--"):
            name, _, value = text.partition("=")
            options.append(CodexArgument(position, name, value))
        elif text.startswith("-") and text != "-":
            options.append(CodexArgument(position, text[:2], text[2:].removeprefix("=")))
        else:
            positional.append(CodexArgument(position, text))
    return options, positional


def _saved_sessions() -> Iterator[CodexSession]:
    """Most recently used first. Subagents' threads are left out."""
    logs = (codex_home() / "sessions").rglob("rollout-*.jsonl*")
    for log in sorted(logs, key=_modified, reverse=True):
        with suppress(*_UNREADABLE), open_log(log) as file:
            match json.loads(file.readline(MAX_BYTES)):
                case {"payload": dict(payload)}:
                    yield convert(payload | {"log": str(log)}, CodexSession)


def _id_of(name_or_id: str) -> str:
    found = name_or_id
    for line in _lines_with(codex_home() / "session_index.jsonl", b'"thread_name"'):
        match line:
            case {"id": str(session_id), "thread_name": name} if name == name_or_id:
                found = session_id
    return found


def _lines_with(log: Path, word: bytes) -> Iterator[object]:
    with suppress(*_UNREADABLE), open_log(log) as file:
        while line := file.readline(MAX_BYTES):
            with suppress(ValueError, RecursionError):
                if word in line:
                    yield json.loads(line)


def _modified(log: Path) -> float:
    with suppress(OSError):
        return log.stat().st_mtime
    return 0
