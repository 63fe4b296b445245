import json
from functools import cache
from typing import NamedTuple

import anthropic
import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from shunt.wire.json_values import parse_object
from tests.support.shared import DATA, needs_shared
from tests.wire.translation.helpers import (
    accumulate,
    inbound,
    payloads,
    read,
    sdk_completion,
    sdk_response,
    write,
    written,
)

pytestmark = needs_shared


class Holds(NamedTuple):
    stop: str
    # Input, cache read, output.
    usage: tuple[int, int, int]
    calls: tuple = ()
    # A long text is given by its two ends.
    text: str = ""
    thinking: str = ""


SUMS = (("add", {"a": 2, "b": 3}), ("multiply", {"a": 2, "b": 3}))
LABELS = (("lookup_harbor_label", {}), ("lookup_orchard_label", {}))
CITIES = (("get_weather", {"city": "Tokyo"}), ("get_weather", {"city": "Paris"}))
LIST = "+## Shopping Checklist\n+\n" + "".join(
    f"+- [ ] {food}\n" for food in ("Milk", "Bread", "Eggs", "Fresh fruit", "Coffee")
)
EXPECTED = {
    "chat/deepseek-length-inside-second-tool": Holds(
        "max_tokens", (50, 384, 56), (("page_oncall", {"team": "platform"}), ("file_report", {}))
    ),
    "chat/deepseek-reasoning-parallel-tools": Holds(
        "tool_use",
        (87, 256, 92),
        (("read_file_head", {}), ("read_file_tail", {})),
        thinking="The user wants…get the content.",
    ),
    "chat/deepseek-reasoning-text": Holds(
        "end_turn", (6, 0, 212), (), "Hello there! 😊 How can I help you today?", "Hmm,…okay too."
    ),
    "chat/gemini-via-openrouter-parallel-tools": Holds("tool_use", (157, 0, 32), SUMS),
    "chat/gemini3-via-vercel-parallel-tools": Holds("tool_use", (57, 0, 18), SUMS),
    "chat/groq-parallel-tools": Holds("tool_use", (359, 0, 35), LABELS),
    "chat/mistral-content-array-thinking": Holds(
        "end_turn", (31, 0, 66), (), "144", "The user is asking…answer is 144."
    ),
    "chat/ollama-reasoning-tool": Holds(
        "tool_use",
        (195, 0, 140),
        (("weather", {"latitude": "52.5200", "longitude": "13.4050"}),),
        thinking="Okay, the user…should do it.\n",
    ),
    "chat/openai-parallel-tools": Holds(
        "tool_use",
        (149, 0, 60),
        (
            ("GetWeatherArgs", {"city": "Edinburgh", "country": "GB", "units": "c"}),
            ("get_stock_price", {"ticker": "AAPL", "exchange": "NASDAQ"}),
        ),
    ),
    "chat/openai-refusal": Holds("refusal", (79, 0, 11), (), "I'm sorry…that request."),
    "chat/openai-text-usage": Holds("end_turn", (78, 0, 9), (), "The capital of the UK is London."),
    "chat/openrouter-claude-reasoning-details-tool": Holds(
        "tool_use",
        (626, 0, 106),
        (("reasoning_weather", {"city": "Berlin"}),),
        thinking="The user is asking for the weather in Berlin…this parameter.",
    ),
    "chat/snowflake-no-finish-reason": Holds("end_turn", (22, 0, 5), (), "4"),
    "responses/apply-patch-call.reframed": Holds(
        "tool_use",
        (642, 0, 67),
        (("apply_patch", {"type": "create_file", "diff": LIST, "path": "shopping-checklist.md"}),),
    ),
    "responses/chatgpt-backend-completed-without-output": Holds(
        "tool_use", (56, 0, 14), (("ping", {}),)
    ),
    "responses/chatgpt-backend-parallel-calls": Holds("tool_use", (144, 0, 61), CITIES),
    "responses/commentary-phase-then-call": Holds(
        "tool_use", (63, 0, 69), (("get_capital", {"country": "PotatoLand"}),), "I…PotatoLand.”"
    ),
    "responses/deepseek-reasoning-text-call": Holds(
        "tool_use",
        (110, 256, 59),
        (("get_temperature", {"city": "Tokyo"}),),
        thinking="The user asks about temperature in Tokyo. I'll call the tool.",
    ),
    "responses/function-call": Holds(
        "tool_use", (255, 0, 16), (("get_capital", {"country": "France"}),)
    ),
    "responses/incomplete-in-reasoning": Holds("max_tokens", (20, 0, 32)),
    "responses/incomplete-inside-call": Holds("max_tokens", (83, 0, 16), (("add", {}),)),
    "responses/openrouter-raw-reasoning": Holds(
        "end_turn", (78, 0, 37), (), "4", "The user asks…Just answer 4."
    ),
    "responses/reasoning-parallel-calls": Holds("tool_use", (144, 0, 62), CITIES),
    "responses/reasoning-summary-then-text": Holds(
        "end_turn", (36, 0, 51), (), "17", "**Calculating…more clearly."
    ),
    "responses/refusal": Holds("refusal", (43, 0, 11), (), "I'm sorry, I can't assist with that."),
    "responses/text": Holds("end_turn", (21, 0, 3), (), "streamed"),
    "responses/web-search": Holds("end_turn", (1143, 8320, 582), (), "San Francisco…evening. "),
    "anthropic/advisor-server-tool": Holds("end_turn", (2411, 0, 145), (), "The task…is **4**."),
    "anthropic/compaction-cache-usage": Holds("end_turn", (181, 0, 8), (), "Hello! 👋"),
    "anthropic/gateway-usage-in-message-delta": Holds(
        "max_tokens", (32, 0, 16), (), "A solar eclipse…and the Sun,"
    ),
    "anthropic/max-tokens-inside-tool-json": Holds(
        "max_tokens", (450, 0, 124), (("make_file", {}),), "I'll create…for you now."
    ),
    "anthropic/no-content-stop-sequence": Holds("stop_sequence", (18, 0, 1)),
    "anthropic/parallel-tools-no-args": Holds(
        "tool_use", (542, 0, 62), (("pelican_name_generator", {}),) * 2
    ),
    "anthropic/redacted-thinking": Holds("end_turn", (92, 0, 189), (), "I notice…or question?"),
    "anthropic/text-before-thinking": Holds(
        "end_turn", (34, 0, 44), (), "\n\n1. **Captain…**Gullet**", "Brief…names."
    ),
    "anthropic/text-then-parallel-tools": Holds("tool_use", (700, 0, 70), LABELS, "I'll…now!"),
    "anthropic/text": Holds("end_turn", (10, 0, 4), (), "Hello"),
    "anthropic/thinking-text-tool": Holds(
        "tool_use", (609, 0, 104), (("multiply", {"a": 17, "b": 23}),), "Sure!…away!", "The…23."
    ),
    "anthropic/thinking-then-text": Holds(
        "end_turn", (46, 0, 133), (), '1. **Pouch**…"pelican"', "The user…catchy names:"
    ),
    "anthropic/thinking-then-tool": Holds(
        "tool_use", (598, 0, 92), (("fixed_version", {}),), thinking="The user…it returns."
    ),
    "anthropic/tool-search-then-tool": Holds(
        "tool_use",
        (1591, 0, 175),
        (("get_exchange_rate", {"from_currency": "USD", "to_currency": "EUR"}),),
        "Let me search…for you.",
    ),
    "anthropic/web-search-citations": Holds("end_turn", (9447, 0, 114), (), "The latest…2026."),
}
FAILURES = {
    "chat/groq-error-in-stream": ("invalid_request_error", "Tool call validation failed"),
    "chat/openrouter-error-in-stream": ("invalid_request_error", "Token limit reached"),
    "responses/error-then-failed.reframed": ("rate_limit_error", "You exceeded your current quota"),
}
CHAT_FINISH = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


