"""How commands find the daemon: a lock that says it runs, and a file with its address."""

import fcntl
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from shunt.config import paths
from shunt.failure import AlreadyRunning


def is_running() -> bool:
    """The system releases the lock when its last holder ends, so a crash leaves nothing stale."""
    try:
        with paths.lock_file().open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def acquire_lock() -> int:
    """Returns its descriptor; any process with a copy holds the lock. Raises `AlreadyRunning`."""
    lock = paths.private(str(paths.lock_file()), os.O_WRONLY | os.O_CREAT)
    # A command that asks whether shunt runs holds the lock for an instant too.
    for _ in range(10):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(0.02)
    os.close(lock)
    raise AlreadyRunning


def is_current_lock(lock: int) -> bool:
    """False once the file has been deleted, so that commands look at another or at none."""
    return not is_gone(paths.lock_file(), os.fstat(lock))


def is_gone(path: Path, original: os.stat_result | None = None) -> bool:
    try:
        found = path.stat()
    except OSError as error:
        # Any other error, as on a network disk, says nothing about the file.
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return bool(original and not os.path.samestat(found, original))


def last_published() -> dict[str, Any] | None:
    """What the latest daemon said about itself, whether or not it still runs."""
    try:
        published: dict[str, Any] = json.loads(paths.daemon_file().read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return published


def publish(facts: dict[str, Any]) -> None:
    draft = paths.daemon_file().with_suffix(".new")
    with open(draft, "w", encoding="utf-8", opener=paths.private) as file:
        json.dump(facts, file)
    draft.replace(paths.daemon_file())
