"""Client tokens as they are stored: by name, with a hash in place of the token."""

import hashlib
import re
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from shunt.failure import Failure
from shunt.store.database import create_private, is_damage
from shunt.store.migrations import version_of

# How every token from `shunt token add` begins, so that none is taken for a provider's key.
TOKEN_PREFIX = "shunt_ct_"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
_VERSION = 1
_LOCK_WAIT_SECONDS = 10
_INSERT = "INSERT INTO tokens VALUES (?, ?, ?, ?) ON CONFLICT (name) DO NOTHING"


class StoredToken(NamedTuple):
    name: str
    digest: str
    admin: bool
    # Unix time.
    created: float


def require_valid_name(name: str) -> None:
    """A client's name goes into config keys, terminals and the ledger."""
    if not _NAME.fullmatch(name):
        rule = "up to 64 letters, digits and . _ @ -, starting with a letter or digit"
        raise Failure(f'"{name[:100]}" cannot be a client\'s name; use {rule}')


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_hex(24)


def digest_of(token: str) -> str:
    """A token is random and long, so it needs no salt and no slow hash."""
    return hashlib.sha256(token.encode()).hexdigest()


class TokenStore(Protocol):
    """Each method blocks, and raises `Failure`."""

    def read(self) -> list[StoredToken]:
        """Sorted by name."""

    def add(self, token: StoredToken) -> bool:
        """False if the name has one already."""

    def remove(self, name: str) -> bool:
        """False if the name has none."""


class TokenFile:
    """A `TokenStore` in SQLite. The file is made for the first token."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> list[StoredToken]:
        with self._errors():
            if not self._path.exists():
                return []
            with closing(self._connect()) as file:
                rows = file.execute("SELECT * FROM tokens") if version_of(file, _VERSION) else ()
                return sorted(StoredToken(name, d, bool(admin), t) for name, d, admin, t in rows)

    def add(self, token: StoredToken) -> bool:
        with self._transaction() as file:
            return bool(file.execute(_INSERT, token).rowcount)

    def remove(self, name: str) -> bool:
        with self._transaction() as file:
            return bool(file.execute("DELETE FROM tokens WHERE name = ?", (name,)).rowcount)

    def replace_all(self, tokens: Iterable[StoredToken]) -> None:
        with self._transaction() as file:
            file.execute("DELETE FROM tokens")
            file.executemany(_INSERT, tokens)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._errors():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            create_private(self._path)
            with closing(self._connect()) as file, file:
                file.execute("BEGIN IMMEDIATE")
                if not version_of(file, _VERSION):
                    file.execute(
                        "CREATE TABLE tokens (name TEXT PRIMARY KEY, digest TEXT UNIQUE NOT NULL, "
                        "admin INTEGER NOT NULL, created REAL NOT NULL)"
                    )
                    file.execute(f"PRAGMA user_version = {_VERSION}")
                yield file

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self._path.absolute().as_uri()}?mode=rw"
        return sqlite3.connect(uri, uri=True, timeout=_LOCK_WAIT_SECONDS)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            fix = "; move it away, and add its tokens again" if is_damage(error) else ""
            cause = getattr(error, "strerror", error)
            raise Failure(f"cannot use {self._path}: {cause}{fix}") from None
