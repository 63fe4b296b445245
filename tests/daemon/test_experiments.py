"""Live experiments, through the daemon: who serves each arm, and what the ledger says of it."""

import json

import pytest

from shunt.config import paths
from shunt.wire.ids import hashed
from tests.support.cli import shunt
from tests.support.experiments import LADDER, experiment, sessions_in
from tests.support.histories import EDIT, FAILS, PASSES, READ, history
from tests.support.judges import CAPABILITY, chance
from tests.support.process import running
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Reply, error

OVERLAY = f'[models.subagents]\ntype = "passthrough"\ntarget = "{HAIKU}"\n'
OTHER_ROUTER = STAGE.replace("claude-auto", "claude-stage")
TITLE = {"format": {"type": "json_schema", "schema": {"properties": {"title": {"type": "string"}}}}}
SUMMARY = "This session is being continued from a previous conversation. It was about sums."
INTERRUPTED = "[Request interrupted by user]"
SIDE_REQUEST = {"x-claude-code-request-class": "auxiliary"}


def ask(daemon, session, *steps, path="/v1/messages", headers=None, agent=None, **fields):
    body = turn(messages=history(*(steps or ["Fix it"])), **fields)
    return daemon.post(body, path, headers, session=session, agent=agent)


def columns(rows, *names):
    return [tuple(row[name] for name in names) if names[1:] else row[names[0]] for row in rows]


def cap(action):
    return f'\n[budget]\ndaily_usd = 0\naction = "{action}"\n'


def words(*command, **options):
    return " ".join(shunt(*command, **options).out.split())


def test_a_plain_control_serves_all_of_its_sessions_and_saves_nothing(serve, anthropic):
    daemon = serve(LADDER + OVERLAY + experiment())
    [control], [tested] = sessions_in(control=True), sessions_in(control=False)
    answer = ask(daemon, control)
    assert (answer.route, answer.json["model"]) == ((OPUS, "control"), "claude-auto")
    assert answer.headers["x-gateway-model"] == "claude-auto"
    assert ask(daemon, control, agent="helper").route == (OPUS, "control")
    assert ask(daemon, control, "Name it", max_tokens=1).route == (OPUS, "control")
    rows = daemon.rows(3)
    assert set(columns(rows, "model", "experiment", "arm", "control", "task")) == {
        ("claude-auto", "trial", OPUS, 1, 1)
    }
    assert columns(rows, "housekeeping") == [0, 0, 1]
    assert columns(rows, "baseline_usd") == columns(rows, "cost_usd")
    assert f'Arm {OPUS}, the control group of the experiment "trial"' in words("why")
    assert "Way down" not in words("why")
    assert words("statusline") == f"{OPUS} | control group of trial | cost $0.0038"

    assert ask(daemon, tested, agent="helper").route == (HAIKU, "subagent")
    assert columns(daemon.rows(4)[3:], "arm", "control") == [("claude-auto", 0)]

    for session, target in ((control, OPUS), (tested, SONNET)):
        assert ask(daemon, session, path="/v1/route").json["target"] == target
        ask(daemon, session, path="/v1/messages/count_tokens", max_tokens=None)
        assert anthropic.requests[-1].model == target


def test_a_control_that_is_a_router_keeps_its_own_rules_and_pin(serve):
    daemon = serve(OTHER_ROUTER + LADDER + OVERLAY + experiment("claude-stage"))
    [session] = sessions_in(control=True)
    assert daemon.post(turn("Bash!", "Bash!"), session=session).route == (OPUS, "override")
    assert daemon.post(turn("Read"), session=session).route == (OPUS, "sticky")
    daemon.rows(2)
    assert "control group" in words("statusline")
    assert "Way down" in words("why")
    assert daemon.post(turn(), session=session, agent="a").route == (SONNET, "no_signal")
    assert daemon.metric("shunt_stage_router_decisions_total", model="claude-auto") == 0
    # The control comes first in the file, and is not what a launcher should ask for.
    assert "ANTHROPIC_MODEL=claude-auto" in shunt("env", "--shell", "sh").out


