"""Each API's official SDK against each kind of upstream."""

import anthropic as anthropic_sdk
import openai
import pytest

from tests.support import sdks
from tests.support.judges import ADVISOR, CAPABILITY, chance, with_judge
from tests.support.turns import OPUS, SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Reply, cut_after, error, frames, in_order

MODELS = {"anthropic": SONNET, "responses": "gpt-5.5", "chat": "gpt-5.5"}
STOPS = {
    "anthropic": ("tool_use", "max_tokens"),
    "responses": ("completed", "incomplete"),
    "chat": ("tool_calls", "length"),
}
CALLS = [("Read", {"path": "caf\xe9"}), ("Read", {})]

each_client = pytest.mark.parametrize("client", sdks.KINDS)
each_kind = pytest.mark.parametrize("kind", sdks.KINDS)


@pytest.fixture
def work(upstreams):
    return upstreams()


def tiers(work, kind):
    return keyed("work", work, kind) + entry(SONNET, work=MODELS[kind]) + entry(OPUS, work="big")


@each_client
@each_kind
def test_a_stream_adds_up_to_the_whole_reply(serve, work, client, kind):
    daemon = serve(STAGE + tiers(work, kind))
    replies = Reply("Two reads.", CALLS, "hmm"), Reply("Cut sh", stop="max_tokens")
    for reply, stop in zip(replies, STOPS[client], strict=True):
        work.script = in_order(reply)
        expected = ("claude-auto", reply.text, list(reply.calls), stop, (1020, 900, 30))
        for stream in (True, False):
            assert sdks.ask(client, daemon.url, "claude-auto", stream=stream) == expected
    tokens = {
        (r["input_tokens"], r["cache_read_tokens"], r["output_tokens"]) for r in daemon.rows(4)
    }
    assert (tokens, work.refusals) == ({(120, 900, 30)}, [])


@each_client
@each_kind
def test_errors_reach_each_sdk_as_errors(serve, work, client, kind):
    daemon = serve(STAGE + tiers(work, kind))
    work.script = lambda request: error(request, 429, "Slow down")
    with pytest.raises((anthropic_sdk.RateLimitError, openai.RateLimitError), match="Slow down"):
        sdks.ask(client, daemon.url, "claude-auto", stream=True)
    work.script = in_order(cut_after(2))
    if client == "responses":
        last = daemon.post({"model": "claude-auto", "input": "Hi", "stream": True}, "/v1/responses")
        assert last.events[-1]["type"] == "response.failed"
    else:
        with pytest.raises((anthropic_sdk.APIError, openai.APIError)):
            sdks.ask(client, daemon.url, "claude-auto", stream=True)


@each_client
@each_kind
def test_judged_and_held_turns_work_in_each_pairing(serve, work, judge, client, kind, stream):
    judge.script = in_order(chance(1), Reply("REDO Try harder."))
    work.script = in_order(Reply("Easy"), Reply("Draft", thinking="hm"), Reply("Better"))
    daemon = serve(with_judge(CAPABILITY, judge) + tiers(work, kind))
    assert sdks.ask(client, daemon.url, "claude-auto", stream=stream).text == "Easy"
    daemon.reload(with_judge(ADVISOR, judge) + tiers(work, kind))
    assert sdks.ask(client, daemon.url, "claude-auto", stream=stream).text == "Better"
    assert (b"Try harder." in work.requests[-1].body, work.refusals) == (True, [])


def test_both_sdks_list_the_models(serve):
    url = serve().url
    listed = anthropic_sdk.Anthropic(base_url=url, api_key="dummy").models.list()
    assert [(model.id, model.display_name) for model in listed] == [
        ("claude-auto", "Auto (shunt)"),
        ("codex-auto", "Auto for Codex (shunt)"),
    ]
    listed = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy").models.list()
    assert [model.id for model in listed] == ["claude-auto", "codex-auto"]


def test_a_token_count_for_an_openai_style_model_is_estimated_here(serve, work):
    response = serve(STAGE + tiers(work, "chat")).post(
        turn(task="x" * 4000), "/v1/messages/count_tokens"
    )
    assert 1000 <= response.json["input_tokens"] <= 1100
    assert not work.requests


def test_an_overflow_elsewhere_makes_claude_code_compact(serve, work):
    work.script = lambda request: error(request, 400, "Your input exceeds the context window")
    response = serve(STAGE + tiers(work, "responses")).post(turn())
    assert (response.status, response.json["error"]["type"]) == (400, "invalid_request_error")
    assert response.error.startswith("prompt is too long")


