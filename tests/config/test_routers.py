"""Each mistake in a router's table gives one problem, with its path and a fix."""

import pytest
import tomlkit

from shunt.config import extra
from tests.support.encoder import write_checkpoint

OPUS, SONNET = "claude-opus-4-8", "claude-sonnet-4-6"
TIERS = {"capable_target": OPUS, "efficient_target": SONNET}
STAGE = {"type": "stage_router", **TIERS}
LOW, HIGH = ({"name": effort, "target": OPUS, "effort": effort} for effort in ("low", "high"))
LADDER = {"type": "ladder", "tiers": [LOW, HIGH]}
RANDOM = {"type": "random", "targets": [OPUS, SONNET]}
JUDGED = {"type": "llm_classifier", "classifier_target": "judge"}
JUDGED |= {"strong_target": OPUS, "weak_target": SONNET}
CAPABILITY = JUDGED | {"mode": "capability", "base_threshold": 0.5, "classify_trigger": "user_turn"}
ESCALATION = JUDGED | {"mode": "escalation"}
GROUPS = {"judge": ["judge"], "any": [OPUS, SONNET], "hard": [OPUS]}
CUSTOM = {
    "type": "llm_classifier",
    "mode": "custom",
    "classify_trigger": "new_session",
    "models": GROUPS,
    "default_target": "hard",
    "prompt": "Sort it",
    "response_schema": '{"type": "object"}',
    "policy": {"type": "target_selector", "selector": "/group"},
}
COMPOSITE = {"type": "composite", "classifier": {"target": "judge"}, "stage": TIERS}
ADVISOR = {"type": "advisor", "executor_target": SONNET, "advisor_target": "judge"}
PATTERN = ADVISOR | {"gate_trigger": "pattern", "gate_trigger_pattern": "done"}
CLUSTER = {"type": "cluster", "default_target": SONNET, "examples": {OPUS: ["Design it"]}}
TRAINED = CLUSTER | {"examples": None, "model_file": "router.json", "targets": {"big": OPUS}}
PREFILL = {"type": "prefill_router", "targets": [SONNET, OPUS], "checkpoint": "heads.json"}
PREFILL |= {"encoder": "judge"}
MODEL_FILE = """{"format_version": 1, "embedder": "e", "columns": ["big"], "mean_scores": [1],
    "clusters": [{"centre": [1], "scores": [1], "size": 1, "label": ""}]}"""


@pytest.fixture
def problems(loaded, tmp_path, monkeypatch):
    """Those of a table with one key changed. A dotted key is nested, and None removes a key."""
    monkeypatch.setattr(extra, "find_spec", lambda module: True)
    (tmp_path / "router.json").write_text(MODEL_FILE)
    write_checkpoint(tmp_path, encoder="judge", columns=[SONNET, "large"])

    def changed(table, key, value):
        head, _, rest = key.partition(".")
        table = table | {head: changed(table.get(head, {}), rest, value) if rest else value}
        return {name: kept for name, kept in table.items() if kept is not None}

    def of(table, key, value, place="router"):
        judge = {"id": "judge", "upstream_model": {"local": "small"}}
        entries = [{"id": "claude-auto", place: changed(table, key, value)}, judge]
        document = {"upstreams": [{"name": "local", "provider": "ollama"}], "models": entries}
        return loaded(tomlkit.dumps(document)).problems

    return of


