"""The real clients, against servers that differ from their own vendor's."""

import json

import pytest

from shunt.config.presets import PRESETS
from shunt.config.starter import starter_text
from tests.support import clients
from tests.support.upstream import Raw, Reply, in_order
from tests.support.vendors import chat_stream, start_vendor, vendor_config

TOO_LONG = "This model's maximum context length is 4096 tokens."


def starter(preset, server):
    return starter_text(preset).replace(PRESETS[preset].base_url, server.url)


def test_claude_codes_first_turn_fits_the_vllm_presets_window(serve, claude, upstreams, anthropic):
    vllm = start_vendor(upstreams, "vllm", Reply("Hello."))
    serve(starter("vllm", vllm))
    assert claude("hi") == "Hello."
    assert (vllm.refusals, anthropic.requests) == ([], [])


@pytest.mark.real
def test_claude_code_keeps_replies_apart_when_the_server_reuses_an_id(serve, claude, upstreams):
    def runs(word):
        function = {"name": "Bash", "arguments": json.dumps({"command": f"echo {word}"})}
        return chat_stream({"tool_calls": [{"index": 0, "id": word, "function": function}]})

    ollama = upstreams()
    turns = in_order(runs("one"), runs("two"), chat_stream({"content": "Finished."}))
    ollama.script = lambda request: turns(request) if "tools" in request.json else Reply("{}")
    serve(starter("ollama", ollama))
    assert claude("do the task") == "Finished."
    history = [
        m for m in ollama.requests[-1].json["messages"] if m["role"] in ("assistant", "tool")
    ]
    assert [message["role"] for message in history] == ["assistant", "tool"] * 2
    assert [message["content"][:3] for message in history[1::2]] == ["one", "two"]


@pytest.mark.parametrize("kind", [pytest.param("responses", marks=pytest.mark.real), "chat"])
def test_codex_compacts_after_another_vendors_overflow(serve, upstreams, tmp_path, kind):
    overflow = Raw(400, {"error": {"message": TOO_LONG, "type": "BadRequestError", "code": 400}})
    server = upstreams(in_order(overflow, Reply("A summary."), Reply("Finished.")))
    daemon = serve(vendor_config(server, None, "small", kind))
    failed = clients.run_codex(daemon.url, "other", "do the task", tmp_path)
    assert "ran out of room" in failed.stderr
    # Codex ends the turn that overflowed, and compacts before the next one.
    command = [*failed.args[:-1], "resume", "--last", "go on"]
    resumed = clients.run_client(command, tmp_path, clients.codex_environment(tmp_path / "home"))
    assert (resumed.stdout.strip(), "context compacted" in resumed.stderr) == ("Finished.", True)
