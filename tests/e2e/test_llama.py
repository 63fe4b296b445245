"""A real local model behind the daemon. It proves the wire formats, and not the answers."""

import pytest

from tests.support import sdks
from tests.support.judges import CAPABILITY, CUSTOM
from tests.support.llama import MODEL, llama_server
from tests.support.turns import entry, turn

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def llama():
    with llama_server() as url:
        yield url


def local(url, kind, model):
    table = f'[[upstreams]]\nname = "local"\nkind = "{kind}"\nbase_url = "{url}"\nauth = "none"\n'
    return table + entry(model, local=MODEL)


@pytest.mark.parametrize("kind", sdks.KINDS)
@pytest.mark.parametrize("client", sdks.KINDS)
def test_it_serves_each_client(serve, llama, kind, client):
    daemon = serve(local(llama, kind, "small") + "limits = { max_output_tokens = 16 }\n")
    for stream in [False] if kind == client == "responses" else [True, False]:
        answer = sdks.ask(client, daemon.url, "small", "Say hello.", stream=stream, tools=False)
        assert (answer.model, bool(answer.text.strip())) == ("small", True)
        assert answer.tokens[0] > 0 < answer.tokens[2] <= 16


def test_its_responses_stream_is_relayed(serve, llama):
    """Its events have no indexes, so the SDK's accumulator fails on them even without shunt."""
    daemon = serve(local(llama, "responses", "small"))
    asked = {"model": "small", "input": "Say hello.", "stream": True, "max_output_tokens": 16}
    *events, last = daemon.post(asked, "/v1/responses").events
    text = "".join(event.get("delta", "") for event in events)
    assert (last["type"], last["response"]["model"]) == ("response.completed", "small")
    assert last["response"]["output"][0]["content"][0]["text"] == text != ""


@pytest.mark.parametrize("config", [CAPABILITY, CUSTOM], ids=["capability", "custom"])
def test_it_judges(serve, llama, config):
    # llama-server holds a reply to its schema only on Chat Completions.
    bounds = "judge_timeout_ms = 25000\nmax_output_tokens = 150\n"
    daemon = serve(config + bounds + local(llama, "chat", "judge"))
    sources = (daemon.post(turn(task="Rename x to y.")).route[1] for _ in range(8))
    # So small a model can ramble past its limit, or give a number out of range.
    assert "llm-classifier" in sources, daemon.get("/metrics").body.decode()
