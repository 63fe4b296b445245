"""A config that lies in the wrong folder is not read, so commands say which one is."""

import pytest

from tests.support.cli import shunt
from tests.support.shared import ROOT
from tests.support.turns import STAGE

SESSION = ROOT / "examples" / "session.json"


@pytest.mark.parametrize(
    "command",
    [["check"], ["routes"], ["status"], ["doctor"], ["replay", SESSION], ["tune", SESSION]],
    ids=lambda command: command[0],
)
def test_a_command_names_the_config_in_force(home, tmp_path, monkeypatch, command):
    def said():
        result = shunt(*command)
        return result.out + result.err

    monkeypatch.setenv("COLUMNS", "500")
    monkeypatch.chdir(tmp_path)
    misplaced = tmp_path / "config.toml"
    misplaced.write_text(STAGE)
    assert "built-in" in said()
    in_place = misplaced.rename(home / "config.toml")
    assert str(in_place) in said()
    assert "built-in" not in said()