ERRORS = [
    (LADDER, "tiers", None, "is required"),
    (LADDER, "tiers", [LOW], "needs 2 to 8"),
    (LADDER, "tiers", [LOW | {"name": f"t{n}", "target": SONNET} for n in range(9)], "has 9"),
    (LADDER, "plan", "hig", 'did you mean "high"?'),
    (LADDER | {"ceiling": "low"}, "start", "high", "above the ceiling"),
    (LADDER | {"ceiling": "low"}, "execute", "high", "above the ceiling"),
    (LADDER, "patience", 0, "out of range"),
    (LADDER, "corrections", [" "], "must not be blank"),
    (STAGE, "type", None, "is required; use one of"),
    (STAGE, "type", "stage", 'did you mean "stage_router"?'),
    (STAGE, "type", "prefill", 'did you mean "prefill_router"?'),
    (STAGE, "type", "passthrough", "unknown type"),
    (STAGE, "capable_target", None, "is required"),
    (STAGE, "min_dwell", 1, 'did you mean "min_dwell_turns"?'),
    (STAGE, "picker", "capable", 'did you mean "capable_first"?'),
    (STAGE, "deescalate", "cache", 'did you mean "cache_aware"?'),
    (STAGE, "confidence_threshold", "0.5", "without quotes"),
    (STAGE, "tool_semantics.mutate", ["READ"], "built in as observe"),
    (STAGE, "tool_semantics.new", ["my tool"], "whitespace"),
    (STAGE, "tool_semantics.new", [""], "blank"),
    (STAGE | {"tool_semantics": {"observe": ["x"]}}, "tool_semantics.plan", ["X"], "also in"),
    (STAGE, "handoff_notes.escalation_note", " ", "must not be blank"),
    (STAGE | {"max_judge_calls": 9}, "classifier.target", SONNET, "[[upstreams]]"),
    ({"type": "auto", **TIERS}, "picker", "capable_first", "unknown key"),
    (RANDOM, "targets", [], "must not be empty"),
    (RANDOM, "weights", [1], "one for each target"),
    (RANDOM, "weights", [0, 0], "above 0"),
    (RANDOM, "affinity", "sessions", 'did you mean "session"?'),
    (CAPABILITY, "mode", None, "is required; use one of"),
    (CAPABILITY, "base_threshold", None, "is required"),
    (CAPABILITY, "threshold_step", 0.26, "over 1"),
    (CAPABILITY, "prompt", "\n", "must not be blank"),
    (CAPABILITY, "prompt", "Use {{RESPONSE_SCHEMA}}", "remove {{RESPONSE_SCHEMA}}"),
    (CAPABILITY, "message_hash_fallback", True, '"new_session"'),
    (CAPABILITY, "classifier_target", "claude-auto", "is itself a router"),
    (CAPABILITY, "classifier_target", SONNET, "passthrough"),
    (CUSTOM, "models.any", None, "is required"),
    (CUSTOM, "models.judge", None, "is required"),
    (CUSTOM, "models.easy", ["claude-haiku-4-5"], "not in models.any"),
    (CUSTOM, "default_target", "judge", 'other than "judge"'),
    (CUSTOM, "response_schema", "{", "JSON Schema"),
    (CUSTOM, "response_schema", '{"type": 3}', "JSON Schema"),
    (CUSTOM, "response_schema", '{"$schema": []}', "JSON Schema"),
    (CUSTOM, "response_schema", '{"items": {"$ref": "https://x.example"}}', "remote reference"),
    (CUSTOM, "policy.selector", "group", "JSON Pointer"),
    (COMPOSITE, "classifier.classify_trigger", "every_request", "user_turn"),
    (COMPOSITE, "classifier.message_hash_fallback", True, '"new_session"'),
    (COMPOSITE, "stage.picker", "capable_first", "unknown key"),
    (COMPOSITE, "stage.tool_semantics.plan", ["Edit"], "built in"),
    (ADVISOR, "advisor_target", OPUS, "passthrough"),
    (ADVISOR, "gate_trigger_pattern", "done", 'needs `gate_trigger = "pattern"`'),
    (PATTERN, "gate_trigger_pattern", None, "is required"),
    (PATTERN, "gate_trigger_pattern", "(?=x)", "RE2"),
    (CLUSTER, "default_target", None, "is required"),
    (CLUSTER, "examples", None, "`shunt train`"),
    (CLUSTER, "classify_trigger", "every_request", "user_turn"),
    (CLUSTER, "model_file", "router.json", "excludes `examples`"),
    (TRAINED, "targets", None, "maps each trained column"),
    (TRAINED, "targets.bigg", OPUS, 'did you mean "big"?'),
    (TRAINED, "model_file", "absent.json", "No such file"),
    (TRAINED, "model_file", "config.toml", "write it with `shunt train`"),
    (TRAINED, "model_file", "heads.json", "a prefill router's checkpoint"),
    (PREFILL, "checkpoint", "router.json", "a cluster router's model file"),
    (PREFILL, "checkpoint", "absent.json", "`shunt train --encoder judge`"),
    (PREFILL, "encoder", None, "is required"),
    (PREFILL, "targets", [SONNET, OPUS, "claude-haiku-4-5"], "has 3 ids"),
    (PREFILL, "targets", [OPUS, SONNET], "another order than in training"),
    (PREFILL, "classify_trigger", "every_request", "user_turn"),
]
WARNINGS = [
    (STAGE, "confidence_threshold", 0.8, "no score can reach it"),
    (STAGE | {"confidence_threshold": 0.4}, "deescalate_threshold", 0.3, "is below"),
    (STAGE, "deescalate_threshold", 0.9, "has no effect"),
    (STAGE, "min_dwell_turns", 5, "has no effect"),
    (STAGE, "payback_turns", 5, "cache_aware"),
    (CAPABILITY, "classify_trigger", "every_request", "from the ninth fails open"),
    (ADVISOR, "gate_stall_turns", 10, "max_reviews = 2"),
    (TRAINED, "embedder", "other", "was trained with"),
]
# The last value that is allowed, and the first that is not.
RANGES = [
    (STAGE | {"deescalate_threshold": 1}, "confidence_threshold", 0.01, 0),
    (STAGE, "deescalate_threshold", 1, 1.01),
    (STAGE, "recent_turn_window", 1, 0),
    (STAGE, "min_dwell_turns", 0, -1),
    (STAGE, "session_ttl_seconds", 1, 0),
    (STAGE, "capable_hold_turns", 0, -1),
    (STAGE, "payback_turns", 1, 0),
    (CAPABILITY, "base_threshold", 1, 1.01),
    (CAPABILITY, "judge_timeout_ms", 1, 0),
    (CAPABILITY, "judge_max_response_bytes", 1, 0),
    (CAPABILITY, "max_judge_calls", 1, 0),
    (ESCALATION, "gated_max_bytes", 1, 0),
    (ESCALATION, "gated_idle_ms", 1, 0),
    (ESCALATION, "gated_max_duration_ms", 1, 0),
    (ESCALATION, "escalation.confirmations", 1, 0),
    (ESCALATION, "escalation.window_message_chars", 50, 49),
    (ADVISOR, "transcript_max_chars", 256, 255),
    (ADVISOR, "max_reviews", 1, 0),
    (CLUSTER, "switch_margin", 0, -0.1),
]


