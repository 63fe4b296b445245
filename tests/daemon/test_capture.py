"""A capture replays to the decisions that the daemon made."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cli import shunt
from tests.support.judges import ADVISOR, CAPABILITY, COMPOSITE, ESCALATION, chance, escalate
from tests.support.turns import HAIKU, STAGE, turn
from tests.support.upstream import Raw, Reply, Usage

ROUTERS = {
    "stage": (STAGE + 'fallback = true\ndeescalate = "cache_aware"\n', [Raw(500)]),
    "capability": (CAPABILITY, [chance(0), chance(1), Raw(500)]),
    "composite": (COMPOSITE, [chance(0), chance(1), Raw(500)]),
    "escalation": (ESCALATION, [escalate(True), escalate(False), Raw(500)]),
    "advisor": (ADVISOR + "max_reviews = 3\n", [Reply("APPROVE"), Reply("REDO x"), Raw(500)]),
}


@pytest.mark.parametrize("name", ROUTERS)
def test_overlapping_sessions_replay_as_they_ran(judged, judge, anthropic, tmp_path, name):
    config, verdicts = ROUTERS[name]
    daemon = judged(config, *verdicts, capture=tmp_path)
    luck = random.Random(1)
    answers = [Reply("ok", usage=Usage(5, 500, 20_000, 2000))] * 6 + [Raw(529), Raw(400)]
    anthropic.script = lambda request: luck.choice(answers)
    judge.script = lambda request: luck.choice(verdicts)

    def session(seed):
        dice, steps, routes = random.Random(seed), [], []
        for _ in range(15):
            steps.append(dice.choice(["Read", "Edit", "Edit", "Bash!", "Go on"]))
            force = {"x-shunt-force-model": HAIKU if dice.random() < 0.1 else None}
            routes.append(daemon.post(turn(*steps), headers=force, session=f"s{seed}").route)
        return routes

    with ThreadPoolExecutor(4) as pool:
        served = list(pool.map(session, range(4)))
    daemon.stop()
    sessions = shunt("replay", tmp_path, "--json").json["sessions"]
    replayed = [[(each["target"], each["source"]) for each in one["turns"]] for one in sessions]
    assert sorted(replayed) == sorted(served)
    assert len({route for routes in served for route in routes}) > 2


def test_a_request_with_line_breaks_is_one_line(serve, tmp_path):
    daemon = serve(capture=tmp_path)
    daemon.post(json.dumps(turn(task="half \ud83d"), indent=2).encode())
    [line] = next(tmp_path.iterdir()).read_text().splitlines()
    assert json.loads(line)["body"] == turn(task="half \ud83d")
