"""Writing a page to the file that `--html` or `--out` names."""

import os
from pathlib import Path

from shunt.cli import output
from shunt.cli.options import require_writable_folder
from shunt.config import paths
from shunt.failure import Failure

_HTML_STARTS = (b"<!doctype html", b"<html")


def require_html_path(path: Path | None, *others: Path | None) -> None:
    """Raises `Failure` if the file cannot or should not be written. Call it before the work.

    In `replay --html log.jsonl`, the user has left out the name, and must not lose the log.
    `others` are further files that the command writes.
    """
    if path is None:
        return
    taken = (*others, paths.default_config(), paths.ledger_file(), paths.sessions_file())
    if os.path.realpath(path) in map(os.path.realpath, filter(None, taken)):
        raise Failure(f"shunt uses {path} for something else; name another file to write")
    if path.is_dir():
        raise Failure(f"{path} is a folder; name the HTML file to write")
    if not path.exists():
        require_writable_folder(path.parent)
    elif path.is_file():
        is_named_html = path.resolve().suffix.lower() in (".html", ".htm")
        # Opened for writing too, so that a read-only file fails now.
        with path.open("r+b") as file:
            start = file.read(len(_HTML_STARTS[0])).lower()
        if start and not (is_named_html or start.startswith(_HTML_STARTS)):
            raise Failure(f"{path} exists and is not HTML; name another file to write")


def write_html(path: Path, page: str, *, has_prompts: bool = False) -> None:
    with open(path, "w", encoding="utf-8", opener=paths.private if has_prompts else None) as file:
        # The opener's mode applies only to a new file.
        if has_prompts and path.is_file():
            path.chmod(0o600)
        file.write(page)
    caution = " It quotes the start of your prompts." if has_prompts else ""
    output.note(f"Wrote {path}.{caution}")
