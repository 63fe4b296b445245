"""Programs that tests marked `real` take from the PATH, or else install from conda-forge."""

import shutil
from pathlib import Path

import pytest

from tests.support import cache


def conda_program(name: str, package: str) -> Path:
    if found := shutil.which(name):
        return Path(found)
    if not shutil.which("micromamba"):
        pytest.skip(f"needs {name}, or micromamba to install it")

    def install(folder: Path) -> None:
        cache.run("micromamba", "create", "-y", "-p", folder / "env", "-c", "conda-forge", package)

    return cache.installed(name, install) / "env" / "bin" / name
