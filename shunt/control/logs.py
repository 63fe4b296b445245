"""Reading and following the daemon's log, even when it is rotated."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from shunt.config import paths
from shunt.failure import Failure

_POLL_SECONDS = 0.2


def tail(count: int, *, follow: bool) -> Iterator[str]:
    path = paths.log_file()
    if not path.exists():
        raise Failure(f"there is no log at {path} yet; `shunt start` creates it")
    last: deque[bytes] = deque(maxlen=count)
    with suppress(FileNotFoundError), path.with_name(f"{path.name}.1").open("rb") as older:
        last.extend(older)
    is_first_file = True
    while True:
        with path.open("rb") as file:
            if is_first_file:
                last.extend(file)
                yield from map(_text, last)
                is_first_file = False
            if not follow:
                return
            rotated = False
            while not rotated:
                time.sleep(_POLL_SECONDS)
                with suppress(FileNotFoundError):
                    rotated = not os.path.samestat(path.stat(), os.fstat(file.fileno()))
                yield from map(_text, file)


def _text(line: bytes) -> str:
    return line.decode(errors="replace").rstrip("\n")
