"""Writing to a SQLite file on a thread of its own, so that no turn waits for the disk."""

import sqlite3
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from shunt.store import database

_RETRY_SECONDS = 1.0


class BackgroundWriter(ABC):
    """Trouble shows in `problem`, and is never raised. A damaged file is set aside."""

    # What the file is called in messages.
    title: str
    # The pause after a transaction, which batches a busy daemon's next changes.
    gather_seconds: float

    def __init__(self, path: Path) -> None:
        # Set once the first attempt is over, however it went.
        self.tried = threading.Event()
        self._path = path
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._writing = threading.Lock()
        self._paused = False
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._failure: str | None = None
        self._damage: str | None = None
        self._thread = threading.Thread(target=self._run, name=self.title, daemon=True)

    @property
    def problem(self) -> str | None:
        """What keeps changes from the disk now, and any damage found since the start."""
        return "; ".join(filter(None, (self._failure, self._damage))) or None

    def pause(self) -> None:
        """Blocks until no write is under way. None begins before `resume` or `close`."""
        with self._writing:
            self._paused = True

    def resume(self) -> None:
        self._paused = False
        self._wake.set()

    def close(self) -> None:
        """Returns once every change is on disk, or one more attempt has failed."""
        self._closing.set()
        self.resume()
        self._thread.join()

    @abstractmethod
    def _open(self) -> sqlite3.Connection: ...

    @abstractmethod
    def _has_unwritten(self) -> bool: ...

    @abstractmethod
    def _work(self) -> bool:
        """Returns whether nothing is left to do. Raises `OSError` or `sqlite3.Error`."""

    def _run(self) -> None:
        while not self._closing.is_set():
            finished = self._attempt()
            self.tried.set()
            self._closing.wait(_RETRY_SECONDS if self._failure else self.gather_seconds)
            if finished:
                self._wake.wait()
                self._wake.clear()
        # With nothing to write, a folder that has been deleted is not made again.
        if self._has_unwritten() or not self.tried.is_set():
            self._attempt()
        self.tried.set()
        self._disconnect()

    def _attempt(self) -> bool:
        try:
            with self._writing:
                finished = self._paused or self._work_despite_damage()
        except (OSError, sqlite3.Error) as error:
            self._disconnect()
            self._failure = f"cannot write {self._path}: {getattr(error, 'strerror', error)}"
            return False
        self._failure = None
        return finished

    def _work_despite_damage(self) -> bool:
        try:
            return self._work()
        except sqlite3.Error as error:
            if not database.is_damage(error):
                raise
            self._set_aside(error)
            return self._work()

    def _set_aside(self, cause: object) -> None:
        self._disconnect()
        aside = database.set_aside(self._path)
        self._damage = f"{self.title} was damaged ({cause}), and is set aside as {aside}"

    def _connected(self) -> sqlite3.Connection:
        # Someone may have deleted the file to start afresh.
        if not (self._path.exists() and self._path.stat().st_ino == self._inode):
            self._disconnect()
        if not self._connection:
            self._connection = self._open()
            self._inode = self._path.stat().st_ino
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            with suppress(sqlite3.Error):
                self._connection.close()
        self._connection = None
