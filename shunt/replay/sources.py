"""Finding each session's files from the paths that the user gives."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shunt.config.paths import claude_folder, claude_project_glob
from shunt.failure import Failure
from shunt.replay.compression import SUFFIXES, open_log, plain_name
from shunt.replay.lines import MAX_BYTES, UnreadableTranscript
from shunt.wire import jsonio
from shunt.wire.json_values import string_at
from shunt.wire.jsonio import Json

STDIN = Path("-")
_METADATA_SUFFIX = ".meta.json"
_MAX_METADATA_BYTES = 65_536


class TranscriptFiles(NamedTuple):
    path: Path
    # Named by the user rather than found in a folder, so it has to hold a conversation.
    named: bool
    subagents: Sequence[Path] = ()


def find_sources(paths: Sequence[Path]) -> list[TranscriptFiles]:
    """Each file once. With no path, the newest Claude Code session of the current folder."""

    def files() -> Iterator[tuple[Path, bool]]:
        for path in paths or [_newest_session(Path.cwd())]:
            if path != STDIN and path.is_dir():
                yield from ((file, False) for file in _files_in(path))
            elif path == STDIN or path.exists():
                yield path, True
            else:
                raise Failure(f"{path}: no such file or folder")

    return _with_subagents(files())


def listed_sources(paths: Sequence[Path]) -> list[TranscriptFiles]:
    """Those of a table's files that exist. One may have been compressed since it was listed."""
    copies = (Path(f"{path}{suffix}") for path in paths for suffix in ("", *SUFFIXES))
    return _with_subagents((copy, False) for copy in filter(os.path.isfile, copies))


def identity_of(path: Path) -> Path:
    """The same for every way to name a log, and for the compressed copy that `gzip -k` leaves."""
    return plain_name(Path(os.path.realpath(path)))


def _with_subagents(files: Iterable[tuple[Path, bool]]) -> list[TranscriptFiles]:
    sources: list[TranscriptFiles] = []
    taken: set[Path] = set()

    def take(path: Path) -> bool:
        fresh = (identity := identity_of(path)) not in taken
        taken.add(identity)
        return fresh

    for file, named in files:
        if take(file):
            subagents = _files_in(file.parent / plain_name(file).stem / "subagents")
            sources.append(TranscriptFiles(file, named, list(filter(take, subagents))))
    return sources


def _newest_session(folder: Path) -> Path:
    home = claude_folder()
    found = (home / "projects").glob(f"{claude_project_glob(folder)}/*.jsonl*")
    logs = [log for log in found if plain_name(log).suffix == ".jsonl" and log.is_file()]
    for log in sorted(logs, key=lambda log: -log.stat().st_mtime):
        if not log.name.startswith("agent-") and _has_a_reply(log):
            return log
    raise Failure(
        f"no Claude Code session of this folder is in {home / 'projects'}\n"
        "Name a file or a folder: shunt replay PATH"
    )


def agent_type_of(log: Path) -> str | None:
    """Read from the `.meta.json` file that Claude Code keeps beside a subagent's log."""
    for suffix in ("", *SUFFIXES):
        metadata = log.parent / f"{plain_name(log).stem}{_METADATA_SUFFIX}{suffix}"
        with suppress(OSError, UnreadableTranscript), open_log(metadata) as file:
            fields = jsonio.decode_or(file.read(_MAX_METADATA_BYTES), Json, {})
            return string_at(fields, "agentType") or None
    return None


def _has_a_reply(log: Path) -> bool:
    with suppress(UnreadableTranscript), open_log(log) as file:
        return any(b'"assistant"' in line for line in iter(lambda: file.readline(MAX_BYTES), b""))
    # Pick a damaged archive anyway, so that replay reports what is wrong with it.
    return True


def _files_in(folder: Path) -> Iterator[Path]:
    """A folder's own files before its subfolders', so a session comes before its subagents."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != ".git")
        files = (Path(parent, name) for name in sorted(names))
        logs = (file for file in files if not plain_name(file).name.endswith(_METADATA_SUFFIX))
        yield from filter(os.path.isfile, logs)
