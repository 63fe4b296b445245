"""Batches of calls that wait on disk while the shared store is down, one in each file."""

import os
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct, field

from shunt.config import paths
from shunt.failure import described
from shunt.store.schema import LedgerRow, RefusalRow, SessionProject

FORMAT_VERSION = 1


class Batch(Struct):
    """Rows are saved as arrays, so a new field goes last and has a default."""

    rows: list[LedgerRow] = []
    refusals: list[RefusalRow] = []
    projects: list[SessionProject] = []
    id: str = field(default_factory=lambda: secrets.token_hex(16))

    def __bool__(self) -> bool:
        return bool(self.rows or self.refusals or self.projects)


class Spool:
    """During a restart, two processes share the folder."""

    def __init__(self, folder: Path) -> None:
        self._damage: str | None = None
        self._unreadable: str | None = None
        self._folder = folder
        # How many calls each file has, oldest first.
        self._files: dict[Path, int] = {}
        self._list()

    @property
    def problem(self) -> str | None:
        return self._unreadable or self._damage

    @property
    def calls(self) -> int:
        return sum(self._files.copy().values())

    @property
    def has_batches(self) -> bool:
        return bool(self._files)

    def add(self, batch: Batch) -> None:
        """Returns once it is on disk. Raises `OSError`."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._folder / f"{time.time_ns()}-{len(batch.rows)}.v{FORMAT_VERSION}.json"
        draft = self._folder / f"{os.getpid()}.new"
        with open(draft, "wb", opener=paths.private) as file:
            file.write(msgspec.json.encode(batch))
            file.flush()
            os.fsync(file.fileno())
        draft.rename(path)
        self._files[path] = len(batch.rows)

    def oldest(self, limit: int) -> dict[Path, Batch]:
        if not self._files:
            self._list()
        batches = {}
        for path in list(islice(self._files, limit)):
            try:
                batches[path] = msgspec.json.decode(path.read_bytes(), type=Batch, strict=False)
            except FileNotFoundError:
                del self._files[path]
            except ValueError as error:
                self._set_aside(path, error)
            except OSError as error:
                # The error may be temporary, so the file stays for the next listing to find.
                del self._files[path]
                self._unreadable = f"cannot read {described(error)}"
        return batches

    def remove(self, written: Iterable[Path]) -> None:
        for path in written:
            del self._files[path]
            # If it stays, its id keeps it from being written twice.
            with suppress(OSError):
                path.unlink()

    def _list(self) -> None:
        self._unreadable = None
        with suppress(OSError):
            for path in sorted(self._folder.glob(f"*-*.v{FORMAT_VERSION}.json")):
                count = path.name.partition(".")[0].rpartition("-")[2]
                self._files[path] = int(count) if count.isdecimal() else 0

    def _set_aside(self, path: Path, cause: Exception) -> None:
        del self._files[path]
        aside = path.with_suffix(".damaged")
        self._damage = f"a batch of calls cannot be read ({cause}), and is set aside as {aside}"
        with suppress(OSError):
            path.rename(aside)
