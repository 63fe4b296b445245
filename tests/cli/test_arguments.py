"""What holds for the arguments and help of every command."""

import pytest

from tests.support.cli import shunt

STRANGER = "~nobody-here/file"


@pytest.mark.parametrize(
    "usage", ["check [OPTIONS] [FILE]", "force [OPTIONS] [ID]", "replay [OPTIONS] [PATH]..."]
)
def test_the_usage_line_brackets_an_argument_once(usage):
    assert shunt(usage.split()[0], "--help").out.splitlines()[0] == f"Usage: shunt {usage}"


@pytest.mark.parametrize("words", ["check", "replay --config", "restart --config"])
def test_a_tilde_with_no_such_user_is_part_of_the_name(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = shunt(*words.split(), STRANGER)
    assert (result.code, str(tmp_path / STRANGER) in result.err) == (1, True)
