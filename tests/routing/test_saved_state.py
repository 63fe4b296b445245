"""Saving the sessions and loading them again, between any two turns, changes no decision."""

import json
from contextlib import closing
from itertools import cycle
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from shunt.catalog.cache import HistoryFingerprint
from shunt.config import extra
from shunt.config.routers import classifier, cluster, held, ladder, prefill, simple, stage
from shunt.config_loader import load
from shunt.routing import transitions
from shunt.routing.core import RoutingCore
from shunt.routing.host import Held
from shunt.routing.registry import ALGORITHMS
from shunt.routing.session import SessionStore
from shunt.store.sessions import SessionFile
from shunt.wire.usage import Usage
from tests.routing.driver import (
    CAPABLE,
    COMPACTED,
    EDITING,
    EFFICIENT,
    START,
    TROUBLE,
    conversation,
    saved_and_loaded,
)
from tests.routing.scripted import (
    ADVISOR,
    CAPABILITY,
    CLOSING,
    COMPOSITE,
    CUSTOM,
    ESCALATION,
    SMALLEST,
    SUBAGENT,
    TIERS,
    TIMEOUT,
    UNNAMED_SUBAGENT,
    WORKING,
    JudgedDriver,
    ScriptedHost,
    judged_config,
    says,
)
from tests.support.encoder import write_checkpoint

SHORT, MIDDLING, LONG = "Fix it.", "Fix the two tests.", "Find out why the server deadlocks."
TRAINED = {
    "format_version": 1,
    "embedder": "scripted",
    "columns": ["big", "small"],
    "mean_scores": [0.8, 0.6],
    "clusters": [
        {"centre": [1, 0], "scores": [0.8, 0.8], "size": 1, "label": SHORT},
        {"centre": [0, 1], "scores": [0.9, 0.4], "size": 1, "label": LONG},
    ],
}
CLUSTER = {"type": "cluster", "default_target": EFFICIENT}
RANDOM = {"type": "random", "targets": [CAPABLE, EFFICIENT, SMALLEST]}
LADDER = {
    "type": "ladder",
    "patience": 0.4,
    "corrections": ["go on"],
    "tiers": [
        {"name": "low", "target": SMALLEST},
        {"name": "middle", "target": EFFICIENT, "effort": "high"},
        {"name": "top", "target": CAPABLE},
    ],
}
FEW_CALLS = {"max_judge_calls": 3}

# The settings to try for each config class. They make the router remember as much as it can.
SAMPLES = {
    ladder.Ladder: [LADDER, LADDER | {"start": "top", "execute": "low", "payback_turns": 1000}],
    stage.Stage: [
        {"deescalate": "cache_aware", "min_dwell_turns": 1, "capable_hold_turns": 1},
        {"classifier": {"target": "judge", "classify_trigger": "new_session"}},
        {"classifier": {"target": "judge"}, "picker": "capable_first", **FEW_CALLS},
    ],
    stage.Auto: [{"type": "auto", **TIERS}],
    stage.Composite: [COMPOSITE | FEW_CALLS | {"stage": TIERS | {"capable_hold_turns": 1}}],
    classifier.Capability: [
        CAPABILITY | FEW_CALLS,
        CAPABILITY | {"classify_trigger": "new_session", "message_hash_fallback": True},
    ],
    classifier.Custom: [CUSTOM | FEW_CALLS | {"classify_trigger": "user_turn"}],
    classifier.ClassifierOverlay: [CUSTOM],
    held.Escalation: [ESCALATION | {"max_judge_calls": 4}],
    held.Advisor: [ADVISOR | {"max_reviews": 3, "gate_stall_turns": 2, "max_judge_calls": 5}],
    cluster.Cluster: [
        CLUSTER | {"examples": {EFFICIENT: [SHORT], CAPABLE: [LONG]}, "switch_margin": 0.2},
        CLUSTER | {"model_file": "trained.json", "targets": {"big": CAPABLE, "small": EFFICIENT}},
    ],
    prefill.Prefill: [
        {
            "type": "prefill_router",
            "targets": [EFFICIENT, CAPABLE],
            "checkpoint": "heads.json",
            "encoder": "judge",
            "cost_weight": 0.5,
        }
    ],
    simple.Random: [RANDOM, RANDOM | {"affinity": "request"}],
    simple.Noop: [{"type": "noop"}],
    simple.PassthroughOverlay: [
        {"type": "passthrough", "target": SMALLEST, "by_type": {"Plan": CAPABLE}}
    ],
}


