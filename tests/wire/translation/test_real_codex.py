"""Real Codex against the translators alone, with a strict Claude behind them."""

import json

import pytest

from shunt.wire import jsonio
from shunt.wire import request as wire
from shunt.wire.responses.inbound import ResponsesInbound
from tests.support.clients import run_codex
from tests.support.fake.apis import check, frames
from tests.support.upstream import Raw, Reply, Request, Upstream
from tests.wire.translation.helpers import payloads

PATCH = "*** Begin Patch\n*** Add File: patched.txt\n+hello\n*** End Patch\n"
FAIL = ("exec_command", {"cmd": "touch ran.txt; exit 3"})
GOAL = ("get_goal", {})


@pytest.mark.parametrize(
    ("model", "calls", "files"),
    [
        pytest.param("claude-auto", [FAIL, GOAL], ["ran.txt"], marks=pytest.mark.real),
        (
            "gpt-5.5",
            [FAIL, ("apply_patch", {"input": PATCH}), ("tool_search", {"query": "get goal"}), GOAL],
            ["patched.txt", "ran.txt"],
        ),
    ],
)
def test_codex_finishes_a_task(model, calls, files, tmp_path):
    replies = [Reply("Next.", [each], thinking="hm") for each in calls] + [Reply("All done.")]
    translated = []

    def script(request):
        client = ResponsesInbound(wire.Request(jsonio.split_object(request.body)))
        # Deferred tools are outside the prefix that Claude binds its thinking to.
        loaded = [tool for tool in client.request.get("tools") if not tool.get("defer_loading")]
        body = client.request.replace(model="claude-opus-5-5", max_tokens=99, tools=loaded).encode()
        for_claude = Request("POST", "/v1/messages", {"anthropic-beta": "effort-2025-11-24"}, body)
        check(for_claude)
        events = map(json.loads, payloads(*frames(for_claude, replies[len(translated)])))
        translated.append(for_claude.json)
        writer = client.writer()
        stream = b"".join(writer.feed(event) + client.ping() for event in events)
        return Raw(200, stream, {"content-type": "text/event-stream"})

    with Upstream(script, strict=False) as upstream:
        finished = run_codex(upstream.url, model, "do it", tmp_path)

    assert finished.stdout.strip() == "All done.", finished.stderr
    assert sorted(file.name for file in tmp_path.glob("*.txt")) == files
    blocks = [block for message in translated[-1]["messages"] for block in message["content"]]
    results = [block for block in blocks if block["type"] == "tool_result"]
    assert [block.get("is_error") for block in results] == [True] + [None] * (len(calls) - 1)
    assert "unsupported" not in json.dumps(results)
    assert sum(block["type"] == "thinking" for block in blocks) == len(calls)
