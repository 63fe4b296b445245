"""Telling the user which daemon a command is about, when `$SHUNT_URL` is set."""

from collections.abc import Iterator
from contextlib import contextmanager

from shunt.cli import output
from shunt.control import remote

_LOCAL_ONLY = f"this is about this machine, not {remote.DAEMON}"


@contextmanager
def local_or_remote() -> Iterator[None]:
    """Decorates a command that asks the daemon at `$SHUNT_URL`, if that is in use."""
    if not remote.is_in_use():
        _note(f"{_LOCAL_ONLY}; set ${remote.TOKEN_VARIABLE} to ask that one")
        yield
        return
    if warning := remote.cleartext_warning():
        output.note(f"warning: {warning}")
    with remote.checking_answers():
        yield


def note_local_only() -> None:
    _note(_LOCAL_ONLY)


def _note(text: str) -> None:
    if remote.is_another_daemon():
        output.note(f"note: {text}")
