"""The evals that were run on this machine. The state folder has a link to each one's results."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from shunt.config import paths
from shunt.failure import Failure, described
from shunt.reports.eval_results import read_results
from shunt.reports.evals import EvalReport
from shunt.wire.ids import hashed

_LISTED = 10


class KnownEval(NamedTuple):
    name: str
    # A string says why the results cannot be read.
    report: EvalReport | str


def remember(results: Path) -> None:
    """An eval goes on without this, if the state folder cannot be written."""
    target = results.resolve()
    with suppress(OSError):
        paths.state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        paths.evals_folder().mkdir(exist_ok=True)
        (paths.evals_folder() / str(hashed(str(target)))).symlink_to(target)


def latest_files() -> list[tuple[int, Path]]:
    """Each with the time of its last change, the latest first. Deleted results are left out."""
    found = []
    for link in paths.evals_folder().glob("*"):
        with suppress(OSError):
            found.append((link.stat().st_mtime_ns, link.resolve()))
    return sorted(found, reverse=True)[:_LISTED]


def latest() -> list[KnownEval]:
    return list(filter(None, (_read(*file) for file in latest_files())))


def name_of(results: Path) -> str:
    """Without the whole path, since a report is passed on."""
    return f"{results.resolve().parent.name}/{results.name}"


@lru_cache(_LISTED)
def _read(_changed: int, path: Path) -> KnownEval | None:
    try:
        found = read_results(path)
    except (Failure, OSError) as failure:
        return KnownEval(name_of(path), described(failure).replace(str(path), name_of(path)))
    return KnownEval(name_of(path), EvalReport.of(found.under(found.plan))) if found.plan else None
