"""The model of the session that Claude Code is about to resume, from the client's own logs."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path

from shunt.config import paths
from shunt.control.client import Json

_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def resumed_model(options: Sequence[str], named: str | None) -> str | None:
    """`named` is the value of `--resume`. None if there is no session, or it is not known yet."""
    if named and _SESSION_ID.fullmatch(named):
        logs = _newest_first(f"*/{named.lower()}.jsonl")
    elif named and named.endswith(".jsonl"):
        logs = [Path(named)]
    elif named:
        logs = [log for log in _logs_here() if _title(log).lower() == named.lower()]
    elif {"-c", "--continue"} & set(options):
        prints = bool({"-p", "--print"} & set(options))
        # The interactive client passes over the sessions of `claude -p`.
        replies = filter(None, map(_last_reply, _logs_here()))
        return _model_of(next((r for r in replies if prints or not _is_headless(r)), None))
    else:
        return None
    return _model_of(_last_reply(logs[0]) if logs else None)


def _model_of(reply: Json | None) -> str | None:
    return str(reply["message"]["model"]) if reply else None


def _logs_here() -> list[Path]:
    return _newest_first(f"{paths.claude_project_glob(Path.cwd())}/*.jsonl")


def _newest_first(pattern: str) -> list[Path]:
    with suppress(OSError):
        logs = (paths.claude_folder() / "projects").glob(pattern)
        return sorted(logs, key=lambda log: log.stat().st_mtime, reverse=True)
    return []


def _is_headless(reply: Json) -> bool:
    return str(reply.get("entrypoint")).startswith("sdk-")


def _title(log: Path) -> str:
    return next((str(line.get("customTitle")) for line in _lines_with(log, b'"customTitle"')), "")


def _last_reply(log: Path) -> Json | None:
    for line in _lines_with(log, b'"assistant"'):
        match line:
            # The client files its own error messages under "<synthetic>".
            case {"message": {"model": str(model)}} if model[:1] != "<":
                if not line.get("isSidechain"):
                    return line
    return None


def _lines_with(log: Path, word: bytes) -> Iterator[Json]:
    """The lines that hold `word`, searched from the end, since a log can have hundreds of MB."""
    with (
        suppress(OSError, ValueError),
        log.open("rb") as file,
        mmap(file.fileno(), 0, access=ACCESS_READ) as data,
    ):
        end = len(data)
        while (found := data.rfind(word, 0, end)) >= 0:
            data.seek(end := data.rfind(b"\n", 0, found) + 1)
            with suppress(ValueError, RecursionError):
                if isinstance(line := json.loads(data.readline()), dict):
                    yield line
