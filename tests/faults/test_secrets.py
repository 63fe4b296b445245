"""No credential, prompt, reply or raw id is kept or shown, however a turn goes."""

import json
from itertools import product

import pytest

from shunt.control import client
from tests.faults import misdeeds
from tests.faults.kinds import KINDS, PATHS, body_for, config, content_judge
from tests.faults.test_clients import answer_on
from tests.support.turns import SONNET
from tests.support.upstream import Raw, Reply, error, frames, in_order

KEY, LOGIN, TOKEN = "MARKED-upstream-key", "MARKED-callers-login", "MARKED-client-token"
PROMPT, SESSION, ANSWER = "MARKED-prompt", "MARKED-session", "MARKED-answer"
HEADERS = {
    **dict.fromkeys(["x-api-key", "cookie"], LOGIN),
    **dict.fromkeys(["x-claude-code-session-id", "session-id"], SESSION),
    **dict.fromkeys(["x-claude-code-agent-id", "thread-id"], f"{SESSION}-agent"),
    "x-shunt-token": TOKEN,
}
# The last is passed through, with the caller's own login.
EVERY_KIND = [*KINDS, ("anthropic", "staged"), ("anthropic", "escalating"), ("anthropic", SONNET)]


def quoting(status):
    return lambda request: error(request, status, f"{request.credential} may not say {PROMPT}")


def quoting_in_a_reply(request):
    problem = {"type": "api_error", "message": f"{request.credential} may not say {PROMPT}"}
    event = json.dumps({"type": "error", "error": problem}).encode()
    if not request.json.get("stream"):
        return Raw(200, event)
    stream = frames(request, Reply("ok"))[0] + b"event: error\ndata: %b\n\n" % event
    return Raw(200, stream, {"content-type": "text/event-stream"})


def echoing(handler):
    handler.wfile.write(f"{handler.received.credential} {PROMPT}\r\n\r\n".encode())
    handler.cut()


# In the first of these, the client is meant to get the upstream's words.
SPOKEN = {
    "a reply": in_order(Reply(ANSWER, [("Read", {"path": ANSWER})], ANSWER)),
    "broken arguments": in_order(Reply(ANSWER, [("Read", "{" + ANSWER)])),
    **{f"a {status}": quoting(status) for status in (400, 401, 429, 500)},
    "an error in a 200": quoting_in_a_reply,
}
BROKEN = {
    "an echo": in_order(echoing),
    "text for JSON": lambda request: Raw(200, f"{request.credential} {PROMPT}"),
    "reset": in_order(misdeeds.UNANSWERED["reset"]),
    "cut": in_order(misdeeds.BROKEN_OFF["cut"]),
}


@pytest.fixture
def daemon(serve, provider, judge, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", f"ann:{TOKEN}")
    judge.script = lambda request: content_judge(request, PROMPT)
    return serve(config(provider, judge, "[server.auth]\n", key=KEY))


def every_turn(daemon):
    for (api, model), stream in product(EVERY_KIND, (True, False)):
        body = body_for(api, model, PROMPT, stream=stream)
        body["instructions" if api == "responses" else "system"] = PROMPT
        yield daemon.post(body, f"{PATHS[api]}?key={LOGIN}", HEADERS)
    yield daemon.post(body_for("anthropic", "plain", PROMPT), "/v1/messages/count_tokens", HEADERS)


def shown(response):
    return f"{response.headers} {response.body}"


def assert_nothing_is_kept(daemon, home, capfd):
    metrics = daemon.get("/metrics", HEADERS).body.decode()
    preview = daemon.post(body_for("anthropic", "staged", PROMPT), "/v1/route", HEADERS)
    routes = daemon.get("/routes", HEADERS)
    assert ("shunt_requests_total" in metrics, preview.status, routes.status) == (True, 200, 200)
    assert "MARKED" not in f"{metrics} {shown(preview)} {shown(routes)} {client.call('status')}"
    daemon.stop()
    kept = {file.name: file.read_bytes() for file in home.iterdir() if file.suffix != ".toml"}
    assert b"anthropic-api" in kept["ledger.db"] and b"-> plain" in kept["shunt.log"]
    assert [name for name, content in kept.items() if b"MARKED" in content] == []
    assert "MARKED" not in str(capfd.readouterr())


@pytest.mark.parametrize("name", SPOKEN | BROKEN)
def test_whatever_the_upstream_answers(daemon, provider, anthropic, home, capfd, name):
    provider.script = anthropic.script = (SPOKEN | BROKEN)[name]
    for response in every_turn(daemon):
        assert (KEY if name in SPOKEN else "MARKED") not in shown(response)
    assert {request.credential for request in provider.requests} == {KEY}
    assert {request.credential for request in anthropic.requests} == {LOGIN}
    assert all(PROMPT.encode() in request.body for request in provider.requests)
    assert_nothing_is_kept(daemon, home, capfd)


def test_whatever_the_judge_answers(daemon, judge, home, capfd):
    for number, script in enumerate((SPOKEN | BROKEN).values()):
        judge.script = script
        judge.requests.clear()
        for model in ("judged", "held", "escalating"):
            headers = HEADERS | {"x-claude-code-session-id": f"{SESSION}-{number}"}
            response = daemon.post(body_for("anthropic", model, PROMPT), headers=headers)
            assert "MARKED" not in shown(response)
        assert sum(PROMPT.encode() in request.body for request in judge.requests) >= 3
    assert_nothing_is_kept(daemon, home, capfd)


def test_whatever_shunt_refuses(daemon, home, capfd):
    sound = body_for("anthropic", "plain", PROMPT)
    assert daemon.post(sound, headers=HEADERS).status == 200
    refused = [
        *(daemon.post(b'{"a": %b}' % PROMPT.encode(), path, HEADERS) for path in PATHS.values()),
        daemon.post(json.dumps(PROMPT).encode(), headers=HEADERS),
        daemon.post(sound | {"model": [PROMPT]}, headers=HEADERS),
        daemon.post(sound, headers=HEADERS | {"x-shunt-token": "MARKED-wrong-token"}),
        daemon.post(sound, headers=HEADERS | {"content-encoding": "gzip"}),
        daemon.post(sound, headers=HEADERS | {"origin": "https://MARKED.example.com"}),
        daemon.post(sound, f"/nowhere?key={LOGIN}", HEADERS),
        daemon.post(sound, "/_shunt/status", {"x-shunt-secret": TOKEN}),
        daemon.post(body_for("chat", "plain", PROMPT, n=2), PATHS["chat"], HEADERS),
        daemon.post(body_for("responses", SONNET, PROMPT), PATHS["responses"], HEADERS),
    ]
    with daemon.connect() as connection:
        connection.sendall(f"POST /v1/messages HTTP/1.1\r\nx-api-key {LOGIN}\r\n\r\n".encode())
        refused.append(answer_on(connection))
    for response in refused:
        assert 400 <= response.status < 500
        assert "MARKED" not in shown(response)
    assert_nothing_is_kept(daemon, home, capfd)
