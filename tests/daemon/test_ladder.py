"""The built-in ladder, through the daemon."""

import pytest

from shunt.config import paths
from shunt.config.document import built_in_text
from tests.support.cli import shunt
from tests.support.histories import FAILS, GREEN, PLAN_MODE, RED, STRUGGLE, bash, history
from tests.support.turns import HAIKU, OPUS, SONNET, entry, keyed, turn
from tests.support.upstream import Reply, Usage, error


def ask(daemon, *steps, session="s", headers=None, **fields):
    return daemon.post(turn(messages=history(*steps), **fields), headers=headers, session=session)


def sent(upstream):
    return [(r.model, r.json.get("output_config", {}).get("effort")) for r in upstream.requests]


@pytest.mark.parametrize(
    ("asked", "on_sonnet", "on_opus"),
    [(None, "high", "medium"), ("medium", "high", "medium")]
    + [(chosen, chosen, chosen) for chosen in ("low", "high", "xhigh", "max")],
)
def test_a_tiers_effort_replaces_any_but_a_chosen_one(serve, anthropic, asked, on_sonnet, on_opus):
    daemon, fields = serve(), {"output_config": {"effort": asked}} if asked else {}
    ask(daemon, "Fix it", **fields)
    ask(daemon, "Fix it", "#opus again", **fields)
    assert (sent(anthropic), anthropic.refusals) == ([(SONNET, on_sonnet), (OPUS, on_opus)], [])
    assert anthropic.requests[1].json["messages"][-1]["content"] == "#opus again"


def test_an_effort_chosen_in_a_message_stands(serve, anthropic):
    ask(
        serve(),
        "Fix it",
        {"role": "system", "content": "Hard.", "output_config": {"effort": "max"}},
        headers={"anthropic-beta": "per-turn-control-2026-07-01"},
    )
    effort = anthropic.requests[0].json["messages"][-1].get("output_config", {}).get("effort")
    assert (effort or sent(anthropic)[0][1]) == "max"


def test_tier_keeps_its_two_values_beside_the_tiers_name(serve):
    daemon = serve()
    for prompt in ("Fix it", "#haiku now", "#deep now"):
        ask(daemon, prompt)
    assert [(row["tier"], row["tier_name"]) for row in daemon.rows(3)] == [
        ("efficient", "sonnet"),
        ("efficient", "haiku"),
        ("capable", "deep"),
    ]
    assert daemon.metric("shunt_stage_router_decisions_total", tier="efficient") == 2
    assert daemon.metric("shunt_stage_router_flips_total") == 1
    assert daemon.metric("shunt_ladder_decisions_total", tier_name="deep", source="asked") == 1
    assert daemon.metric("shunt_ladder_flips_total", **{"from": "sonnet", "to": "haiku"}) == 1
    (session,) = shunt("status", "--json").json["sessions"]
    assert (session["tier"], session["tier_name"], session["tiers"]) == ("capable", "deep", "eec")
    decision = daemon.post(turn(messages=history("Plan it", PLAN_MODE)), "/v1/route").json
    assert (decision["tier"], decision["tier_name"], decision["source"]) == (
        "capable",
        "opus",
        "plan",
    )
    assert {"severity", "spinning", "exploring", "production_intensity"} < decision[
        "signals"
    ].keys()


def test_the_baseline_is_the_ceiling(serve):
    daemon = serve()
    for prompt in ("Fix it", "#opus now"):
        ask(daemon, prompt, session=prompt)
    on_sonnet, on_opus = daemon.rows(2)
    assert on_sonnet["baseline_usd"] == pytest.approx(2 * on_sonnet["cost_usd"])
    assert on_opus["baseline_usd"] == on_opus["cost_usd"]


