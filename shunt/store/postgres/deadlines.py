"""Giving up on a server that hangs, which no setting of libpq does."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import psycopg

_CHECK_SECONDS = 0.25


class NoAnswer(psycopg.OperationalError):
    pass


@contextmanager
def deadline(connection: psycopg.Connection[Any], seconds: float | None) -> Iterator[None]:
    """Breaks the connection once the time is up, and raises `NoAnswer`."""
    if seconds is None:
        yield
        return
    try:
        # A copy, since libpq may close its own, and another file could then get that number.
        own = socket.socket(fileno=os.dup(connection.fileno()))
    except OSError as error:
        raise psycopg.OperationalError(str(error.strerror)) from None
    watched = _watched()
    end = watched[own] = time.monotonic() + seconds
    try:
        yield
    except psycopg.Error:
        if time.monotonic() >= end:
            raise NoAnswer(f"no answer in {seconds:g} s") from None
        raise
    finally:
        del watched[own]
        own.close()


@cache
def _watched() -> dict[socket.socket, float]:
    """One thread watches them all. A timer for each would slow a session's first turn."""
    ends: dict[socket.socket, float] = {}

    def watch() -> None:
        while True:
            time.sleep(_CHECK_SECONDS)
            for each, end in ends.copy().items():
                if time.monotonic() >= end:
                    with suppress(OSError):
                        each.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=watch, name="deadlines", daemon=True).start()
    return ends