def answer_for_any_router(troubled):
    fields = {
        "crux": "The crux.",
        "capability_boundary": "supported",
        "p_solve": 0.1 if troubled else 0.9,
        "escalate": troubled,
        "reason": "Because.",
        "group": "hard" if troubled else "easy",
    }
    return says(f"{'REDO' if troubled else 'APPROVE'} ```{json.dumps(fields)}```")


ANSWERS = {"up": answer_for_any_router(True), "down": answer_for_any_router(False), "none": TIMEOUT}
REPLIES = {"closing": CLOSING, "working": WORKING, "broken": Held("broken", cause="was cut")}
SENDERS = {
    "main": {},
    "subagent": {"headers": SUBAGENT},
    "planner": {"headers": SUBAGENT | {"agent-type": "Plan"}},
    "unnamed": {"headers": UNNAMED_SUBAGENT},
    "compacted": {"headers": COMPACTED},
    "compacting": {"headers": {"request-class": "compaction"}},
    "counting": {"token_count": True},
    "forcing": {"headers": {"x-shunt-force-model": SMALLEST}},
    "other": {"session": "other"},
    "anonymous": {"session": None},
}
USAGES = {
    "small": Usage(output=500, cache_write_5m=10_000),
    "large": Usage(output=300, cache_write_5m=100_000),
    "hour": Usage(input=7, output=100, cache_read=9000, cache_write_1h=3000),
    "automatic": Usage(input=11_000, output=700, cache_read=1000),
}


class Step(NamedTuple):
    calls: str = "Read"
    sender: str = "main"
    prompt: str = SHORT
    answer: str = "down"
    reply: str = "closing"
    # None for a turn that its upstream refuses, and that is never committed.
    usage: str | None = "small"
    pause: float = 1.25
    restart_before: bool = True


# A choice is repeated where a session needs runs of it in order to get anywhere.
STEPS = st.builds(
    Step,
    calls=st.sampled_from(["Read", "", "Read .", TROUBLE, EDITING, "Read Read Read Grep!"]),
    sender=st.sampled_from(["main"] * 8 + ["subagent"] * 2 + list(SENDERS)),
    prompt=st.sampled_from([SHORT] * 3 + [MIDDLING, LONG, "Unreadable."]),
    answer=st.sampled_from(list(ANSWERS)),
    reply=st.sampled_from(list(REPLIES)),
    usage=st.sampled_from([*USAGES, None]),
    pause=st.sampled_from([1.25] * 12 + [299.5, 301, 3599, 3601, 90_000]),
    restart_before=st.booleans(),
)
# One run that leans on every kind of state, whatever is drawn.
EVENTFUL = [
    Step(reply="working"),
    Step(answer="none", usage=None),
    Step(TROUBLE, answer="up", reply="working"),
    Step(sender="subagent", answer="up"),
    Step(EDITING, answer="up", reply="working"),
    Step("Read .", answer="up"),
    Step(sender="planner"),
    Step("", prompt=LONG, usage="large"),
    Step("", prompt=MIDDLING, usage="large"),
    Step(sender="compacting"),
    Step(sender="compacted", usage="hour"),
    Step(sender="anonymous"),
    Step(sender="anonymous"),
    Step(EDITING, pause=301),
    Step(EDITING, pause=3599),
    Step(pause=3601),
    Step(TROUBLE, usage="large"),
    Step(EDITING, usage="large"),
    Step(sender="compacting"),
    Step(EDITING, usage="hour"),
    Step(EDITING, usage="automatic", pause=301),
]