def test_why_shows_the_command_from_memory_and_no_file_holds_it(serve, home, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    daemon, fails = serve(), bash("pytest tests/test_zebra.py | tail", RED)
    ask(daemon, "Fix the zebra")
    assert ask(daemon, "Fix the zebra", fails, fails, fails).route == (OPUS, "struggle")
    daemon.rows(2)
    words = "`pytest` has failed 3 times with the same error"
    assert f"opus at medium | {words} |" in shunt("statusline", stdin='{"session_id": "s"}').out
    live = shunt("why").out
    assert (f"{words} [struggle]" in live, "> pytest tests/test_zebra.py" in live) == (True, True)
    daemon.stop()
    assert (words in (later := shunt("why").out), "zebra" in later) == (True, False)
    assert [f.name for f in home.rglob("*") if f.is_file() and b"zebra" in f.read_bytes()] == []


@pytest.mark.parametrize(
    ("prompt", "down", "tried"),
    [
        ("Fix it", {SONNET}, [SONNET, OPUS]),
        ("Fix it", {SONNET, OPUS}, [SONNET, OPUS, HAIKU]),
        ("#opus it", {OPUS}, [OPUS, SONNET]),
        ("#deep it", {OPUS}, [OPUS, SONNET]),
        ("#haiku it", {HAIKU}, [HAIKU, SONNET]),
    ],
)
def test_the_nearest_other_model_serves_in_an_outage(serve, anthropic, prompt, down, tried):
    anthropic.script = lambda r: error(r, 529, "Overloaded") if r.model in down else Reply("ok")
    assert ask(serve(), prompt).route == (tried[-1], "fallback")
    assert [request.model for request in anthropic.requests] == tried


def test_no_outage_sends_a_turn_above_the_ceiling(serve, anthropic):
    anthropic.script = lambda request: error(request, 529, "Overloaded")
    daemon = serve(built_in_text().replace('= "opus"  ', '= "sonnet"  '))
    assert ask(daemon, "Fix it").status == 529
    assert [request.model for request in anthropic.requests] == [SONNET, HAIKU]


def test_a_turn_that_does_not_fit_goes_to_the_next_tier_up(serve, anthropic):
    daemon = serve(f'{built_in_text()}[[models]]\nid = "{SONNET}"\nlimits.context_window = 20000')
    assert ask(daemon, "word " * 30_000).route == (OPUS, "fit")
    assert sent(anthropic) == [(OPUS, "medium")]


def test_struggle_climbs_from_the_tier_that_really_serves(serve):
    small = f'[[models]]\nid = "{HAIKU}"\nlimits.context_window = 20000'
    daemon = serve(built_in_text().replace('start = "sonnet"', 'start = "haiku"') + small)
    assert ask(daemon, "word " * 30_000).route == (SONNET, "fit")
    assert ask(daemon, "word " * 30_000, *STRUGGLE).route == (OPUS, "struggle")


def test_force_takes_a_tiers_name(serve, anthropic):
    daemon = serve()
    assert (shunt("force", "deep").err, shunt("status", "--json").json["forced"]["all"]) == (
        "",
        "deep",
    )
    assert ask(daemon, "Fix it").route == (OPUS, "forced")
    assert OPUS in shunt("force", "opus").out
    ask(daemon, "Fix it")
    ask(daemon, "Fix it", headers={"x-shunt-force-model": "deep"})
    assert sent(anthropic) == [(OPUS, "xhigh"), (OPUS, "medium"), (OPUS, "xhigh")]
    assert 'did you mean "deep"' in shunt("force", "deeep").err


def test_auxiliary_and_capped_turns_go_to_start_and_not_to_the_bottom(serve):
    daemon = serve(built_in_text() + '[budget]\ndaily_usd = 0.0000001\naction = "downgrade"')
    assert ask(daemon, "Is it safe?", tools=[], max_tokens=64).route == (SONNET, "aux_classifier")
    daemon.rows(1)
    assert ask(daemon, "#deep go").route == (SONNET, "budget")


def test_a_compaction_uses_the_effort_whose_cache_is_warm(serve, anthropic):
    shunt("init", "--profile", "effort")
    anthropic.script = lambda _: Reply("ok", usage=Usage(cache_read=100_000))
    daemon = serve(paths.default_config().read_text())
    ask(daemon, "Fix it", *STRUGGLE)
    daemon.rows(1)
    ask(daemon, "Fix it", *STRUGGLE, headers={"x-claude-code-request-class": "compaction"})
    assert sent(anthropic) == [(OPUS, "high")] * 2


def test_side_requests_keep_the_warm_tier_and_stay_out_of_the_status_line(serve):
    daemon, side = serve(), {"x-claude-code-request-class": "auxiliary"}
    ask(daemon, "#opus fix it")
    assert ask(daemon, "#opus fix it", "Suggest a next prompt", headers=side).route[0] == OPUS
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    schema |= {"required": ["name"], "additionalProperties": False}
    naming = {"tools": [], "output_config": {"format": {"type": "json_schema", "schema": schema}}}
    assert ask(daemon, "Name it", headers=side, **naming).route == (HAIKU, "aux_title_gen")
    assert ask(daemon, "Name it", session="other", **naming).route == (SONNET, "steady")
    daemon.rows(4)
    assert "The prompt asked for opus" in shunt("statusline", stdin='{"session_id": "s"}').out


def test_an_overlay_takes_the_subagents(serve):
    overlay = f'[models.subagents]\ntype = "passthrough"\ntarget = "{HAIKU}"\n'
    daemon = serve(built_in_text().partition("# The same for Codex")[0] + overlay)
    response = daemon.post(turn(messages=history("Look", *STRUGGLE)), session="s", agent="a")
    assert response.route == (HAIKU, "subagent")


def test_codex_plans_and_struggles_on_the_same_ladder(serve, upstreams):
    openai = upstreams()
    tiers = ",".join(f'{{name="{e}", target="gpt", effort="{e}"}}' for e in ("low", "high"))
    router = f'[[models]]\nid = "auto"\n[models.router]\ntype = "ladder"\ntiers = [{tiers}]\n'
    daemon = serve(keyed("openai", openai, "responses") + entry("gpt", openai="gpt-5.5") + router)

    def route(session, *items):
        body = {"model": "auto", "input": list(items), "reasoning": {"effort": "medium"}}
        source = daemon.post(body, "/v1/responses", {"session-id": session}).route[1]
        return source, openai.requests[-1].json["reasoning"]["effort"]

    def runs(number, output):
        arguments = f'{{"cmd": "{FAILS["input"]["command"]}"}}'
        call = {"type": "function_call", "name": "exec_command", "arguments": arguments}
        result = {"type": "function_call_output", "output": f"Exit code: 0\nOutput:\n{output}"}
        return [item | {"call_id": f"call_{number}"} for item in (call, result)]

    prompt = {"role": "user", "content": "Fix it"}
    plan = {
        "role": "developer",
        "content": "<collaboration_mode># Plan Mode\n</collaboration_mode>",
    }
    assert route("a", plan, prompt) == ("plan", "high")
    assert route("b", prompt, *runs(1, RED), *runs(2, RED), *runs(3, GREEN)) == ("steady", "low")
    assert route("c", prompt, *runs(1, RED), *runs(2, RED), *runs(3, RED)) == ("struggle", "high")
