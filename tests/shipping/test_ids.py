"""The ids that the completion scripts ask for."""

import json
import os
import subprocess
import sys
from typing import ClassVar, Literal

import pytest

from shunt.config import completion_ids as completion
from shunt.config.completion_ids import completion_ids
from shunt.config.section import Name, Section
from shunt.config_loader import load
from shunt.routing.registry import ALGORITHMS
from tests.test_examples import BLOCKS, EXAMPLES, config
from tools.generate.routers import id_key_paths

__all__ = ["config"]


@pytest.mark.parametrize("text", EXAMPLES + BLOCKS)
def test_completion_finds_the_ids_that_loading_does(config):
    table = load(config).table
    assert completion_ids("routers", str(config)) == sorted(entry.id for entry in table.routers)
    tiers = [tier.name for entry in table.routers for tier in getattr(entry.router, "tiers", ())]
    assert completion_ids("targets", str(config)) == sorted({*table.named_ids(), *tiers})


@pytest.mark.parametrize("type_line", ["", 'type = "stage_ro"', "type = [{}]"])
def test_a_router_without_a_known_type_still_gives_its_targets(type_line, home):
    text = f'[[models]]\nid = "r"\n[models.router]\n{type_line}\ncapable_target = "a"'
    (home / "config.toml").write_text(text)
    assert completion_ids("targets") == ["a"]


def test_a_newly_registered_router_completes_once_generated(home, monkeypatch):
    class Rung(Section):
        model: Name
        label: str

    class Ladder(Section):
        is_overlay: ClassVar[bool] = False
        type: Literal["test_ladder"]
        first_target: Name
        spare: Name | None = None
        rungs: list[Rung]
        weights: dict[Name, float]

    monkeypatch.setitem(ALGORITHMS, Ladder, None)
    monkeypatch.setattr(completion, "ROUTER_KEYS_FILE", home / "keys.json")
    completion.ROUTER_KEYS_FILE.write_text(json.dumps({"tables": id_key_paths()}))
    (home / "config.toml").write_text(
        '[[models]]\nid = "r"\n[models.router]\ntype = "test_ladder"\nfirst_target = "a"\n'
        'spare = "b"\nrungs = [{ model = "c", label = "x" }]\nweights = { "d.1" = 1.0 }'
    )
    assert completion_ids("targets") == ["a", "b", "c", "d.1"]


@pytest.mark.parametrize(
    "data",
    [
        b"[[models",
        b"\xff",
        b"models = 3",
        b"models = [1, { id = 2, router = 3 }]",
        b'[[models]]\nid = "a\\u001b[2J"\n[[models]]\nid = "two\\nlines"',
        pytest.param(b"a = " + b"[" * 5000, id="deep"),
    ],
)
def test_a_bad_file_gives_no_ids_and_no_noise(data, home, capsys):
    (home / "config.toml").write_bytes(data)
    assert completion_ids("routers") == completion_ids("targets") == []
    assert capsys.readouterr() == ("", "")


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert completion_ids("targets", str(pipe)) == []


def test_the_built_in_ids_come_without_the_slow_imports():
    command = [sys.executable, "-X", "importtime", "-m", "shunt", "__ids", "routers"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "claude-auto\ncodex-auto\n"
    assert not {"pydantic", "typer", "trio", "rich"} & set(done.stderr.split())
