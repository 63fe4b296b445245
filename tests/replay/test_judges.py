import json
import subprocess
import sys

import pytest

from tests.replay.logs import column, replayed
from tests.routing.driver import CAPABLE, EFFICIENT, conversation
from tests.support.shared import ROOT
from tests.support.upstream import Reply, Upstream, in_order

TIERS = {"strong_target": CAPABLE, "weak_target": EFFICIENT, "classifier_target": "judge"}


@pytest.fixture
def judged_by(configure):
    with Upstream() as upstream:

        def use(verdict, **router):
            upstream.script = in_order(Reply(json.dumps(verdict)))
            local = {"name": "anthropic", "kind": "anthropic", "base_url": upstream.url}
            router = {"type": "llm_classifier", **TIERS, **router}
            configure(router, upstreams=[local | {"auth": "none"}])
            return upstream

        yield use


def test_a_judge_is_asked_only_on_request(judged_by):
    verdict = {"crux": "None.", "capability_boundary": "supported", "p_solve": 0.9}
    upstream = judged_by(verdict, mode="capability", base_threshold=0.5)
    messages = json.dumps(conversation())
    offline = replayed("-", stdin=messages)
    assert (column(offline, "target"), column(offline, "would_judge")) == ([CAPABLE], [True])
    assert not upstream.requests
    live = replayed("-", "--live-judges", stdin=messages)
    assert (column(live, "target"), column(live, "source")) == ([EFFICIENT], ["llm-classifier"])


def test_the_recorded_reply_stands_in_for_a_held_turn(judged_by):
    upstream = judged_by({"escalate": False, "reason": "Fine."}, mode="escalation")
    document = replayed("-", "--live-judges", stdin=json.dumps(conversation("Frobnicate")))
    assert column(document, "would_judge") == [False, True]
    (asked,) = upstream.requests
    assert asked.model == "judge"
    assert "Frobnicate" in str(asked.body)


def test_an_offline_replay_does_not_load_trio():
    example = ROOT / "examples" / "session.json"
    command = [sys.executable, "-X", "importtime", "-m", "shunt", "replay", example]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " shunt.routing.core" in imports
    assert " trio" not in imports
