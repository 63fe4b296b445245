"""A member's commands, against the real daemon and against servers that are not it."""

import json
import os
import time
from unittest.mock import patch

import pytest

from shunt import __version__
from shunt.config import paths
from shunt.store.export_pages import PAGE_ROWS
from shunt.wire.ids import hashed
from tests.support.cli import installed, shunt
from tests.support.daemon import eventually
from tests.support.ledger import record, row
from tests.support.members import Member
from tests.support.process import query_processes
from tests.support.turns import OPUS, SONNET, STAGE, turn
from tests.support.upstream import Raw, in_order
from tests.web.sample import usual_rows

TEAM = f"[server.auth]\n{STAGE}"
PIPED = '{"session_id": "s"}'
COMMANDS = ("why", "stats", "top", "status", "force --clear", "export", "compare", "ui --no-open")
BAD_ARGUMENTS = {
    "why": [{"session": 1}, {"session": "a\0"}, {"projects": "a"}, {"session": "a" * 1001}],
    "stats": [{"by": "1;DROP"}, {"since": -1}, {"since": 1e300}, {"since": "7d"}],
    "export": [{"after": [1]}, {"after": [0, 2**63]}, {"span_type": "x"}],
    "compare": [{"name": []}],
    "statusline": [{"session_hash": {}}],
    "force": [{}, {"model": ""}, {"model": None, "session": ""}, {"model": "claude-auto"}],
    "ui": [{"once": "yes"}],
    "status": [b"[]", b"\xff", b"[" * 5000],
}


def check_the_output_is_the_owners(ann):
    """Every row is Ann's, so the owner sees the same ones."""
    since = time.strftime("--since=%Y-%m-%d", time.localtime(time.time() - 5 * 86400))
    for words in (
        "why --session s0",
        "why --session 0000",
        "statusline",
        *(f"stats {since} --by {by}" for by in ("session", "day", "source")),
        f"stats {since} --project shop --json",
        "compare",
        f"compare {since} --json",
        "compare trail",
        "export",
        f"export {since} --format csv --span-type turn",
    ):
        own, remote = (run(*words.split(), stdin=PIPED) for run in (shunt, ann.shunt))
        assert own.out or own.err
        if "--json" in words:
            own, remote = (json.loads(each.out, parse_float=rounded) for each in (own, remote))
        assert remote == own, words
    # It tells of the turn's age, which moves on.
    assert ann.shunt("why").out.splitlines()[1:] == shunt("why").out.splitlines()[1:]


def rounded(number):
    return round(float(number), 6)


def check_days_are_the_members(ann):
    def days(run, zone):
        with patch.dict(os.environ, TZ=zone):
            time.tzset()
            found = run("stats", "--by", "day", "--since", "all", "--json").json["groups"]
        time.tzset()
        return [(group["key"], group["calls"]) for group in found]

    east, west = "AAA-13:45", "BBB+11"
    assert days(ann.shunt, east) == days(shunt, east) != days(shunt, west) == days(ann.shunt, west)


def check_live_commands(ann):
    status = ann.shunt("status").out
    assert f"running at {ann.daemon.url} (up " in status
    assert ("Client: ann\n" in status, "Config" in status, hashed("s") in status) == (1, 0, 1)
    assert f"{hashed('s')}  claude-auto -> {OPUS}" in ann.shunt("top").out
    forced = ann.shunt("force", "sonnet", "--session", hashed("s")[:5])
    assert forced.out == f"Routed turns of session {hashed('s')[:5]} go to {SONNET}\n"
    assert ann.turn(turn(), session="s").route == (SONNET, "forced")
    assert "did you mean" in ann.shunt("force", "opsu").err
    assert ann.shunt("force", "no-such-model").err.endswith(f"use one of {OPUS}, {SONNET}\n")
    assert "does not name" in ann.shunt("force", "claude-opus-7-1").err
    assert ann.shunt("force", "--clear").out == "Routing all sessions again\n"
    assert ann.turn(turn(), session="s").route[1] != "forced"
    doctor = ann.shunt("doctor", "--json").json
    assert [(each["level"], each["subject"]) for each in doctor["findings"]] == [
        ("ok", subject) for subject in ("daemon", "token", "client")
    ]
    assert '"ann", a member' in doctor["findings"][1]["message"]


