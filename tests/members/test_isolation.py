"""A member reads and forces nothing of another client's, nor of the daemon's owner.

Each name that is not Ann's has MARK in it. Every check is also made as an admin, who must see what
Ann must not, so that none passes merely because there is nothing to find.
"""

import re
import time
from functools import partial
from types import SimpleNamespace

import pytest

from shunt.daemon.endpoints import Endpoints
from shunt.daemon.team import ROUTES
from shunt.web.dashboard import PAGES
from shunt.wire.ids import hashed
from tests.support.cli import shunt
from tests.support.daemon import eventually
from tests.support.ledger import record, row
from tests.support.members import Member
from tests.support.metered_plan import MeteredPlan, login
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, turn
from tests.support.upstream import Reply, error
from tests.web.sample import record_eval

MARK = "zq"
TROUBLE = ["Bash!"] * 4
# Bob alone has a live session and an old one with these ids. Both clients use the id "same".
LIVE, OLD = "bobs-live", "bobs-old"
CONFIG = f"""{STAGE}
# The password is zq-secret.
[server.auth]
[server.auth.allow]
ann = ["claude-auto", "{OPUS}", "{SONNET}"]
[budget]
daily_usd = 987654
[budget.clients.ann]
daily_usd = 4321
[budget.clients.zq-bob]
daily_usd = 0
[[projects]]
path = "/zq-folder"
model = "claude-auto"
"""
# The team's cap, and any sum with Bob's dearest call in it.
OTHERS_AMOUNTS = re.compile(r"[$:] ?(987,?654|76,?5\d\d)\b")
GROUPINGS = ("model", "session", "client", "day", "quarter_hour", "project", "branch", "tier")


def bobs_row(**changes):
    names = ("model", "target", "upstream", "tier_name", "reason", "project", "branch", "off_plan")
    marked = {name: f"zq-{name}" for name in (*names, "experiment", "arm")}
    return row(**marked | {"client": "zq-bob", "control": False, "task": 1} | changes)


@pytest.fixture
def team(serve, anthropic, home):
    then = time.time() - 60
    in_trial = {"experiment": "trial", "arm": OPUS, "control": True, "housekeeping": False}
    record(
        row(time=then, client="ann", session=hashed("same"), project="shop", task=1, **in_trial),
        bobs_row(time=then + 1, session=hashed("same"), project="shop", cost_usd=76543),
        bobs_row(time=then + 2, session=hashed(OLD), **in_trial | {"arm": "zq-arm"}),
        row(time=then + 3, session=hashed("owners"), project="zq-owners"),
    )
    record_eval(home / "zq.results.jsonl", ("zq-arm", "strong"))
    (home / "config.toml").write_text(CONFIG)
    ann, bob, admin = Member("ann"), Member("zq-bob"), Member("root", "--admin")
    daemon = ann.daemon = bob.daemon = admin.daemon = serve(CONFIG)
    anthropic.strict = False
    anthropic.script = MeteredPlan(
        lambda request: error(request, 404, "no") if MARK in request.model else Reply()
    )
    bob.turn(turn(model="zq-typed"), login("bobs-login"), session=LIVE)
    assert bob.turn(turn(*TROUBLE), login("bobs-login"), session=LIVE).route[0] == OPUS
    daemon.rows(6)
    assert MARK in daemon.reload(f"{CONFIG}\n[zq-table]")
    [account] = [each["account"] for each in admin.ask("status").json["accounts"]]
    hidden = (MARK, hashed(LIVE), hashed(OLD), account, str(home))
    return SimpleNamespace(ann=ann, bob=bob, admin=admin, daemon=daemon, hidden=hidden)


def leaks(team, response):
    text = response.body.decode()
    return [each for each in team.hidden if each in text] + OTHERS_AMOUNTS.findall(text)


def only_the_admin_sees(team, route, **arguments):
    """Returns what Ann gets."""
    assert leaks(team, team.admin.ask(route, **arguments)), arguments
    answer = team.ann.ask(route, **arguments)
    echoed = [each for each in team.hidden if each in str(arguments) and answer.status == 404]
    assert leaks(team, answer) == echoed, arguments
    return answer


def is_as_if_unknown(team, route, field, given, **arguments):
    """Whether Ann gets the refusal that she gets for what no one has."""
    real, unknown = (team.ann.ask(route, **{field: each}, **arguments) for each in (given, "ffff"))
    return (real.status, real.error.replace(given, "ffff")) == (404, unknown.error)


