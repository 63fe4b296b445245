"""Connections to PostgreSQL: a deadline for each use, and errors that hold no password."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import IntLoader

from shunt.config.store import passwords_in
from shunt.failure import StoreError
from shunt.store.postgres import migrations
from shunt.store.postgres.deadlines import NoAnswer, deadline

Connection = psycopg.Connection[tuple[Any, ...]]

# The URL may set these otherwise.
_DEFAULTS = {"connect_timeout": "3", "application_name": "shunt"}
_SETUP_SECONDS = 5
_MAX_IDLE = 3
_SETTINGS = """
    SET client_encoding = 'UTF8';
    -- Compiling a report's sums takes longer than running them.
    SET jit = off;
    SET work_mem = '64MB';
    -- So that the server soon frees the locks of a machine that has lost power.
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3
"""


class Database:
    """Any thread may use it. Each method raises `StoreError`."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._idle: list[Connection] = []

    def connect(self) -> Connection:
        """A connection of the caller's own, in autocommit mode, with the tables up to date."""
        with self.errors():
            try:
                options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(self._url)
                # A plan for any parameters would often scan the whole ledger.
                connection = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
            except ValueError:
                raise StoreError("store.url has an invalid host, or is not UTF-8") from None
            except OSError as error:
                raise psycopg.OperationalError(str(error.strerror)) from None
            try:
                _require_unicode(connection)
                # The only numerics are sums of integers.
                connection.adapters.register_loader("numeric", IntLoader)
                with deadline(connection, _SETUP_SECONDS):
                    connection.execute(_SETTINGS)
                    is_current = migrations.version_of(connection) == migrations.VERSION
                if not is_current:
                    migrations.migrate(connection)
            except BaseException:
                connection.close()
                raise
        return connection

    @contextmanager
    def transaction(
        self, seconds: float | None, *, read_only: bool = False
    ) -> Iterator[Connection]:
        """It fails after `seconds`, if given. With `read_only` it sees one moment throughout."""
        begin = "BEGIN ISOLATION LEVEL " + (
            "REPEATABLE READ READ ONLY" if read_only else "READ COMMITTED"
        )
        if seconds:
            # The server gives up too, so that a frozen daemon's locks stop no other.
            for limit in ("statement_timeout", "idle_in_transaction_session_timeout"):
                begin += f"; SET LOCAL {limit} = {int(seconds * 1000)}"
        with self.errors():
            connection = self._begin(begin, seconds or _SETUP_SECONDS)
            try:
                with deadline(connection, seconds):
                    yield connection
                    connection.execute("COMMIT")
            except BaseException:
                connection.close()
                raise
        self._idle.append(connection)
        while len(self._idle) > _MAX_IDLE and (spare := self._take_idle()):
            spare.close()

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = " ".join((error.diag.message_primary or str(error)).partition("\n")[0].split())
            for password in sorted(passwords_in(self._url), key=len, reverse=True):
                cause = cause.replace(password, "***")
            raise StoreError(f"cannot use PostgreSQL: {cause}") from None

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _begin(self, begin: str, seconds: float) -> Connection:
        while True:
            kept = self._take_idle()
            connection = kept or self.connect()
            try:
                with deadline(connection, seconds):
                    connection.execute(begin)
            except psycopg.Error as error:
                connection.close()
                # A kept connection is dead if the server has restarted since.
                if not kept or isinstance(error, NoAnswer):
                    raise
            else:
                return connection

    def _take_idle(self) -> Connection | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None


def _require_unicode(connection: Connection) -> None:
    """Otherwise one project's name could keep its batch, and all after it, from being written."""
    encoding = connection.info.parameter_status("server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise psycopg.DatabaseError(f"the database's encoding is {encoding}; make one in UTF8")