def check_a_status_line_waits_for_no_report(ann, reporting):
    reporting.suspend()
    waiting = ann.daemon.open({}, "/team/export", ann.headers)
    assert "est. saved" in ann.shunt("statusline", stdin=PIPED).out
    reporting.resume()
    assert waiting.getresponse().status == 200
    waiting.close()


def test_a_members_commands_work_as_the_owners_do(serve, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # More than a page of them have one time.
    ties = (row(time=1e9, session=None, output_tokens=n) for n in range(PAGE_ROWS + 1))
    record(*(each._replace(client="ann") for each in (*usual_rows(), *ties)))
    paths.default_config().write_text(TEAM)
    ann = Member("ann")
    ann.daemon = serve(TEAM)
    for steps in ([], ["Bash!"] * 4, ["Bash!"] * 4 + ["Read"]):
        ann.turn(turn(*steps), session="s")
    ann.daemon.rows(180 + PAGE_ROWS + 4)
    for route, cases in BAD_ARGUMENTS.items():
        for body in cases:
            assert ann.daemon.post(body, f"/team/{route}", ann.headers).status == 400, body
    assert ann.ask("why", session="\ud800").status == 404
    [reporting] = query_processes()
    check_the_output_is_the_owners(ann)
    check_days_are_the_members(ann)
    check_a_status_line_waits_for_no_report(ann, reporting)
    check_live_commands(ann)

    paths.ledger_file().rename(paths.ledger_file().with_name("moved"))
    paths.ledger_file().mkdir()
    refused = ann.shunt("export", "--format", "csv")
    assert (refused.code, refused.out, "ledger.db" in refused.err) == (1, "", False)
    assert "cannot use its store" in refused.err
    assert ann.token not in ann.daemon.log


def test_a_daemon_with_no_tokens_has_no_members(serve, monkeypatch):
    record(row())
    daemon = serve()
    for route in BAD_ARGUMENTS:
        assert daemon.post({"model": None}, f"/team/{route}").status == 403
    monkeypatch.setenv("SHUNT_URL", daemon.url)
    assert shunt("stats", "--json")[::2] == (0, "")
    monkeypatch.setenv("SHUNT_TOKEN", "any")
    assert "no [server.auth]" in shunt("stats").err
    assert "no [server.auth]" in shunt("doctor").out
    assert query_processes() == set()


def test_a_command_says_when_it_is_about_this_machine(home, upstreams, monkeypatch):
    server = upstreams(in_order(Raw(401, b"{}")), strict=False)
    monkeypatch.setenv("SHUNT_URL", server.url)
    assert "needs a valid token in $SHUNT_TOKEN" in shunt("stats").err
    record(row())
    local = shunt("stats", "--json")
    assert (local.json["calls"], "set $SHUNT_TOKEN" in local.err) == (1, True)
    monkeypatch.setenv("SHUNT_TOKEN", "token")
    for words in (f"report --out {home}/a.html", "logs", "routes", "stop"):
        assert "about this machine" in shunt(*words.split()).err
    for words in ("token list", "import calls.csv"):
        assert shunt(*words.split()).err.startswith("error:")
    assert len(server.requests) == 1


def shunt_error(status, message):
    return Raw(status, json.dumps({"type": "error", "error": {"message": message}}).encode())


def cut_short(handler):
    handler.send(Raw(200, b"{", {"content-length": "9"}))
    handler.cut()


WRONG_TYPES = dict.fromkeys(("turn", "groups", "comparison", "rows", "sessions", "latest"), 7)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (shunt_error(404, "shunt has no route POST /team/x"), "too old"),
        (Raw(404, b"<html>"), "not the address of a shunt"),
        (Raw(200, b"[" * 5000), "not the address of a shunt"),
        (cut_short, "broke off"),
        (Raw(502, b"<html>"), "answered 502"),
        (Raw(307, b"", {"location": "/elsewhere"}), "does not follow"),
        (Raw(200, json.dumps(WRONG_TYPES).encode()), "cannot read"),
        (shunt_error(400, "\x1b[2J not\nthe-token"), "?[2J not $SHUNT_TOKEN"),
    ],
)
def test_a_wrong_server_gives_one_clear_line(upstreams, monkeypatch, answer, said):
    server = upstreams(in_order(answer), strict=False)
    monkeypatch.setenv("SHUNT_URL", server.url)
    monkeypatch.setenv("SHUNT_TOKEN", "the-token")
    monkeypatch.setenv("COLUMNS", "200")
    for words in COMMANDS:
        result = shunt(*words.split())
        assert (result.code, result.out, result.err.count("\n")) == (1, "", 1), words
        assert said in result.err, words
    line = shunt("statusline", stdin=PIPED)
    assert (line.code, said in line.out) == (0, True)
    assert len(server.requests) == len(COMMANDS) + 1
    assert shunt("doctor").code == 1


