"""The daemon's log: bounded, private, and free of prompts, replies and credentials."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import suppress
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from shunt.config import paths

_FILE_BYTES = 5 * 1024 * 1024
_LINE_CHARS = 1000


class _File(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", opener=paths.private)

    def handleError(self, record: logging.LogRecord) -> None:
        """A line that cannot be written, as on a full disk, is dropped in silence."""


class Log:
    def __init__(self, path: Path, *, echo: bool) -> None:
        """Raises `OSError` if the file cannot be opened. `echo` copies the lines to stderr."""
        self._logger = logging.Logger("shunt")
        handlers: list[logging.Handler] = [_File(path, maxBytes=_FILE_BYTES, backupCount=1)]
        if echo:
            handlers.append(logging.StreamHandler())
        for handler in handlers:
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
            self._logger.addHandler(handler)

    def line(self, text: str) -> None:
        text = text[:_LINE_CHARS]
        self._logger.info(text if text.isprintable() else ascii(text)[1:-1])

    def bug(self, error: BaseException) -> None:
        for line in bug_lines(error):
            self.line(line)

    def close(self) -> None:
        for handler in self._logger.handlers:
            with suppress(OSError):
                handler.close()


def bug_lines(error: BaseException) -> Iterator[str]:
    """The error's type and traceback. Its message could quote a prompt, so is left out."""
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from bug_lines(inner)
        return
    cause = f" ({error.strerror})" if isinstance(error, OSError) else ""
    yield f"internal error: {type(error).__name__}{cause}"
    for frame in traceback.extract_tb(error.__traceback__)[-8:]:
        yield f"  at {frame.filename}:{frame.lineno} in {frame.name}"
