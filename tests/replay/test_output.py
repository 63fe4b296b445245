import json

import pytest

from shunt.labels import Source
from tests.replay.logs import ClaudeLog, column, replayed
from tests.routing.driver import TROUBLE, conversation
from tests.support.cli import shunt
from tests.support.shared import ROOT


def test_the_example_goes_up_and_comes_down_on_the_built_in_config(home, monkeypatch):
    (home / "config.toml").unlink()
    monkeypatch.chdir(ROOT)
    result = shunt("replay", "examples/session.json")
    lines = result.out.splitlines()
    assert (lines[0], result.err) == ("Config: the built-in config", "")
    flips = [line.split()[-2] for line in lines if line.endswith("FLIP")]
    assert flips == ["struggle", "recovered", "asked", "steady"]


def test_a_stage_timeline_names_its_climbs_and_explains_its_sources():
    out = shunt("replay", "-", stdin=json.dumps(conversation(f"Read {TROUBLE}"))).out
    assert "override FLIP\n        Up from efficient: " in out
    assert f"  fall_open: {Source.FALL_OPEN.words}\n" in out


@pytest.mark.parametrize("flags", [(), ("--explain",)])
def test_a_timeline_fits_80_columns_and_holds_no_escape(configure, flags):
    configure({"efficient_target": "claude-sonnet-4-5-20250929"})
    calls = f"mcp__{'long' * 20} [red]\x1b[2J! Read {TROUBLE}"
    out = shunt("replay", "-", *flags, stdin=json.dumps(conversation(calls))).out
    assert max(len(line) for line in out.splitlines() if "config.toml" not in line) <= 80
    assert "claude-sonnet-4-5-20250929  no_signal" in out
    assert "[red]?[2J!" in out
    assert ("tanh" in out) == bool(flags)


def test_calls_go_beneath_the_row_where_an_id_leaves_them_no_room(configure):
    long_id = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    configure({"efficient_target": long_id})
    out = shunt("replay", "-", stdin=json.dumps(conversation(f"Read {TROUBLE}"))).out
    assert max(len(line) for line in out.splitlines() if "config.toml" not in line) <= 80
    assert f"{long_id}  fall_open\n        Read\n" in out


def test_a_folder_gets_a_line_per_session_and_progress_on_stderr(tmp_path):
    for name in ("a", "b"):
        ClaudeLog(name).user().calls("Edit " * 50).save(tmp_path / f"{name}.jsonl")
    result = shunt("replay", tmp_path)
    assert len(result.out.splitlines()) < 30
    assert [line.split()[2] for line in result.out.splitlines() if ".jsonl" in line] == ["50", "50"]
    assert result.err == "Reading 1 of 2\nReading 2 of 2\n"


def test_the_router_is_the_flags_or_the_transcripts_or_the_first(configure):
    configure(others=[{"id": "idle", "router": {"type": "noop"}}])

    def router(model, *flags):
        body = json.dumps({"model": model, "messages": conversation()})
        return column(replayed("-", *flags, stdin=body), "model")[0]

    assert router("claude-opus-4-8") == "auto"
    assert router("idle[1m]") == "idle"
    assert router("idle", "--model", "auto") == "auto"
    assert "Its routers: auto, idle" in shunt("replay", "-", "--model", "plain").err