def check_status(team):
    assert team.bob.ask("force", model=HAIKU).status == 200
    assert team.admin.ask("force", model=SONNET, session=LIVE).status == 200
    status = only_the_admin_sees(team, "status").json
    assert (status["sessions"], status["accounts"], status["health"]) == ([], [], [])
    assert status["forced"] == {"all": None, "sessions": {}}
    assert (status["budget_warning"], status["quota"], status["pid"]) == (None, {}, None)
    assert status["reload_error"]
    bobs = team.bob.ask("status").json
    assert ("zq-bob" in bobs["budget_warning"], len(bobs["accounts"])) == (True, 1)
    assert team.admin.ask("status").json["health"]
    team.admin.ask("force", model=None)


def check_statusline(team):
    for session in (None, hashed("same")):
        latest = only_the_admin_sees(team, "statusline", session_hash=session).json["latest"]
        assert (latest["turn"]["client"], latest["totals"]["calls"]) == ("ann", 1)
    answer = only_the_admin_sees(team, "statusline", session_hash=hashed(LIVE))
    assert answer.json == {"latest": None, "windows": []}
    assert team.bob.ask("statusline", session_hash=hashed(LIVE)).json["windows"]


def check_why(team):
    for arguments in (
        {},
        {"session": "same"},
        {"projects": ["shop"]},
        {"projects": ["zq-project"]},
    ):
        assert only_the_admin_sees(team, "why", **arguments).json["turn"]["client"] == "ann"
    for given in (LIVE, OLD, hashed(LIVE), hashed(OLD)[:3]):
        assert team.admin.ask("why", session=given).status == 200
        assert is_as_if_unknown(team, "why", "session", given)


def check_stats(team):
    for by in GROUPINGS:
        [group] = only_the_admin_sees(team, "stats", by=by).json["groups"]
        assert group["totals"]["calls"] == 1
    assert only_the_admin_sees(team, "stats", project="zq-project").json["groups"] == []
    assert only_the_admin_sees(team, "stats", project="shop").json["groups"][0]["key"] == SONNET


def check_compare(team):
    for asker, sessions in ((team.admin, 2), (team.ann, 1)):
        found = asker.ask("compare", name="trial").json["comparison"]
        assert len(found["control"]["assigned"]) == sessions
    assert only_the_admin_sees(team, "compare").json["other_experiments"] == []
    assert is_as_if_unknown(team, "compare", "name", "zq-experiment")
    assert "zq-experiment" in team.admin.ask("compare", name="zq-experimnt").error
    assert "zq-experiment" not in team.ann.ask("compare", name="zq-experimnt").error


def check_export(team):
    for arguments in ({}, {"span_type": "turn"}, {"after": [0, 0]}):
        rows = only_the_admin_sees(team, "export", **arguments).json["rows"]
        assert [each["client"] for each in rows] == ["ann"]


def check_force(team):
    def bobs_sources():
        ids = (LIVE, "same")
        previews = (
            team.bob.daemon.post(turn(), "/v1/route", team.bob.headers, session=s) for s in ids
        )
        return [each.json["source"] == "forced" for each in previews]

    ann = team.ann
    for given in (LIVE, OLD, hashed(LIVE), hashed(OLD)[:5], hashed(LIVE)[:2]):
        for model in (SONNET, None):
            assert is_as_if_unknown(team, "force", "session", given, model=model)
    assert ann.ask("force", model=HAIKU).status == 403
    for session in ("same", None):
        assert ann.ask("force", model=OPUS, session=session).status == 200
        own = team.daemon.post(turn(), "/v1/route", ann.headers, session="same").json
        assert (own["source"], bobs_sources()) == ("forced", [False, False])
    assert f"{OPUS}, for the sessions of ann" in team.admin.shunt("status").out
    team.bob.ask("force", model=SONNET, session=LIVE)
    ann.ask("force", model=None, session="same")
    ann.ask("force", model=None)
    assert bobs_sources() == [True, False]
    team.admin.ask("force", model=SONNET)
    assert f"to {SONNET}, still holds" in ann.shunt("force", "--clear").err
    assert bobs_sources() == [True, True]
    assert "of every client" in team.admin.shunt("force", "--clear").out
    assert bobs_sources() == [False, False]


