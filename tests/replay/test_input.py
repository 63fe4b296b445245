import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shunt.replay import lines
from tests.replay.logs import ClaudeLog, CodexLog, jsonl, replayed, stamp
from tests.routing.driver import TROUBLE, conversation
from tests.support.cli import shunt
from tests.support.fuzz import examples, places
from tests.support.shared import ROOT

BODY = {"model": "auto", "system": "Be brief.", "messages": conversation(TROUBLE)}
REQUEST = {"time": stamp(0), "path": "/v1/messages", "headers": {}, "body": BODY}
CAPTURED = {"version": 1, "usage": {"input": 9}, "order": {"decided": 1, "committed": 2}}
STEP = {
    "source": "agent",
    "timestamp": stamp(0),
    "message": [{"type": "text", "text": "Testing."}],
    "tool_calls": [{"tool_call_id": "1", "function_name": "bash", "arguments": {"cmd": "make"}}],
    "observation": {"results": [{"source_call_id": "1", "content": "Error 1", "extra": {}}]},
    "metrics": {"prompt_tokens": 9, "extra": {"cache_write_tokens": 1}},
    "extra": {"is_sidechain": False},
}
TRAJECTORY = {"agent": {"model_name": "m"}, "steps": [{"source": "user"}, STEP, STEP]}
SAMPLES = {
    "claude": ClaudeLog().user().calls(TROUBLE).reply().lines,
    "codex": CodexLog().say("user").run(1).count().run(1).count().say("assistant").count().lines,
    "capture": [REQUEST, REQUEST | CAPTURED],
    "body": [BODY],
}
TEXTS = {name: jsonl(sample) for name, sample in SAMPLES.items()}
TEXTS |= {"indented": json.dumps(BODY, indent=2), "list": json.dumps(BODY["messages"], indent=2)}


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_saved_on_windows_reads_like_a_clean_one(name):
    text = TEXTS[name]
    saved = "\ufeff\r\n" + text.replace("\n", "\r\n \r\n").rstrip()
    assert replayed("-", stdin=saved) == replayed("-", stdin=text)


def test_layout_is_not_counted_as_tokens():
    body = json.loads((ROOT / "examples" / "session.json").read_text())
    compact, indented = (replayed("-", stdin=json.dumps(body, indent=n)) for n in (None, 8))
    assert compact == indented


@pytest.mark.parametrize("name", ["claude", "codex", "capture"])
def test_damaged_lines_are_skipped_by_number(name):
    text = TEXTS[name]
    result = shunt("replay", "-", "--json", stdin=f'cut"}}\n\n{text}{{"type": "us')
    assert result.json["sessions"] == replayed("-", stdin=text)["sessions"]
    assert "line 1 is skipped" in result.err
    assert f"line {len(SAMPLES[name]) + 3} is skipped" in result.err


def test_half_a_surrogate_pair_damages_nothing():
    log = ClaudeLog().user("cut \ud83d").reply("cut \ud83d")
    assert replayed("-", stdin=jsonl(log.lines))["summary"]["damaged_lines"] == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"# Notes", "no JSON object or list"),
        (b"[]", "an empty list"),
        (b"[1]", "message 1 has no role"),
        (b'{"name": "x"}', "its keys: name"),
        (b'{"a": 1}\n{"a": 2}\n', "JSON Lines, but no"),
        (b'{"type": "summary", "leafUuid": "x"}', "a Claude Code log with no turn"),
        (TEXTS["indented"][:-20].encode(), "not valid JSON"),
        (TEXTS["claude"].encode("utf-16"), "UTF-16"),
        (b"[" * 1_000_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_named_file_with_no_conversation_is_an_error(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    result = shunt("replay", tmp_path / "file", "--json")
    assert (result.code, result.out) == (1, "")
    assert cause in result.err


def test_in_a_folder_it_is_counted(tmp_path):
    (tmp_path / "notes.jsonl").write_text("# Notes")
    assert "found no conversation" in shunt("replay", tmp_path).err
    (tmp_path / "session.txt").write_text(TEXTS["claude"])
    summary = replayed(tmp_path)["summary"]
    assert (summary["turns"], summary["skipped_files"]) == (3, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXTS["claude"] + "x" * 2000, "line 7 is over"),
        ("[\n" + "1,\n" * 2000, "one JSON document"),
    ],
    ids=["line", "document"],
)
def test_the_limits(monkeypatch, text, cause):
    monkeypatch.setattr(lines, "MAX_BYTES", 1000)
    result = shunt("replay", "-", stdin=text)
    assert result.code == 1
    assert cause in result.err


ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from([10**400, "\ud83d", "\x1b[2J", "user", "assistant", "0001-01-01", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=3,
)


@pytest.mark.fuzz
@settings(max_examples=examples(200), suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([*SAMPLES.values(), [TRAJECTORY]]), st.data())
def test_no_transcript_ends_in_a_traceback(original, data):
    sample = json.loads(json.dumps(original))
    for _ in range(data.draw(st.integers(1, 3))):
        found = list(places(sample))
        container, key = found[data.draw(st.integers(0, len(found) - 1))]
        container[key] = data.draw(ANYTHING)
    text = jsonl(sample).encode()
    at = data.draw(st.integers(0, len(text)))
    damaged = text[:at] + data.draw(st.sampled_from([b"", b"", b"\xff", b"\n"])) + text[at:]
    result = shunt("replay", "-", "--explain", stdin=damaged)
    assert result.code == 0 or "error: " in result.err
    assert "\x1b" not in result.out + result.err