@pytest.mark.parametrize("control", [OPUS, "claude-stage"])
def test_a_force_and_a_cap_hold_in_the_control_group(serve, control):
    config = OTHER_ROUTER + LADDER + experiment(control, share=1)
    daemon = serve(config)
    shunt("force", "haiku")
    assert ask(daemon, "forced").route == (HAIKU, "forced")
    shunt("force", "--clear")
    assert daemon.reload(config + cap("downgrade")) is None
    assert ask(daemon, "capped").route == (SONNET, "budget")
    assert ask(daemon, "capped", headers={"x-shunt-force-model": OPUS}).route == (SONNET, "budget")
    rows = daemon.rows(3)
    assert columns(rows, "arm", "deviation") == [(control, "forced")] + [(control, "capped")] * 2
    if control == OPUS:
        assert columns(rows, "baseline_usd") == columns(rows, "cost_usd")


def test_a_fallback_is_marked(serve, anthropic):
    anthropic.script = lambda sent: (
        error(sent, 529, "busy") if sent.model == SONNET else Reply("ok")
    )
    daemon = serve(LADDER + experiment(share=0))
    assert ask(daemon, "s").route == (OPUS, "fallback")
    daemon.stop()
    [arm] = shunt("compare", "--json").json["arms"]
    assert arm["deviations"]["fallback"] == {"turns": 1, "sessions": 1}


def test_a_cap_never_moves_a_control_to_a_dearer_model(serve):
    daemon = serve(STAGE + experiment(HAIKU, share=1) + cap("downgrade"))
    assert ask(daemon, "s").route == (HAIKU, "control")


