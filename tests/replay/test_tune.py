import random
import tomllib

import pytest

from tests.replay.logs import ClaudeLog, replayed
from tests.routing.driver import CAPABLE, EFFICIENT
from tests.support.cli import shunt
from tests.support.shared import DATA, needs_shared

TIERS = [{"name": "low", "target": EFFICIENT}, {"name": "high", "target": CAPABLE}]
LADDER = {"type": "ladder", "tiers": TIERS}


@pytest.fixture
def log(tmp_path):
    calls = "Read Read Read Read Grep! Edit Bash! Bash! " + "Edit " * 20
    return ClaudeLog().user().calls(calls, written=20_000, output=1000).save(tmp_path / "log")


def test_a_points_toml_replays_to_its_cost(log, configure):
    configure({"type": "auto", "capable_target": CAPABLE, "efficient_target": EFFICIENT})
    tuned = shunt("tune", log, "--json").json
    (current,) = [point for point in tuned["points"] if point["current"]]
    assert current["cost_usd"] == replayed(log)["summary"]["cost_usd"]
    chosen = tuned["points"][tuned["chosen"] - 1]
    assert chosen["cost_usd"] < current["cost_usd"]
    assert chosen["troubled_on_capable"] >= current["troubled_on_capable"]
    configure({key: value for key, value in tomllib.loads(tuned["toml"]).items() if key != "type"})
    assert replayed(log)["summary"]["cost_usd"] == chosen["cost_usd"]


def varied_log(path):
    """Tasks with more or less trouble, so that the settings part ways at different turns."""
    chance, log, prompt = random.Random(0), ClaudeLog(), 20_000
    for task in range(6):
        log.user(f"Do task {task}.")
        for _ in range(12):
            tool, failed = chance.choice(["Read", "Edit", "Bash"]), chance.random() < task % 3 / 3
            log.calls(tool + "!" * failed, read=prompt, written=3000, output=300)
            prompt, log.seconds = prompt + 3000, log.seconds + 20
        log.reply(read=prompt)
    return log.save(path)


def assert_each_point_is_a_plain_replay(path, router, configure):
    configure(router)
    points = shunt("tune", path, "--json").json["points"]
    assert len({point["cost_usd"] for point in points}) >= 4
    # A stage router's window changes which turns a replay calls troubled.
    keys = ["cost_usd", "flips", "climbs"] + ["troubled_on_capable"] * (router is LADDER)
    for point in points:
        configure(router | point["settings"])
        summary = replayed(path)["summary"]
        assert [point[key] for key in keys] == [summary[key] for key in keys], point["settings"]


@pytest.mark.parametrize("router", [LADDER, {}], ids=["ladder", "stage"])
def test_each_point_is_a_plain_replay_of_its_settings(tmp_path, configure, router):
    assert_each_point_is_a_plain_replay(varied_log(tmp_path / "log"), router, configure)


@needs_shared
@pytest.mark.real
@pytest.mark.parametrize("router", [LADDER, {}], ids=["ladder", "stage"])
def test_each_point_is_a_plain_replay_of_real_logs(configure, router):
    assert_each_point_is_a_plain_replay(DATA / "logs-with-text", router, configure)


def test_along_the_frontier_more_cover_costs_more(log):
    points = shunt("tune", log, "--json").json["points"]
    frontier = sorted({(p["cost_usd"], p["troubled_on_capable"]) for p in points if p["frontier"]})
    covers = [cover for _, cover in frontier]
    assert covers == sorted(set(covers))
    assert frontier[0][0] == points[0]["cost_usd"]
    assert covers[-1] == max(point["troubled_on_capable"] for point in points)


def test_the_table_fits_and_a_point_can_be_picked(log):
    out = shunt("tune", log, "--pick", "24").out
    assert max(len(line) for line in out.splitlines() if "config.toml" not in line) <= 80
    picked = tomllib.loads(out[out.index("# Point 24.") :])
    assert picked.items() > shunt("tune", log, "--json").json["points"][23]["settings"].items()
    assert shunt("tune", log, "--pick", "99").code == 2


@pytest.mark.parametrize(
    ("router", "cause"),
    [({"type": "noop"}, "needs a stage_router"), ({"efficient_target": "x"}, "[models.price]")],
)
def test_what_cannot_be_tuned(log, configure, router, cause):
    configure(router)
    result = shunt("tune", log)
    assert (result.code, result.out) == (1, "")
    assert cause in result.err
