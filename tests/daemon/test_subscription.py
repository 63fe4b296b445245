"""A metered subscription through the daemon: conserving, limits, overflow and caps."""

import json
import threading
import time

import pytest

from shunt.config.document import built_in_text
from shunt.control import client
from shunt.quota import clock
from shunt.upstream.quota import RECHECK_SECONDS
from tests.support.cli import shunt
from tests.support.daemon import Response, eventually
from tests.support.histories import EDIT, PASSES, PLAN_MODE, READ, STRUGGLE, history
from tests.support.ledger import record, row
from tests.support.metered_plan import HOUR, OAUTH_BETA, WEEK, MeteredPlan, login
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Raw, Reply, Usage, error, in_order

PLANNING = ("Design it", PLAN_MODE)
# On Sonnet, this costs well over a cent.
DEAR = Reply("ok", usage=Usage(100_000, 10, 0))
PAID_CAP = '\n[budget]\nmonthly_usd = 0.01\naction = "refuse"\ncount = "paid"\n'


@pytest.fixture
def plan(anthropic):
    anthropic.script = metered = MeteredPlan(in_order(Reply("ok")))
    return metered


@pytest.fixture
def ann(plan):
    return plan.accounts["ann"]


@pytest.fixture
def later(monkeypatch):
    """Moves the clock of the daemon and of the plan on."""

    def move(seconds):
        real = time.time
        monkeypatch.setattr("time.time", lambda: real() + seconds)

    return move


@pytest.fixture
def paid(upstreams):
    return upstreams(in_order(DEAR))


@pytest.fixture
def overflow(anthropic, paid):
    """The built-in ladder, on the login and then on a key."""
    own = f'[[upstreams]]\nname = "anthropic"\nbase_url = "{anthropic.url}"\n'
    chains = (entry(model, anthropic=model, spare=model) for model in (HAIKU, SONNET, OPUS))
    return f"{built_in_text()}\n{own}{keyed('spare', paid)}{''.join(chains)}"


def ask(daemon, *steps, who="ann", session=None, headers=None, **fields):
    body = turn(messages=history(*steps or ["Fix it"]), **fields)
    return daemon.post(body, headers=login(who) | (headers or {}), session=session or who)


def words(*command, **options):
    return " ".join(shunt(*command, **options).out.split())


def status_line(session="ann"):
    return shunt("statusline", stdin=json.dumps({"session_id": session})).out.strip()


def models(upstream):
    return [request.model for request in upstream.requests]


@pytest.mark.parametrize("trouble", [PLANNING, ("Fix it", *STRUGGLE)])
@pytest.mark.parametrize(
    ("meter", "used", "resets_in", "conserves"),
    [
        ("five_hour", 0.85, HOUR, True),
        ("five_hour", 0.84, 4 * HOUR, False),
        ("five_hour", 0.9, 600, False),
        ("weekly", 0.9, WEEK / 2, True),
        ("weekly", 0.9, 6 * HOUR, False),
    ],
)
def test_it_conserves_a_window_that_is_nearly_used_and_will_not_last(
    serve, ann, trouble, meter, used, resets_in, conserves
):
    getattr(ann, meter).set(used, resets_in)
    daemon = serve()
    assert ask(daemon, session="earlier").route == (SONNET, "steady")
    target, source = ask(daemon, *trouble).route
    assert (target, source == "quota") == ((SONNET, True) if conserves else (OPUS, False))