def test_a_controls_routes_need_the_clients_token_and_permission(serve, upstreams, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:a,ci:c")
    own = upstreams()
    auth = f'[server.auth.allow]\nci = ["claude-auto", "{SONNET}", "{OPUS}"]\n'
    control = keyed("own", own) + entry("claude-own", own=OPUS)
    daemon = serve(auth + control + STAGE + experiment("claude-own", share=1))
    statuses = [ask(daemon, "s", headers={"x-shunt-token": t}).status for t in (None, "c", "a")]
    assert (statuses, len(own.requests)) == ([401, 403, 200], 1)


def test_a_sessions_other_calls_count_for_its_arm_until_the_experiment_ends(serve):
    daemon = serve(LADDER + experiment(share=1))
    ask(daemon, "s", "Fix it")
    ask(daemon, "s", "Look around", agent="helper", model=HAIKU)
    ask(daemon, "s", "Name it", model=HAIKU, tools=[], output_config=TITLE)
    ask(daemon, "s", "Sum up this page", headers=SIDE_REQUEST, model=HAIKU)
    ask(daemon, "s", "Fix it", "Now the docs", model=SONNET)
    assert daemon.reload(LADDER) is None
    ask(daemon, "s", "Fix it", "Now the docs", READ, model=SONNET)
    assert columns(daemon.rows(6), "arm", "task", "deviation") == [
        *[(OPUS, 1, None)] * 4,
        (OPUS, 2, "other_model"),
        (None, 2, None),
    ]


def test_a_judge_counts_for_the_arm_and_the_task(judged):
    daemon = judged(CAPABILITY + experiment(share=0), chance(0.9))
    ask(daemon, "s")
    assert columns(daemon.rows(2), "span_type", "arm", "task") == [
        ("router.judge", "claude-auto", 1),
        ("turn", "claude-auto", 1),
    ]


def test_tasks_are_numbered_through_retries_repeats_and_compaction(serve):
    daemon = serve(STAGE)
    requests = [
        (1, ["go on"]),
        (1, ["go on"]),
        (1, ["go on", READ]),
        (2, ["go on", READ, "go on"]),
        (2, ["go on", READ, "go on"]),
        (2, ["go on", READ, "go on", EDIT]),
        (2, [SUMMARY]),
        (2, [SUMMARY, READ]),
        (3, [SUMMARY, READ, "go on"]),
        # Compacted by hand, and then the same prompt again.
        (4, [[SUMMARY, "go on"]]),
        (4, [[SUMMARY, "go on"], READ]),
        (5, [[SUMMARY, "go on"], READ, "Write the docs"]),
    ]
    for _, steps in requests:
        ask(daemon, "s", *steps)
    rows = daemon.rows(len(requests))
    assert columns(rows, "task") == [task for task, _ in requests]
    assert set(columns(rows, "experiment", "check_failing")) == {(None, None)}


@pytest.mark.parametrize("keeps_state", [True, False])
def test_tasks_and_arms_outlive_the_daemon_and_its_saved_state(serve, keeps_state):
    def restarted(daemon):
        daemon.stop()
        if not keeps_state:
            paths.sessions_file().unlink()
        return serve()

    daemon, steps = serve(LADDER + experiment(share=1)), ["Fix it", "That's wrong", FAILS]
    for length in (1, 2, 3):
        ask(daemon, "s", *steps[:length])
    daemon = restarted(daemon)
    ask(daemon, "s", "Look around", agent="helper", model=HAIKU)
    ask(daemon, "s", *steps, READ)
    daemon = restarted(daemon)
    ask(daemon, "s", *steps, READ, "Now the docs")
    assert columns(daemon.rows(6)[2:], "arm", "task", "corrects_previous", "check_failing") == [
        *[(OPUS, 2, 1, 1)] * 3,
        (OPUS, 3, 0, None),
    ]


def test_both_arms_tasks_end_alike_across_a_restart_with_a_force_and_caps(home, detached):
    config = LADDER + OVERLAY + experiment()
    (home / "config.toml").write_text(config)
    shunt("start")
    sessions = [*sessions_in(control=False), *sessions_in(control=True)]
    steps = ["Fix it", FAILS, EDIT, "That's wrong", FAILS, PASSES, [INTERRUPTED, "Do the docs"]]

    def play(*lengths):
        return {ask(running(), s, *steps[:length]).status for s in sessions for length in lengths}

    def reload(action):
        (home / "config.toml").write_text(config + cap(action))
        assert shunt("reload").code == 0

    assert play(1, 2, 3, 4) == {200}
    assert shunt("restart").code == 0
    for session in sessions:
        ask(running(), session, "Look around", agent="helper")
        ask(running(), session, "Name it", tools=[], output_config=TITLE)
    shunt("force", "haiku")
    assert play(5) == {200}
    shunt("force", "--clear")
    reload("downgrade")
    assert play(6, 7) == {200}
    reload("refuse")
    assert play(7) == {429}
    shunt("stop")

    document = shunt("compare", "--json").json
    assert [arm["arm"] for arm in document["arms"]] == ["claude-auto", OPUS]
    for arm in document["arms"]:
        assert (arm["sessions"], arm["tasks"], arm["turns_per_task"]) == (1, 3, 8 / 3)
        rates = [arm[f"{name}_rate"] for name in ("corrected", "interrupted", "check_failing")]
        assert rates == [1 / 3] * 3
        turns = {name: found["turns"] for name, found in arm["deviations"].items()}
        assert turns == {"forced": 1, "capped": 2, "refused": 1, "fallback": 0, "other_model": 0}
    totals = shunt("stats", "--json").json
    assert (totals["calls"], totals["measured"]) == (18, [])
    assert sum(arm["cost_usd"] for arm in document["arms"]) == pytest.approx(totals["cost_usd"])
    exported = [json.loads(line) for line in shunt("export").out.splitlines()]
    assert {(row["session"], row["control"]) for row in exported} == set(
        zip(map(hashed, sessions), (False, True), strict=True)
    )
    assert b"the docs" not in paths.ledger_file().read_bytes() + paths.sessions_file().read_bytes()


def test_a_capture_replays_each_arm_as_it_was_served(serve, tmp_path):
    daemon = serve(LADDER + experiment(), capture=tmp_path)
    served = [ask(daemon, *sessions_in(control=control)).route for control in (True, False)]
    daemon.stop()
    [capture] = tmp_path.glob("capture-*")

    def replayed(*options):
        sessions = shunt("replay", capture, "--json", *options).json["sessions"]
        return [(each["target"], each["source"]) for s in sessions for each in s["turns"]]

    assert replayed() == served
    assert replayed("--model", "claude-auto") == [served[1]] * 2


def test_the_cheap_tier_alone_is_what_it_costs_when_it_serves(serve):
    daemon = serve(LADDER)
    ask(daemon, "dear", "#opus Fix it")
    ask(daemon, "cheap")
    dear, cheap = daemon.rows(2)
    assert dear["cheap_tier_usd"] == cheap["cost_usd"] < dear["cost_usd"]
    assert daemon.metric("shunt_cheap_tier_usd_total") == pytest.approx(2 * cheap["cost_usd"])
    assert "(cheap tier: $" in words("top")