def play(driver, step):
    """Serves the turn, and returns all that the rest of shunt reads of its decision."""
    driver.time += step.pause
    driver.host = ScriptedHost(ANSWERS[step.answer], held=REPLIES[step.reply])
    messages = [{"role": "user", "content": step.prompt}, *conversation(step.calls)[1:]]
    marker = {"type": "ephemeral"}
    routed = driver.propose(messages=messages, cache_control=marker, **SENDERS[step.sender])
    baseline = None
    if step.usage and not routed.decision.failure:
        history = HistoryFingerprint(len(messages), len(step.prompt))
        served = transitions.ServedCall(USAGES[step.usage], history)
        routed = driver.commit(routed)
        baseline = driver.core.baseline_usage(routed, served)
        transitions.record_usage(driver.core.sessions, routed, served)
    decision = routed.decision
    return routed.as_json() | {
        "return_to": routed.return_to,
        "baseline_usage": baseline,
        "previous_tier": routed.previous_tier,
        "steps": decision.steps,
        "judge_outcome": decision.judge_outcome,
        "release": decision.release,
        "questions": driver.host.questions,
    }


class SavedAsJson:
    def __init__(self):
        self.sessions = SessionStore()

    def restart(self, now):
        self.sessions = saved_and_loaded(self.sessions)

    def close(self):
        pass


class SavedInFile:
    def __init__(self, path):
        self._path = path
        self._open(START)

    def restart(self, now):
        self.close()
        self._open(now)

    def close(self):
        self._file.close()
        assert self._file.problem is None

    def _open(self, now):
        self.sessions = SessionStore()
        self._file = SessionFile(self._path, self.sessions, now)


def assert_restarts_change_nothing(config_file, steps, saved):
    own, *others = (load(config_file).require(secrets=False) for _ in range(3))
    # Loading is slow, and two are enough for each restart to get another table than the last.
    tables = cycle(others)
    steady, restarted = JudgedDriver(own, None), JudgedDriver(next(tables), None, saved.sessions)
    with closing(saved):
        for step in steps:
            if step.restart_before:
                saved.restart(restarted.time + step.pause)
                restarted.core = RoutingCore(next(tables), saved.sessions)
                restarted.core.activate()
            assert play(restarted, step) == play(steady, step)


@pytest.fixture(params=ALGORITHMS, ids=lambda section: section.__name__)
def config_files(request, home, monkeypatch):
    """The sample configs of one router."""
    section, files = request.param, []
    assert SAMPLES.get(section), f"add a sample config for {section.__name__} to SAMPLES"
    # The scripted host embeds, so the cluster extra need not be installed.
    monkeypatch.setattr(extra, "find_spec", lambda module: True)
    (home / "trained.json").write_text(json.dumps(TRAINED))
    write_checkpoint(home, encoder="judge")
    for number, keys in enumerate(SAMPLES[section]):
        files.append(file := home / f"{number}.toml")
        tables = ({}, {"subagents": keys}) if section.is_overlay else (keys,)
        file.write_text(judged_config(*tables))
        entry = load(file).require(secrets=False).entries["auto"]
        assert type(entry.subagents or entry.router) is section
    return files


@settings(
    max_examples=4,
    # The fixture only writes configs, which every example may share.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@example(steps=EVENTFUL)
@given(steps=st.lists(STEPS, min_size=12, max_size=24))
def test_a_restart_changes_no_decision(config_files, steps):
    for file in config_files:
        assert_restarts_change_nothing(file, steps, SavedAsJson())


def test_a_restart_through_the_session_file_changes_no_decision(config_files):
    # Each of these restarts waits for the disk, so there are only two.
    steps = [step._replace(restart_before=at in (4, 8)) for at, step in enumerate(EVENTFUL)]
    for file in config_files:
        assert_restarts_change_nothing(file, steps, SavedInFile(file.with_suffix(".db")))