def test_the_reason_and_the_reports_give_the_window(serve, ann, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    ann.five_hour.set(0.9, 2 * HOUR)
    daemon = serve()
    ask(daemon, session="earlier")
    ask(daemon, *PLANNING)
    resets = clock(ann.five_hour.resets, time.time())
    reason = f"Conserving on sonnet: the plan's 5h window is 90% used and resets at {resets}"
    assert [(row["reason"], row["billing"]) for row in daemon.rows(2)][1] == (
        reason,
        "subscription",
    )
    assert f"{reason} [quota]" in words("why")
    [account] = shunt("status", "--json").json["accounts"]
    window = account["windows"][0]
    # Nine tenths took three hours, so the last takes twenty minutes.
    assert window["runs_out"] == pytest.approx(account["time"] + 1200, abs=60)
    for command in ("status", "top"):
        assert f"5h [========= ] 90% used resets {resets} (in " in words(command)
        assert "at this pace 7d [ ] 0% used" in words(command)
    line = status_line()
    assert line.startswith("sonnet | 5h 90% out ")
    assert f"resets {resets}" in line
    assert "est. saved $" in line
    assert len(line) <= 80


def test_a_task_finishes_on_its_tier_and_the_next_comes_down(serve, plan, ann):
    plan.script = in_order(Reply("ok", usage=Usage(3, 10, 0, 500_000)))
    daemon, first = serve(), ("Fix it", *STRUGGLE)
    assert ask(daemon, *first).route == (OPUS, "struggle")
    ann.five_hour.set(0.9, 2 * HOUR)
    assert [ask(daemon, *first, *[READ] * n).route[0] for n in (1, 2)] == [OPUS, OPUS]
    # With quota to spare, the failing check and the warm cache would each keep it on Opus.
    assert ask(daemon, *first, READ, READ, "Go on").route == (SONNET, "quota")
    assert daemon.rows(4)[-1]["flip"]


def test_a_struggle_is_explained_by_the_quota_until_it_ends(serve, ann):
    ann.five_hour.set(0.9, 2 * HOUR)
    daemon, steps = serve(), ["Fix it"]
    sources = [ask(daemon, *steps).route[1]]
    for more in (STRUGGLE, [EDIT], [PASSES]):
        steps += more
        sources.append(ask(daemon, *steps).route[1])
    assert sources == ["steady", "quota", "quota", "steady"]


def test_a_tag_a_force_and_the_reset_each_win(serve, ann, later):
    ann.five_hour.set(0.95, HOUR)
    daemon = serve()
    ask(daemon)
    assert ask(daemon, "#opus Design it", PLAN_MODE).route == (OPUS, "asked")
    assert ask(daemon, headers={"x-shunt-force-model": "opus"}).route == (OPUS, "forced")
    assert ask(daemon, *PLANNING).route == (SONNET, "quota")
    later(HOUR + 2)
    assert ask(daemon, *PLANNING, READ).route == (OPUS, "plan")


@pytest.mark.parametrize(("conserve_at", "used", "target"), [(1, 1.2, OPUS), (0.5, 0.6, SONNET)])
def test_the_threshold_is_configurable(serve, ann, conserve_at, used, target):
    ann.has_overage = True
    ann.five_hour.set(used, 4 * HOUR)
    daemon = serve(f"{built_in_text()}\n[quota]\nconserve_at = {conserve_at}")
    ask(daemon)
    assert ask(daemon, *PLANNING).route[0] == target


def test_the_quota_counts_while_its_reply_is_still_streaming(serve, anthropic, plan, ann):
    def stalls(request):
        anthropic.script, headers = plan, plan(request).headers
        return lambda handler: (handler.start_stream(headers=headers), handler.hang())

    ann.five_hour.set(0.9, 2 * HOUR)
    anthropic.script, daemon = stalls, serve()
    waiting = daemon.open(turn(stream=True), headers=login("ann"), session="slow")
    eventually(lambda: client.call("status")["accounts"])
    assert ask(daemon, *PLANNING).route == (SONNET, "quota")
    waiting.close()


def test_a_capture_replays_with_the_quota_that_the_router_saw(serve, ann, tmp_path):
    ann.five_hour.set(0.9, 2 * HOUR)
    ann.opus.set(1, HOUR)
    daemon = serve(capture=tmp_path)
    live = [ask(daemon, *steps).route for steps in (["Fix it"], PLANNING, ["#opus now"])]
    daemon.stop()
    [session] = shunt("replay", tmp_path, "--json").json["sessions"]
    assert [source for _, source in live] == ["steady", "quota", "fallback"]
    assert [(one["target"], one["source"]) for one in session["turns"]] == live


@pytest.mark.parametrize("config", ["built-in", "overflow", "stage"])
def test_a_limit_for_opus_moves_turns_to_the_next_tier_until_it_resets(
    serve, anthropic, ann, paid, overflow, later, config
):
    ann.opus.set(1, 3 * HOUR)
    daemon = serve({"built-in": None, "overflow": overflow, "stage": STAGE}[config])
    body = (
        turn("Bash!", "Bash!", "Bash!") if config == "stage" else turn(messages=history(*PLANNING))
    )
    for session in ("one", "two", "one"):
        assert daemon.post(body, headers=login("ann"), session=session).route == (
            SONNET,
            "fallback",
        )
        later(RECHECK_SECONDS + 1)
    assert (models(anthropic), paid.requests) == ([OPUS, SONNET, SONNET, SONNET], [])
    assert daemon.rows(4)[-1]["reason"].startswith("The plan's 7d opus limit is reached until ")
    assert "7d opus [==========] 100% used" in words("status")
    assert client.call("status")["health"] == []
    later(3 * HOUR)
    assert daemon.post(body, headers=login("ann"), session="one").route[0] == OPUS


def test_the_next_tiers_error_is_not_hidden_behind_the_limit(serve, plan, ann):
    ann.opus.set(1, HOUR)
    plan.script = lambda request: error(request, 529, "Overloaded")
    daemon = serve()
    assert [ask(daemon, *PLANNING).status for _ in range(2)] == [529, 529]
    assert ann.refused == [OPUS]


@pytest.mark.parametrize("config", [None, STAGE + "fallback = false"])
def test_a_model_that_the_user_insists_on_gets_its_own_429(serve, ann, config):
    ann.opus.set(1, HOUR)
    body = turn("Bash!", "Bash!", "Bash!", model="claude-auto" if config else OPUS)
    assert serve(config).post(body, headers=login("ann"), session="s").status == 429


def test_a_spent_plans_429_reaches_the_client_unchanged(serve, anthropic, plan, ann, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    ann.five_hour.set(1, HOUR)
    sent = []
    anthropic.script = lambda request: sent.append(plan(request)) or sent[-1]
    daemon = serve()
    for number in range(2):
        reply = ask(daemon, stream=True)
        assert (reply.status, reply.json) == (429, sent[number].body)
        assert sent[number].headers.items() <= reply.headers.items()
    assert ann.refused == [SONNET, SONNET]
    daemon.rows(2)
    assert "failed with 429 | 5h spent" in status_line()


def test_overflow_is_announced_and_ends_with_the_reset(serve, ann, paid, overflow, later):
    daemon = serve(overflow)
    ask(daemon)
    ann.five_hour.set(1, 600)
    assert ask(daemon).headers["x-gateway-upstream"] == "spare"
    assert ask(daemon, *PLANNING).route == (OPUS, "plan")
    assert ann.refused == [SONNET]
    assert [request.credential for request in paid.requests] == ["key-of-spare"] * 2
    assert not any(OAUTH_BETA in request.betas for request in paid.requests)
    rows = daemon.rows(4)
    assert [row["billing"] for row in rows] == ["subscription"] * 2 + ["key"] * 2
    payer, why = 'the paid key of upstream "spare"', "the plan's 5h limit is reached until"
    assert daemon.log.count(f"has moved to {payer}: {why}") == 1
    since = time.localtime(rows[2]["time"])
    assert f"is on {payer} since {time.strftime('%H:%M', since)}: {why}" in words("status")
    assert f"Now on {payer}" in words("top")
    assert f"Billing On {payer} since {time.strftime('%H:%M:%S', since)}: {why}" in words("why")
    cost = rows[2]["cost_usd"] + rows[3]["cost_usd"]
    assert f"overflow: paid ${cost:.2f}" in status_line()
    split = shunt("stats", "--by", "billing", "--json").json
    assert {group["key"]: group["calls"] for group in split["groups"]} == {
        "key": 2,
        "subscription": 2,
    }
    assert split["cost_usd"] - split["subscription_usd"] == pytest.approx(cost)
    later(602)
    assert ask(daemon, *PLANNING, READ).headers["x-gateway-upstream"] == "anthropic"
    daemon.rows(5)
    assert "is back on the subscription" in daemon.log
    assert "paid" not in status_line() + words("status")


def test_a_session_that_begins_during_overflow_is_told_too(serve, ann, overflow):
    ann.weekly.set(1, WEEK / 2)
    daemon = serve(overflow)
    for session in ("one", "two"):
        ask(daemon, session=session)
    daemon.rows(3)
    assert daemon.log.count("has moved to the paid key") == 2
    assert "7d spent" in status_line("two")


def test_a_spent_plan_is_tried_now_and_then_in_case_it_has_grown(serve, ann, overflow, later):
    ann.weekly.set(1, WEEK / 2)
    daemon = serve(overflow)
    ask(daemon)
    later(RECHECK_SECONDS + 1)
    assert ask(daemon, *PLANNING).route == (OPUS, "plan")
    assert len(ann.refused) == 2
    ann.weekly.used = 0.2
    later(RECHECK_SECONDS + 1)
    assert [ask(daemon).headers["x-gateway-upstream"] for _ in range(2)] == ["anthropic"] * 2


def test_an_outage_that_moves_a_session_to_a_key_is_announced(serve, plan, overflow):
    plan.script = lambda request: error(request, 529, "Overloaded")
    daemon = serve(overflow)
    assert ask(daemon).status == 200
    assert daemon.rows(2)[1]["off_plan"] == 'upstream "anthropic" has failed'


@pytest.mark.parametrize(("failure", "status"), [(529, 529), (401, 429)])
def test_a_busy_key_is_retried_and_a_bad_one_gives_the_plans_message(
    serve, ann, paid, overflow, failure, status
):
    ann.five_hour.set(1, HOUR)
    paid.script = lambda request: error(request, failure, "No")
    assert ask(serve(overflow)).status == status


def test_the_providers_own_overage_is_paid_use(serve, ann):
    ann.has_overage = True
    daemon = serve()
    ask(daemon)
    ann.five_hour.set(1, HOUR)
    assert ask(daemon).status == 200
    assert [row["billing"] for row in daemon.rows(2)] == ["subscription", "overage"]
    assert "has moved to the provider's paid overage" in daemon.log
    assert "overage: paid $" in status_line()


def test_a_key_alone_is_not_overflow(serve):
    daemon = serve()
    daemon.post(turn(), session="s")
    assert [(row["billing"], row["off_plan"]) for row in daemon.rows(1)] == [("key", None)]
    assert "paid" not in daemon.log + status_line("s")


def test_two_accounts_never_affect_each_other(serve, plan, ann, overflow):
    ann.five_hour.set(0.9, 2 * HOUR)
    plan.accounts["bob"].opus.set(1, HOUR)
    plan.accounts["cat"].weekly.set(1, HOUR)
    daemon = serve(overflow)
    expected = {
        "ann": (SONNET, "quota", "anthropic"),
        "bob": (SONNET, "fallback", "anthropic"),
        "cat": (OPUS, "plan", "spare"),
        "dan": (OPUS, "plan", "anthropic"),
    }
    for who in expected:
        ask(daemon, who=who, session=f"earlier-{who}")
    for who in [*expected] * 2:
        reply = ask(daemon, *PLANNING, who=who)
        assert (*reply.route, reply.headers["x-gateway-upstream"]) == expected[who]
    daemon.rows(14)
    assert ["5h 90%" in status_line(who) for who in expected] == [True, False, False, False]
    assert len(client.call("status")["accounts"]) == 4


@pytest.mark.parametrize(("count", "statuses"), [("all", [200, 429]), ("paid", [200, 200])])
def test_a_cap_counts_the_subscription_unless_told_otherwise(serve, anthropic, count, statuses):
    anthropic.script = in_order(DEAR)
    config = f'{built_in_text()}\n[budget]\ndaily_usd = 0.01\naction = "refuse"\ncount = "{count}"'
    daemon = serve(config)
    assert [ask(daemon).status for _ in range(2)] == statuses
    daemon.stop()
    assert serve(config).post(turn(), session="on-a-key").status == statuses[1]


def test_a_cap_on_paid_use_stops_the_key_and_never_the_plan(serve, ann, paid, overflow, later):
    config = overflow + PAID_CAP
    ann.five_hour.set(1, 60)
    daemon = serve(config)
    assert ask(daemon).status == 200
    assert "spending cap is reached" in ask(daemon).error
    # A new daemon learns of the limit only in the middle of the turn.
    daemon.stop()
    daemon = serve(config)
    assert "spending cap is reached" in ask(daemon).error
    assert len(paid.requests) == 1
    daemon.rows(4)
    assert "overflow: paid $" in status_line()
    assert "On the subscription" not in words("why")
    later(62)
    ann.opus.set(1, HOUR)
    assert ask(daemon, *PLANNING).route == (SONNET, "fallback")


def test_a_downgrade_cap_on_paid_use_leaves_the_plans_turns_alone(serve, plan, ann, overflow):
    ann.five_hour.set(1, HOUR)
    daemon = serve(f'{overflow}[budget]\ndaily_usd = 0.01\naction = "downgrade"\ncount = "paid"')
    ask(daemon)
    assert ask(daemon, *PLANNING).route == (SONNET, "budget")
    assert ask(daemon, *PLANNING, who="bob").route == (OPUS, "plan")


def test_a_cap_on_paid_use_stops_overage(serve, plan, ann):
    plan.script, ann.has_overage = in_order(DEAR), True
    ann.five_hour.set(1, HOUR)
    budget = '[budget]\ndaily_usd = 0.01\naction = "refuse"\ncount = "paid"'
    daemon = serve(f"{built_in_text()}\n{budget}")
    assert [ask(daemon).status for _ in range(2)] == [200, 429]


@pytest.fixture
def judge(upstreams):
    return upstreams(in_order(Reply('{"escalate": false, "reason": "fine"}')))


@pytest.fixture
def holding(judge):
    """The router "held" holds each reply of Sonnet's for a judge on a key."""
    return f"""{keyed("judge", judge)}{entry("judge", judge=HAIKU)}
[[models]]
id = "held"
[models.router]
type = "llm_classifier"
mode = "escalation"
classifier_target = "judge"
weak_target = "{SONNET}"
strong_target = "{OPUS}"
"""


def reach_the_cap(daemon, plan):
    plan.accounts["spent"].weekly.set(1, HOUR)
    assert ask(daemon, who="spent").status == 200


def test_a_judge_on_a_key_does_not_hold_back_the_plan(serve, plan, paid, overflow, holding, judge):
    daemon = serve(overflow + holding + PAID_CAP)
    reach_the_cap(daemon, plan)
    assert ask(daemon, model="held").route == (SONNET, "budget")
    assert ask(daemon, model="held", who="spent").status == 429
    plan.script = lambda request: error(request, 529, "Overloaded")
    assert ask(daemon, model="held").status == 529
    assert (len(paid.requests), judge.requests) == (1, [])


def test_a_held_turn_on_the_plan_reserves_only_its_judge(serve, anthropic, plan, holding):
    own = f'[[upstreams]]\nname = "anthropic"\nbase_url = "{anthropic.url}"\n'
    daemon = serve(own + holding + PAID_CAP.replace("0.01", "0.3"))
    plan.script = lambda request: lambda handler: handler.hang()
    body = turn(model="held", max_tokens=32_000)
    waiting = daemon.open(body, headers=login("ann"), session="slow")
    eventually(lambda: plan.accounts)
    assert ask(daemon, model="judge").status == 200
    waiting.close()


@pytest.mark.parametrize("is_known", [True, False])
def test_a_held_model_at_its_limit_gives_way_to_another_tier(
    serve, ann, paid, overflow, holding, is_known
):
    ann.opus.set(1, HOUR)
    swapped = holding.replace(OPUS, "@").replace(SONNET, OPUS).replace("@", SONNET)
    daemon = serve(overflow + swapped)
    if is_known:
        ask(daemon, *PLANNING, session="earlier")
    assert ask(daemon, model="held").route == (SONNET, "fallback")
    assert (ann.refused, paid.requests) == ([OPUS], [])


def test_a_routers_own_local_tier_is_not_overflow(serve, plan, upstreams, overflow):
    local = f'[[upstreams]]\nname = "own"\nprovider = "llamacpp"\nbase_url = "{upstreams().url}"\n'
    config = overflow.replace(f'target = "{HAIKU}"', 'target = "small"', 1)
    daemon = serve(config + local + entry("small", own=HAIKU))
    ask(daemon)
    assert ask(daemon, "#haiku Fix it").route == ("small", "asked")
    assert [(row["billing"], row["off_plan"]) for row in daemon.rows(2)][1] == ("local", None)


def test_a_plan_that_has_grown_serves_although_the_cap_is_reached(serve, plan, overflow):
    daemon = serve(overflow + PAID_CAP)
    reach_the_cap(daemon, plan)
    plan.accounts["spent"].weekly.used = 0.2
    assert ask(daemon, who="spent").headers.get("x-gateway-upstream") == "anthropic"


@pytest.mark.parametrize("cap", ["", PAID_CAP])
def test_overage_for_one_model_moves_turns_to_the_next_tier(serve, plan, ann, cap):
    plan.script, ann.has_overage = in_order(DEAR), True
    ann.opus.set(1, HOUR)
    daemon = serve(built_in_text() + cap)
    routes = [ask(daemon, *PLANNING).route for _ in range(2)]
    assert routes == [(OPUS, "plan"), (SONNET, "fallback")]
    assert [row["billing"] for row in daemon.rows(2)] == ["overage", "subscription"]


def test_a_late_reply_is_billed_as_it_says_and_lowers_no_figure(serve, anthropic, plan, ann):
    overtaken = threading.Event()

    def late(request):
        anthropic.script, reply = plan, plan(request)
        overtaken.wait(15)
        return reply

    ann.has_overage = True
    ann.five_hour.set(0.99, HOUR)
    ann.weekly.set(0.5, WEEK / 2)
    anthropic.script, daemon = late, serve()
    slow = daemon.open(turn(), headers=login("ann"), session="slow")
    eventually(lambda: ann.weekly.used > 0.5)
    ann.five_hour.used, ann.weekly.used = 1, 0.6
    ask(daemon)
    overtaken.set()
    assert Response.read(slow.getresponse()).status == 200
    slow.close()
    billed = [(row["billing"], bool(row["off_plan"])) for row in daemon.rows(2)]
    assert billed == [("overage", True), ("subscription", False)]
    assert [each["used"] for each in client.call("status")["accounts"][0]["windows"]] == [1, 0.6]


def test_the_status_line_shows_that_a_subagent_is_paying(serve, ann, overflow):
    daemon = serve(overflow)
    ask(daemon)
    ann.five_hour.set(1, HOUR)
    daemon.post(turn(), headers=login("ann"), session="ann", agent="child")
    daemon.rows(3)
    assert "overflow: paid $" in status_line()


def test_the_quota_fits_the_terminal(serve, ann, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    ann.weekly.set(0.6, WEEK / 2)
    ask(serve())
    for command in ("status", "top"):
        quota = shunt(command).out.partition("Quota of")[2].partition("\n\n")[0]
        assert "runs out" in " ".join(quota.split())
        assert max(map(len, quota.splitlines())) <= 50


def test_stats_calls_no_older_row_paid():
    record(row(billing="subscription"), row(billing="key", cost_usd=2), row(cost_usd=4))
    assert "$2.00 was paid otherwise. An earlier version recorded the other $4.00" in words("stats")


def test_stats_takes_any_folders_name():
    result = shunt("stats", "--project", "caf\udce9")
    assert (result.code, result.err) == (0, "")


@pytest.fixture
def chatgpt(upstreams, monkeypatch):
    server = upstreams()
    monkeypatch.setenv("SHUNT_CHATGPT_BASE_URL", server.url)
    return server


def ask_codex(daemon, token, prompt="Fix it", mode="Default"):
    mode = f"<collaboration_mode># {mode} Mode</collaboration_mode>"
    said = [{"role": "developer", "content": mode}, {"role": "user", "content": prompt}]
    headers = {
        "x-api-key": None,
        "anthropic-version": None,
        "session-id": token,
        "authorization": f"Bearer {token}",
        "chatgpt-account-id": "one-workspace",
    }
    return daemon.post({"model": "codex-auto", "input": said}, "/v1/responses", headers)


def test_members_of_a_chatgpt_workspace_each_have_their_own_quota(serve, chatgpt):
    def metered(request):
        fields = {
            "used-percent": {"ann": "92.5", "bob": "3"}[request.credential],
            "window-minutes": "300",
            "reset-at": str(int(time.time()) + 2 * HOUR),
        }
        return Reply("ok", headers={f"x-codex-primary-{k}": v for k, v in fields.items()})

    chatgpt.script, daemon = metered, serve()
    for who in ("ann", "bob"):
        ask_codex(daemon, who)
    sources = [ask_codex(daemon, who, "Design it", "Plan").route[1] for who in ("ann", "bob")]
    assert sources == ["quota", "plan"]
    assert {row["billing"] for row in daemon.rows(4)} == {"subscription"}


def test_chatgpts_limit_reaches_codex_unchanged_after_one_call(serve, chatgpt):
    body = {"error": {"type": "usage_limit_reached", "resets_at": int(time.time()) + HOUR}}
    chatgpt.script = in_order(Raw(429, body))
    reply = ask_codex(serve(), "ann")
    assert (reply.status, reply.json, len(chatgpt.requests)) == (429, body, 1)
    assert "usage [==========] 100% used" in words("status")
