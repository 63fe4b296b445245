import json
import os
import tomllib
from typing import NamedTuple
from unittest.mock import Mock

import pytest

from tests.support.cli import shunt


class Launch(NamedTuple):
    arguments: list
    environment: dict
    err: str

    @property
    def model(self):
        return self.environment.get("ANTHROPIC_MODEL") or self.overrides["model"]

    @property
    def overrides(self):
        pairs = zip(self.arguments, self.arguments[1:], strict=False)
        return tomllib.loads("\n".join(value for flag, value in pairs if flag == "-c"))

    @property
    def settings(self):
        return json.loads(self.arguments[2])


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Runs a launcher as far as the point where it would become the client."""
    for name in ("claude", "codex"):
        (tmp_path / name).write_text("#!/bin/sh\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("shunt.control.launch.signal", Mock())
    (tmp_path / "work" / "inner").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work" / "inner")

    def run(*words):
        given = [None, None]
        monkeypatch.setattr(os, "execve", lambda _, *rest: given.__setitem__(slice(2), rest))
        err = shunt(*words).err
        return Launch(*given, err)

    return run
