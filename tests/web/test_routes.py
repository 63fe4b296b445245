"""The routes under /ui: who gets in, and what happens when something is wrong."""

import time
from unittest.mock import patch

import pytest

from shunt.config import paths
from shunt.control import client
from shunt.daemon.dashboard_auth import KEY_SECONDS, DashboardAuth
from tests.support.cli import installed, shunt
from tests.support.daemon import Client, eventually
from tests.support.ledger import record, row
from tests.support.process import query_processes
from tests.support.turns import SONNET, turn
from tests.support.upstream import Handler, in_order

PATHS = ("/ui", "/ui/", "/ui/projects", "/ui/sessions", "/ui/sessions/a", "/ui/evidence", "/ui/x")


def path_with_key(daemon, *options):
    return shunt("ui", *options).out.strip().removeprefix(daemon.url)


def cookie_of(response):
    return {"cookie": response.headers["set-cookie"].partition(";")[0]}


def sign_in(daemon):
    return cookie_of(daemon.get(path_with_key(daemon, "--no-open")))


def test_only_a_key_from_the_command_opens_it(serve, anthropic, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:token-of-ann")
    daemon = serve('[server.auth]\ntokens_env = "SHUNT_CLIENT_TOKENS"')
    for path in (*PATHS, "/ui?key=guess"):
        refused = daemon.get(path, {"x-api-key": "token-of-ann", "cookie": "é=;;"})
        assert (refused.status, b"shunt ui" in refused.body) == (401, True)
    assert daemon.post({}, "/_shunt/ui").status == 403
    assert query_processes() == set()

    address = path_with_key(daemon, "--no-open")
    traded = daemon.get(address)
    assert (traded.status, traded.headers["location"]) == (303, "/ui")
    assert {"HttpOnly", "SameSite=Strict", "Path=/ui"} <= {
        *traded.headers["set-cookie"].split("; ")
    }
    cookie = cookie_of(traded)
    page = daemon.get("/ui", {"cookie": f"other={{a b}}; {cookie['cookie']}"})
    policy = page.headers["content-security-policy"]
    assert (page.status, page.headers["cache-control"]) == (200, "no-store")
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "*" not in policy

    for foreign in ({"host": "evil.example"}, {"origin": "https://evil.example"}):
        assert [daemon.get(path, cookie | foreign).status for path in ("/ui", address)] == [403] * 2
    assert daemon.post({}, "/ui", cookie).status == 405
    assert daemon.post({}, "/_shunt/stop", cookie).status == 403
    assert daemon.get("/metrics", cookie).status == 401
    assert anthropic.requests == []

    with patch("webbrowser.open", side_effect=ValueError("No closing quotation")):
        assert "$BROWSER" in shunt("ui").err
    with patch("webbrowser.open") as opened:
        once = path_with_key(daemon)
    opened.assert_called_once_with(daemon.url + once)
    assert [daemon.get(once).status, daemon.get(once).status] == [303, 401]
    assert daemon.get(once, cookie).status == 303

    daemon.stop()
    assert query_processes() == set()
    secrets = (address.partition("=")[2], cookie["cookie"].partition(".")[2])
    stored = b"".join(file.read_bytes() for file in paths.state_folder().iterdir())
    assert [secret for secret in secrets if secret.encode() in stored] == []


def test_keys_and_cookies_expire_and_cannot_be_forged(monkeypatch):
    clock = [time.time()]
    monkeypatch.setattr("time.time", lambda: clock[0])
    auth = DashboardAuth("secret", 1)
    key = auth.new_key(once=False)
    cookie = auth.redeem(key).partition(";")[0]
    assert DashboardAuth("secret", 1).accepts(cookie)
    assert not DashboardAuth("that of a later start", 1).accepts(cookie)
    assert not auth.accepts(cookie.replace("=", "=9"))
    clock[0] += KEY_SECONDS + 1
    assert (auth.redeem(key), auth.accepts(cookie)) == (None, True)
    clock[0] += 7 * 86400
    assert not auth.accepts(cookie)


def test_it_follows_the_daemon_and_explains_what_is_wrong(serve, anthropic):
    def get(path, **headers):
        response = daemon.get(path, cookie | headers)
        return response.status, response.body.decode()

    record(*(row(session=f"{number:012x}") for number in range(51)))
    daemon = serve("")
    cookie = sign_in(daemon)
    for query in ("since=soon", "sort=1;DROP", "show=x", "skip=-1", "skip=1e99", "order=up"):
        assert get(f"/ui/sessions?{query}")[0] == 400
    assert [get(path)[0] for path in ("/ui/x", "/ui/sessions/%00%ff", "/ui/sessions/a/b")] == [
        404
    ] * 3
    assert "No session matches" in get("/ui/sessions?q=%25'%00%ff")[1]
    assert "51 to 51 of 51 sessions" in get("/ui/sessions?skip=50")[1]

    def is_unchanged():
        etag = daemon.get("/ui", cookie).headers["etag"]
        return get("/ui", **{"if-none-match": etag}) == (304, "") and etag

    etag = eventually(is_unchanged)
    anthropic.script = in_order(Handler.reset)
    daemon.post(turn(model=SONNET))
    daemon.rows(52)
    assert "<strong>anthropic</strong> is failing" in get("/ui", **{"if-none-match": etag})[1]

    assert daemon.reload('[[models]]\nid = "claude-new"\nrouter = { type = "noop" }') is None
    assert daemon.reload("[[")
    assert "claude-new" in (routing := get("/ui/routing")[1])
    assert "not in force" in routing

    [process] = query_processes()
    process.kill()
    assert eventually(lambda: get("/ui")[0] == 200)

    paths.ledger_file().unlink()
    paths.ledger_file().write_text("not a database" * 100)
    for suffix in ("-wal", "-shm"):
        paths.ledger_file().with_name(f"ledger.db{suffix}").unlink(missing_ok=True)
    status, text = get("/ui")
    assert (status, "cannot read the ledger" in text) == (503, True)


def test_a_stuck_page_holds_up_no_turn(serve):
    daemon = serve("[server]\nmax_concurrent_requests = 1")
    cookie = sign_in(daemon)
    [process] = query_processes()
    process.suspend()
    waiting = daemon.open(None, "/ui", cookie, method="GET")
    assert daemon.post(turn(model=SONNET)).text == "ok"
    process.resume()
    assert waiting.getresponse().status == 200
    waiting.close()


def test_with_no_daemon_the_command_says_how_to_start_one():
    result = shunt("ui")
    assert (result.code, result.out, "shunt start" in result.err) == (3, "", True)


@pytest.mark.real
def test_the_cookie_outlasts_a_restart_but_not_a_stop(detached):
    def status():
        return Client(client.find()["port"]).get("/ui", cookie).status

    installed("start")
    cookie = sign_in(Client(port := client.find()["port"]))
    assert installed("restart").code == 0
    assert status() == 200
    installed("stop")
    installed("start", "--bind", f"127.0.0.1:{port}")
    assert status() == 401


@pytest.mark.real
def test_the_page_process_ends_when_idle_and_returns_when_asked(serve, monkeypatch):
    monkeypatch.setattr("shunt.daemon.query_process._IDLE_SECONDS", 5)
    daemon = serve()
    cookie = sign_in(daemon)
    [process] = query_processes()
    eventually(lambda: not process.is_running(), 60)
    assert daemon.get("/ui", cookie).status == 200
