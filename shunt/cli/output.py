"""Writing to the terminal. Control characters from a user or a model never reach it."""

import io
import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from shunt.cli.layout import clean, folded
from shunt.failure import Failure, described

if TYPE_CHECKING:
    from rich.console import Console


@contextmanager
def as_command() -> Iterator[None]:
    """The one place where an error becomes a message and an exit code."""
    _prepare_streams()
    try:
        try:
            yield
        finally:
            _flush_results()
    except BrokenPipeError:  # The reader closed the pipe, as `| head` does.
        sys.exit(1)
    except (Failure, OSError) as failure:
        note(*f"error: {described(failure)}".split("\n"))
        sys.exit(failure.exit_code if isinstance(failure, Failure) else 1)


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream = getattr(sys, name)
        if stream is None:  # The caller closed it, as with `2>&-`.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode, errors="replace"))
        elif mode == "w" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def _flush_results() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Otherwise Python flushes again at exit, and prints the exception.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def say(*lines: str) -> None:
    """Results, on stdout."""
    for line in lines:
        print(clean(line))


def note(*lines: str) -> None:
    """Progress, warnings and errors, on stderr. Lines are wrapped only on a terminal."""
    for line in folded(lines) if sys.stderr.isatty() else lines:
        print(clean(line), file=sys.stderr)


def show_progress(text: str) -> None:
    """Only on a terminal, where it replaces the last such line."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{clean(text)}", end="", file=sys.stderr, flush=True)


def is_a_tenth(done: int, total: int) -> bool:
    """Whether progress is worth a line here, where stderr is not a terminal."""
    return done % math.ceil(total / 10) == 0


def erase_progress() -> None:
    show_progress("")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def console(*, stderr: bool = False) -> "Console":
    """For colour and live displays. Markup is off; pass users' text through `clean`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