@cache
def recorded(name):
    return (DATA / "streams" / f"{name}.sse").read_bytes()


def events_in(name, chunk_size=10**6):
    data, kind = recorded(name), name.partition("/")[0]
    stream = payloads(*(data[at : at + chunk_size] for at in range(0, len(data), chunk_size)))
    if kind == "anthropic":
        return [json.loads(each) for each in stream if each != b"[DONE]"]
    return read(write(kind).reader, stream)


def assert_holds(expected, text, thinking, calls, usage):
    for found, outline in ((text, expected.text), (thinking, expected.thinking)):
        start, gap, end = outline.partition("…")
        assert (found.startswith(start) and found.endswith(end)) if gap else found == outline
    assert (tuple(calls), usage) == (expected.calls, expected.usage)


def parsed(functions):
    return [(each.name, parse_object(each.arguments) or {}) for each in functions]


def test_every_recording_is_listed():
    files = (DATA / "streams").glob("*/*.sse")
    assert {f"{file.parent.name}/{file.stem}" for file in files} == {*EXPECTED, *FAILURES}


@pytest.mark.parametrize("name", [*EXPECTED, *FAILURES])
def test_where_the_bytes_split_makes_no_difference(name, monkeypatch):
    # A reply's id ends in random digits.
    monkeypatch.setattr("secrets.token_hex", lambda size: "0")
    assert events_in(name, 1) == events_in(name, 7) == events_in(name, 501) == events_in(name)