def test_doctor_compares_versions(serve, upstreams, monkeypatch):
    tables = serve().get("/routes").json | {"token_header": "x-shunt-token"}
    status = {"client": "root", "admin": True, "version": "99", "forced": {"all": None}}
    routes, newer = (Raw(200, json.dumps(each).encode()) for each in (tables, status))
    older = shunt_error(404, "shunt has no route POST /team/status")
    server = upstreams(in_order(routes, newer, routes, older), strict=False)
    for name, value in (("SHUNT_URL", server.url), ("SHUNT_TOKEN", "token"), ("COLUMNS", "200")):
        monkeypatch.setenv(name, value)
    report = shunt("doctor").out
    assert ("an admin" in report, f"99, and this command {__version__}" in report) == (True, True)
    assert "older version" in shunt("doctor").out


@pytest.mark.parametrize("command", ["statusline", "status"])
def test_the_quick_commands_load_nothing_heavy(upstreams, command):
    server = upstreams(in_order(Raw(200, b'{"latest": null, "windows": []}')), strict=False)
    variables = {"SHUNT_URL": server.url, "SHUNT_TOKEN": "t", "PYTHONPROFILEIMPORTTIME": "1"}
    result = installed(command, input=PIPED, env=os.environ | variables)
    loaded = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert ("shunt.control.remote" in loaded, len(server.requests)) == (True, 1)
    assert not loaded & {"trio", "pydantic", "rich", "msgspec", "typer", "psycopg"}


def member_of_a_shared_store(serve, postgres_url):
    config = f'{TEAM}[store]\nurl = "{postgres_url}"\n'
    paths.default_config().write_text(config)
    ann = Member("ann")
    ann.daemon = serve(config)
    return ann


@pytest.mark.real
def test_a_status_line_has_the_turn_that_has_just_ended(serve, postgres_url):
    ann = member_of_a_shared_store(serve, postgres_url)
    ann.ask("statusline")
    for session in "abc":
        ann.turn(turn(), session=session)
        assert ann.ask("statusline", session_hash=hashed(session)).json["latest"]


def test_a_mistake_in_the_address_is_named(serve, monkeypatch):
    daemon = serve()
    monkeypatch.setenv("SHUNT_TOKEN", "token")
    for url, said in (
        (f"{daemon.url}/v1", "has a path"),
        (daemon.url.replace("//", "//ann:secret@"), "a user or password"),
    ):
        monkeypatch.setenv("SHUNT_URL", url)
        assert (said in shunt("stats").err, said in shunt("doctor").out) == (True, True)


def test_check_and_doctor_name_a_missing_postgres_extra(anthropic, monkeypatch):
    monkeypatch.setattr("shunt.config.extra.find_spec", lambda _: None)
    paths.default_config().write_text('[store]\nurl = "${SHUNT_DATABASE_URL}"\n')
    checked = shunt("check", "--strict")
    assert (checked.code, "`postgres` extra" in checked.err) == (0, True)
    assert "`postgres` extra" in shunt("doctor").out


@pytest.mark.real
def test_a_member_is_told_of_an_outage_once(serve, postgres, postgres_url):
    ann = member_of_a_shared_store(serve, postgres_url)
    with postgres.stopped():
        eventually(lambda: shunt("status", "--json").json["tokens_error"])
        eventually(lambda: not ann.ask("status").json["store"]["up"])
        shown = ann.shunt("status").out
    assert ("cannot be reached" in shown, "Tokens" in shown) == (True, False)