def assert_only(found, level, path, words):
    (problem,) = [problem for problem in found if problem.level == level]
    assert problem.path.removesuffix("[0]") == f"models[0].{path}"
    assert problem.message.startswith('entry "claude-auto": ')
    assert words in problem.message


@pytest.mark.parametrize(("table", "key", "value", "words"), ERRORS)
def test_an_error(problems, table, key, value, words):
    assert_only(problems(table, key, value), "error", f"router.{key}", words)


@pytest.mark.parametrize(("table", "key", "value", "words"), WARNINGS)
def test_a_warning(problems, table, key, value, words):
    found = [p for p in problems(table, key, value) if p.path.endswith(key)]
    assert_only(found, "warning", f"router.{key}", words)


@pytest.mark.parametrize(("table", "key", "inside", "outside"), RANGES)
def test_a_range(problems, table, key, inside, outside):
    assert [p for p in problems(table, key, inside) if p.level == "error"] == []
    assert_only(problems(table, key, outside), "error", f"router.{key}", "out of range")


@pytest.mark.parametrize(
    ("table", "key", "value", "words"),
    [
        (CUSTOM, "classify_trigger", "user_turn", "new_session"),
        (CUSTOM, "message_hash_fallback", True, "remove it"),
        (STAGE, "type", "stage_router", "passthrough"),
        ({"type": "passthrough", "target": SONNET}, "target", None, "is required"),
    ],
)
def test_an_overlays_error(problems, table, key, value, words):
    assert_only(problems(table, key, value, "subagents"), "error", f"subagents.{key}", words)