@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.startswith("anthropic")])
def test_as_messages(name):
    expected = EXPECTED[name]
    message = anthropic.types.Message.model_validate(accumulate(events_in(name)))
    calls = [(block.name, block.input) for block in message.content if block.type == "tool_use"]
    usage = message.usage
    assert_holds(
        expected,
        "".join(block.text for block in message.content if block.type == "text"),
        "".join(block.thinking for block in message.content if block.type == "thinking"),
        calls,
        (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens),
    )
    assert message.stop_reason == expected.stop


@pytest.mark.parametrize("name", EXPECTED)
def test_for_a_chat_client_streamed_and_whole(name):
    client, events = inbound("chat", stream_options={"include_usage": True}), events_in(name)
    whole = ChatCompletion.model_validate_json(client.writer().whole(accumulate(events)))
    for completion in (sdk_completion(written(client, events)), whole):
        (choice,), usage = completion.choices, completion.usage
        cached = usage.prompt_tokens_details.cached_tokens
        assert_holds(
            EXPECTED[name],
            choice.message.content or "",
            getattr(choice.message, "reasoning_content", ""),
            parsed(each.function for each in choice.message.tool_calls or []),
            (usage.prompt_tokens - cached, cached, usage.completion_tokens),
        )
        assert choice.finish_reason == CHAT_FINISH.get(EXPECTED[name].stop, "stop")
        assert completion.model == "auto"


@pytest.mark.parametrize("name", EXPECTED)
def test_for_a_responses_client_streamed_and_whole(name):
    client, events = inbound("responses"), events_in(name)
    whole = Response.model_validate_json(client.writer().whole(accumulate(events)))
    for response in (sdk_response(written(client, events)), whole):
        usage, cached = response.usage, response.usage.input_tokens_details.cached_tokens
        reasoning = [item for item in response.output if item.type == "reasoning"]
        assert_holds(
            EXPECTED[name],
            response.output_text,
            "".join(part.text for item in reasoning for part in item.summary),
            parsed(item for item in response.output if item.type == "function_call"),
            (usage.input_tokens - cached, cached, usage.output_tokens),
        )
        is_cut = EXPECTED[name].stop in ("max_tokens", "refusal")
        assert response.status == ("incomplete" if is_cut else "completed")
        assert response.model == "auto"


@pytest.mark.parametrize("name", FAILURES)
def test_an_error_in_a_stream_is_its_last_event(name):
    kind, words = FAILURES[name]
    events = events_in(name)
    assert events[-1]["error"]["type"] == kind
    assert events[-1]["error"]["message"].startswith(words)
    assert not any(event["type"] == "message_stop" for event in events)
    assert words in json.loads(written(inbound("chat"), events)[-1])["error"]["message"]
    assert words in sdk_response(written(inbound("responses"), events)).error.message