def test_a_provider_side_tool_is_dropped_routed_around_or_refused(serve, work):
    search = {"type": "web_search_20250305", "name": "web_search"}
    daemon = serve(STAGE + keyed("work", work, "chat") + entry(SONNET, work="gpt-5.5"))
    assert daemon.post(turn(tools=[*turn()["tools"], search])).route[0] == SONNET
    assert daemon.log.count("dropped for work: web_search_20250305 tool") == 1
    assert daemon.post(turn(tools=[search])).route == (OPUS, "fit")
    refused = daemon.post(turn(model=SONNET, tools=[search]))
    assert (refused.status, "web_search" in refused.error) == (400, True)


@pytest.mark.parametrize("kind", ["responses", "anthropic"])
def test_another_vendors_reasoning_returns_only_to_its_own_account(serve, work, anthropic, kind):
    def config(key):
        return keyed("work", work, kind, key) + entry("theirs", work="gpt-5.5")

    work.script = in_order(Reply("Hi", thinking="my reasoning"))
    daemon = serve(config("first-key"))
    body = turn(model="theirs", thinking={"type": "adaptive"})
    reply = {"role": "assistant", "content": daemon.post(body).json["content"]}
    body["messages"] += [reply, {"role": "user", "content": "More"}]
    daemon.post(body)
    daemon.post(body | {"model": OPUS})
    daemon.reload(config("second-key"))
    daemon.post(body)
    sent = [work.requests[1], anthropic.requests[0], work.requests[2]]
    assert [b"my reasoning" in request.body for request in sent] == [True, False, False]
    assert work.refusals + anthropic.refusals == []


def test_the_codex_endpoint_has_a_table_of_its_own(serve, work):
    table = '[server.codex_endpoint]\nprovider = "work"\n'
    renamed = 'routes = [{ model = "fast", upstream_model = "gpt-5.5" }]\n'
    daemon = serve(table + renamed + STAGE + keyed("work", work, "responses"))
    for model in ("fast", "claude-auto"):
        response = daemon.post({"model": model, "input": "Hi"}, "/v1/responses")
        assert (response.json["model"], response.route) == (model, (None, None))
    assert [request.model for request in work.requests] == ["gpt-5.5", "claude-auto"]


@each_kind
@pytest.mark.parametrize("as_blocks", [True, False])
def test_another_vendor_gets_the_prompt_without_the_attribution_line(serve, work, kind, as_blocks):
    system = "x-anthropic-billing-header: cc_version=2\nBe brief."
    if as_blocks:
        system = [{"type": "text", "text": line} for line in system.splitlines()]
    daemon = serve(keyed("work", work, kind) + entry("theirs", work="glm-5"))
    assert daemon.post(turn(model="theirs", system=system)).status == 200
    sent = work.requests[0].body
    assert (b"billing" in sent, sent.count(b'"Be brief."')) == (False, 1)


@pytest.mark.parametrize(
    ("kind", "path"), [("responses", "/v1/responses"), ("chat", "/v1/chat/completions")]
)
def test_a_relayed_stream_goes_on_past_an_event_that_is_no_json(serve, work, kind, path):
    odd = b"event: heartbeat\ndata: alive\n\n"

    def answer(handler):
        first, *rest = frames(handler.received, Reply("Hello"))
        handler.start_stream()
        handler.write([first, odd, *rest])
        handler.end_stream()

    work.script = in_order(answer)
    field = "input" if kind == "responses" else "messages"
    body = {"model": "claude-auto", field: [{"role": "user", "content": "Go"}], "stream": True}
    daemon = serve(STAGE + tiers(work, kind))
    assert odd in daemon.post(body, path).body
    assert daemon.rows(1)[0]["output_tokens"] == 30


def responses_history(call_id):
    return [
        {"type": "function_call", "call_id": call_id, "name": "Read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": call_id, "output": "text"},
    ]


def chat_history(call_id):
    call = {"id": call_id, "type": "function", "function": {"name": "Read", "arguments": "{}"}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": "text"},
    ]


@pytest.mark.parametrize(
    ("kind", "path", "field", "exchange"),
    [
        ("responses", "/v1/responses", "input", responses_history),
        ("chat", "/v1/chat/completions", "messages", chat_history),
    ],
)
def test_a_relayed_history_gets_call_ids_that_its_upstream_takes(
    serve, work, kind, path, field, exchange
):
    daemon = serve(STAGE + tiers(work, kind))
    history = [{"role": "user", "content": "Go"}]
    for call_id in ("call_0", "call_0", "x" * 70, "x" * 71):
        history += exchange(call_id)
        daemon.post({"model": "claude-auto", field: history}, path)
    first, *_, before, last = (request.json[field] for request in work.requests)
    assert (work.refusals, first, last[: len(before)]) == ([], history[:3], before)


def test_a_background_reply_is_refused_before_it_is_paid_for(serve, upstreams):
    work = upstreams()
    daemon = serve(keyed("work", work, "responses") + entry("m", work="small"))
    response = daemon.post({"model": "m", "input": "Hi", "background": True}, "/v1/responses")
    assert (response.status, "`background`" in response.error, work.requests) == (400, True, [])