def check_ui(team):
    key = team.ann.ask("ui", client="root", admin=True).json["key"]
    cookie = team.daemon.get(f"/ui?key={key}").headers["set-cookie"].partition(";")[0]
    assert leaks(team, team.daemon.get("/ui/projects", {"cookie": cookie})) == []
    for name in (b"root", b"zq-bob"):
        assert b"ann".hex() in key and b"ann".hex() in cookie
        forged_key, forged = (each.replace(b"ann".hex(), name.hex(), 1) for each in (key, cookie))
        assert team.daemon.get(f"/ui?key={forged_key}").status == 401
        assert team.daemon.get("/ui", {"cookie": forged}).status == 401
    assert team.daemon.post({}, "/team/export", {"cookie": cookie}).status == 401
    # The owner's own key ends the client's session in that browser.
    owners = shunt("ui", "--no-open").out.strip().removeprefix(team.daemon.url)
    ended = team.daemon.get(owners, {"cookie": cookie}).headers["set-cookie"]
    assert ended.startswith("shunt_member=;") and "Max-Age=0" in ended


ROUTE_CHECKS = {
    "status": check_status,
    "statusline": check_statusline,
    "why": check_why,
    "stats": check_stats,
    "compare": check_compare,
    "export": check_export,
    "force": check_force,
    "ui": check_ui,
}
# For each page, addresses at which an admin sees something that Ann must not.
PAGE_ADDRESSES = {
    "overview": ["/ui", "/ui?since=all"],
    "projects": ["/ui/projects"],
    "sessions": [f"/ui/sessions?{query}" for query in ("", "show=live", "q=q-bob", "q=q-branch")],
    "sessions/*": [f"/ui/sessions/{hashed(each)}" for each in ("same", LIVE, OLD)],
    "evidence": ["/ui/evidence"],
    "routing": ["/ui/routing"],
}


def has_compared(daemon, cookie):
    return b"Still working" not in daemon.get("/ui/evidence", cookie).body


def check_pages(team):
    anns, admins = team.ann.sign_in(), team.admin.sign_in()
    for cookie in (admins, anns):
        eventually(partial(has_compared, team.daemon, cookie))
    for address in (each for addresses in PAGE_ADDRESSES.values() for each in addresses):
        # The admin comes first, so that anything which is kept between requests is theirs.
        assert leaks(team, team.daemon.get(address, admins)), address
        page = team.daemon.get(address, anns)
        is_bobs = address.endswith((hashed(LIVE), hashed(OLD)))
        assert (page.status, leaks(team, page)) == (404 if is_bobs else 200, []), address
    assert b"$4,321" in team.daemon.get("/ui", anns).body

    def changes_with_bobs_turn():
        before = [team.daemon.get("/ui", each).headers["etag"] for each in (anns, admins)]
        count = len(team.daemon.rows(1))
        team.bob.turn(turn(), login("bobs-login"), session=LIVE)
        team.daemon.rows(count + 1)
        after = [team.daemon.get("/ui", each).headers["etag"] for each in (anns, admins)]
        return [old != new for old, new in zip(before, after, strict=True)]

    # Every tag also changes as time passes.
    eventually(lambda: changes_with_bobs_turn() == [False, True])


def check_other_endpoints(team):
    for path in (
        "/routes",
        "/metrics",
        "/v1/models",
        "/v1/models/claude-auto",
        "/health",
        "/ready",
    ):
        answer = team.daemon.get(path, team.ann.headers)
        assert (answer.status, leaks(team, answer)) == (200, []), path
    assert team.daemon.post({}, "/_shunt/status", team.admin.headers).status == 403
    for asker, target in ((team.bob, OPUS), (team.ann, SONNET)):
        preview = team.daemon.post(turn(), "/v1/route", asker.headers, session=LIVE)
        assert preview.json["target"] == target
    assert team.ann.turn(turn(), login("anns-login"), session=LIVE).route[0] == SONNET


def test_every_route_and_page_is_checked():
    assert ROUTE_CHECKS.keys() == ROUTES.keys()
    assert PAGE_ADDRESSES.keys() == PAGES.keys()
    answers = {each.answer.__name__ for each in Endpoints(None, None, on_loopback=True)._table}
    checked = {"_team", "_dashboard", "_turn", "_preview", "_routes", "_metrics", "_control"}
    checked |= {"_models", "_model", "_health", "_ready"}
    assert answers - checked == {"_pass_through", "_search", "_refuse_websocket", "_not_found"}


def test_a_member_reads_and_forces_nothing_of_anothers(team):
    for route, check in ROUTE_CHECKS.items():
        assert team.daemon.post({"model": None}, f"/team/{route}").status == 401
        check(team)
    check_pages(team)
    check_other_endpoints(team)