@pytest.mark.parametrize(
    ("table", "key", "value"),
    [
        (STAGE, "tool_semantics.mutate", ["Agent", "Bash"]),
        (STAGE | {"confidence_threshold": 0.3}, "deescalate_threshold", 0.4),
        (STAGE | {"deescalate": "cache_aware"}, "min_dwell_turns", 5),
        (CAPABILITY, "threshold_step", 0.25),
        (CAPABILITY | {"classify_trigger": "every_request"}, "max_judge_calls", 8),
    ],
)
def test_no_complaint(problems, table, key, value):
    assert problems(table, key, value) == []


@pytest.mark.parametrize(
    ("tiers", "words"),
    [([HIGH, LOW], "more effort"), ([LOW, HIGH | {"target": SONNET}], "costs more")],
)
def test_a_ladder_that_is_upside_down(problems, tiers, words):
    assert_only(problems(LADDER, "tiers", tiers), "warning", "router.tiers", words)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("name", "low", "names two tiers"),
        ("name", "#top", "a short word in lower case"),
        ("effort", "hihg", 'did you mean "high"?'),
        ("target", "claude-auto", "is itself a router"),
    ],
)
def test_a_tiers_error(problems, key, value, words):
    found = problems(LADDER, "tiers", [LOW, HIGH | {key: value}])
    assert_only(found, "error", f"router.tiers[1].{key}", words)


@pytest.mark.parametrize(
    ("changes", "key", "words"),
    [
        ({"encoder": "other"}, "encoder", 'trained with "other"'),
        ({"size": 3}, "checkpoint", "heads do not match"),
        ({"heads": []}, "checkpoint", "heads do not match"),
        ({"columns": ["a"]}, "checkpoint", "heads do not match"),
        ({"format_version": 2}, "checkpoint", "needs a newer shunt"),
    ],
)
def test_a_checkpoint_that_does_not_match(problems, tmp_path, changes, key, words):
    write_checkpoint(tmp_path, **{"encoder": "judge"} | changes)
    assert_only(problems(PREFILL, "encoder", "judge"), "error", f"router.{key}", words)


def test_a_target_listed_twice(problems):
    assert_only(problems(PREFILL, "targets", [OPUS] * 2), "error", "router.targets[1]", "twice")


def test_the_table_offered_for_a_passthrough_encoder_is_valid(problems, loaded, tmp_path):
    write_checkpoint(tmp_path)
    router = PREFILL | {"encoder": "encoder"}
    (problem,) = problems(router, "encoder", "encoder")
    offered = problem.message.partition("such as:\n")[2]
    mended = tomlkit.dumps({"models": [{"id": "claude-auto", "router": router}]}) + offered
    assert loaded(mended).problems == []


def test_a_missing_extra_says_what_to_install(problems, monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda module: None)
    assert_only(problems(CLUSTER, "type", "cluster"), "error", "router.type", "pip install")


def test_the_table_offered_for_a_passthrough_judge_is_valid(problems, loaded):
    (problem,) = problems(ADVISOR, "advisor_target", OPUS)
    offered = problem.message.partition("add:\n")[2]
    mended = tomlkit.dumps({"models": [{"id": "claude-auto", "router": ADVISOR}]}) + offered
    assert loaded(mended, ANTHROPIC_API_KEY="k").problems == []
