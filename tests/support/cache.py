"""Programs and models that tests install once, into `.cache/` of the checkout."""

import fcntl
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from tests.support.shared import ROOT

CACHE = ROOT / ".cache"


def installed(name: str, install: Callable[[Path], object]) -> Path:
    """The folder that `install` filled. Parallel workers wait for whichever came first."""
    folder = CACHE / name
    finished = folder / ".finished"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            finished.touch()
    return folder


def run(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stdout}{result.stderr}")
