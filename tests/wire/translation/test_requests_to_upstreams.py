import json

import pytest

from shunt.wire.bridge.content import NO_VISION
from shunt.wire.bridge.upstream import TOOL_FAILED
from shunt.wire.errors import ApiError
from shunt.wire.message import NO_RESULT
from shunt.wire.provider_errors import read_error
from tests.wire.translation.helpers import (
    HISTORY_FIELD,
    PNG,
    PNG_URL,
    assistant,
    body_of,
    both,
    call,
    destination,
    dump,
    result,
    sent,
    text,
    tool,
    user,
    write,
)

WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def functions(body):
    return [each.get("function", each) for each in body.get("tools", [])]


def after_call(*answer):
    return [user("go"), assistant(call("a")), user(*answer)]


def test_a_plain_request_for_each_api():
    fields = {
        "system": [text("x-anthropic-billing-header: cc_version=2"), text("A"), text("B")],
        "metadata": {"user_id": "u"},
        "temperature": 0,
        "top_k": 5,
        "stream": True,
    }
    common = {"model": "small", "temperature": 0, "stream": True}
    assert sent("chat", destination(cache_key="s1"), **fields) == common | {
        "messages": [{"role": "system", "content": "A\n\nB"}, {"role": "user", "content": "hi"}],
        "max_tokens": 100,
        "stream_options": {"include_usage": True},
    }
    hi = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "hi"}]}
    assert sent("responses", destination(kind="responses", cache_key="s1"), **fields) == common | {
        "prompt_cache_key": "s1",
        "instructions": "A\n\nB",
        "input": [hi],
        "max_output_tokens": 100,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }


def test_output_limits():
    assert sent("responses", max_tokens=1)["max_output_tokens"] == 16
    assert sent("chat", destination(accepts={"max_output_tokens": 50}))["max_tokens"] == 50
    assert "max_output_tokens" not in sent("responses", max_tokens=None)


@pytest.mark.parametrize("model", ["gpt-5.4-mini", "o3", "openai/gpt-5"])
def test_an_openai_reasoning_model_gets_only_what_it_takes(model):
    body = sent("chat", destination(model=model), temperature=0.5, top_p=0.5, stop_sequences=["x"])
    assert body["max_completion_tokens"] == 100
    assert set(body) == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize(
    ("target", "fields", "effort"),
    [
        (destination(provider="vllm"), {"output_config": {"effort": "low"}}, "low"),
        (destination(provider="vllm"), {"output_config": {"effort": "max"}}, "high"),
        (destination(model="gpt-5.4"), {"output_config": {"effort": "max"}}, "xhigh"),
        (destination(model="gpt-5.6-sol"), {"output_config": {"effort": "max"}}, "max"),
        (destination(model="gpt-5-pro"), {"output_config": {"effort": "low"}}, "high"),
        (destination("kimi-k3", "moonshot"), {"output_config": {"effort": "medium"}}, "high"),
        (destination(model="gpt-5.5"), {"thinking": {"type": "disabled"}}, "none"),
        (destination(model="gpt-6-astra"), {"thinking": {"type": "disabled"}}, None),
        (destination(), {"output_config": {"effort": "high"}}, None),
        (destination(model="gpt-4o"), {"output_config": {"effort": "high"}}, None),
        (destination(provider="ollama"), {"output_config": {"effort": "high"}}, None),
        (destination(effort="minimal"), {"output_config": {"effort": "high"}}, "minimal"),
        (
            destination(provider="vllm"),
            {"thinking": {"type": "enabled", "budget_tokens": 10000}},
            "medium",
        ),
    ],
)
def test_effort(target, fields, effort):
    assert sent("chat", target, **fields).get("reasoning_effort") == effort
    assert sent("responses", target, **fields).get("reasoning", {}).get("effort") == effort


def test_a_summary_is_asked_for_when_the_client_shows_thinking():
    assert sent("responses", thinking={"type": "adaptive"})["reasoning"] == {"summary": "auto"}
    assert "reasoning" not in sent("responses", thinking={"type": "adaptive", "display": "omitted"})


@both
def test_service_tier(kind):
    assert (
        sent(kind, destination(provider="openai"), service_tier="standard_only")["service_tier"]
        == "default"
    )
    assert (
        sent(kind, destination(service_tier="flex"), service_tier="auto")["service_tier"] == "flex"
    )


@pytest.mark.parametrize(("required", "strict"), [(["title"], True), ([], False)])
def test_structured_output_is_strict_when_its_schema_allows(required, strict):
    schema = {
        "type": "object",
        "properties": {"title": {"type": "string"}},
        "required": required,
        "additionalProperties": False,
    }
    config = {"format": {"type": "json_schema", "schema": schema}}
    named = {"name": "output", "schema": schema, "strict": strict}
    assert sent("chat", output_config=config)["response_format"]["json_schema"] == named
    as_text = sent("responses", output_config=config)["text"]
    assert as_text == {"format": {"type": "json_schema"} | named}
    deepseek = sent("chat", destination(provider="deepseek"), output_config=config)
    assert deepseek["response_format"] == {"type": "json_object"}
    assert '"title"' in deepseek["messages"][0]["content"]


def test_results_come_before_the_text_between_them():
    answer = user(result("a", "A"), "note", result("b", "B", is_error=True))
    messages = [user("go"), assistant(call("a", path="x"), call("b")), answer]
    _, asked, *rest = sent("chat", messages=messages)["messages"]
    assert asked["tool_calls"][0]["function"] == {"name": "Read", "arguments": '{"path":"x"}'}
    assert rest == [
        {"role": "tool", "tool_call_id": "a", "content": "A"},
        {"role": "tool", "tool_call_id": "b", "content": f"{TOOL_FAILED}\n\nB"},
        {"role": "user", "content": "note"},
    ]
    kinds = [item["type"] for item in sent("responses", messages=messages)["input"]]
    assert kinds[3:] == ["function_call_output", "function_call_output", "message"]


def test_an_image_in_a_result():
    answer = user(result("a", [text("shot"), PNG]), result("b"))
    messages = [user("go"), assistant(call("a"), call("b")), answer]
    first, second, last = sent("chat", messages=messages)["messages"][2:]
    assert first["content"].startswith("shot")
    assert second["role"] == "tool"
    assert last["content"] == [{"type": "image_url", "image_url": {"url": PNG_URL}}]
    assert sent("responses", messages=messages)["input"][3]["output"][1]["image_url"] == PNG_URL


@both
def test_a_model_without_vision_gets_a_placeholder(kind):
    outbound = write(
        kind, destination(accepts={"images": False}), messages=after_call(result("a", [PNG]))
    )
    assert NO_VISION in json.loads(body_of(outbound))[HISTORY_FIELD[kind]][-1].values()
    assert outbound.dropped == ["image"]


def test_documents():
    pdf = {"type": "base64", "media_type": "application/pdf", "data": "JVBE"}
    plain = {"type": "text", "media_type": "text/plain", "data": "words"}
    messages = [user(*({"type": "document", "source": source} for source in (pdf, plain)))]
    file = {"filename": "document.pdf", "file_data": "data:application/pdf;base64,JVBE"}
    for_chat = sent("chat", destination(provider="openai"), messages=messages)["messages"][0][
        "content"
    ]
    assert for_chat == [{"type": "file", "file": file}, text("words")]
    for_responses = sent("responses", destination(provider="openai"), messages=messages)["input"][
        0
    ]["content"]
    assert for_responses[0] == {"type": "input_file"} | file


def test_a_late_system_message_stays_in_its_place():
    messages = [user("hi"), {"role": "system", "content": "be brief"}]
    merged = [{"role": "user", "content": "hi\n\nbe brief"}]
    assert sent("chat", messages=messages)["messages"] == merged
    openai = destination(provider="openai")
    assert sent("chat", openai, messages=messages)["messages"][1] == messages[1]
    assert sent("responses", openai, messages=messages)["input"][1]["role"] == "developer"


def test_calls_are_paired_under_short_unique_ids():
    long_id = "x" * 70
    turn = [assistant(call(long_id)), user(result(long_id))]
    history = [user("go"), *turn, *turn, assistant(call("lost")), user(result("stray", "late"))]
    messages = sent("chat", messages=history)["messages"]
    asked = [each["id"] for message in messages for each in message.get("tool_calls", [])]
    assert asked == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert len(set(asked)) == 3
    assert max(map(len, asked)) <= 40
    assert [message["content"] for message in messages[-2:]] == [NO_RESULT, "late"]


@both
def test_a_deferred_tool_is_offered_last_and_only_once_referenced(kind):
    tools = [tool("Rare", defer_loading=True), tool("Read")]
    assert [each["name"] for each in functions(sent(kind, tools=tools))] == ["Read"]
    found = after_call(result("a", [{"type": "tool_reference", "tool_name": "Rare"}]))
    body = sent(kind, tools=tools, messages=found)
    assert [each["name"] for each in functions(body)] == ["Read", "Rare"]
    assert "The tool Rare is now available." in body[HISTORY_FIELD[kind]][-1].values()


def test_tools_that_nothing_else_would_load_are_offered():
    search = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    body = sent("chat", tools=[search, tool("Rare", defer_loading=True)])
    assert [each["name"] for each in functions(body)] == ["Rare"]
    added = {
        "type": "tool_addition",
        "tool": {"type": "tool_definition", "definition": tool("New")},
    }
    body = sent("chat", messages=[user("hi"), {"role": "system", "content": [added]}])
    assert [each["name"] for each in functions(body)] == ["New"]


@both
def test_a_provider_side_tool_is_dropped_unless_it_is_required(kind):
    outbound = write(kind, tools=[WEB_SEARCH], tool_choice={"type": "auto"})
    assert outbound.dropped == ["web_search_20250305 tool"]
    assert not {"tools", "tool_choice"} & set(json.loads(body_of(outbound)))
    for choice in ({"type": "tool", "name": "web_search"}, {"type": "any"}):
        with pytest.raises(ApiError, match="web_search") as refusal:
            write(kind, tools=[WEB_SEARCH], tool_choice=choice)
        assert refusal.value.status == 400


def test_tool_choice():
    tools = [tool("Read")]
    choice = {"type": "any", "disable_parallel_tool_use": True}
    body = sent("chat", destination(provider="openai"), tools=tools, tool_choice=choice)
    assert (body["tool_choice"], body["parallel_tool_calls"]) == ("required", False)
    forced = {"tools": tools, "tool_choice": {"type": "tool", "name": "Read"}}
    assert sent("chat", **forced)["tool_choice"]["function"] == {"name": "Read"}
    assert sent("responses", **forced)["tool_choice"] == {"type": "function", "name": "Read"}


@both
def test_only_a_pattern_that_openai_cannot_compile_is_dropped(kind):
    properties = {
        "names": {"type": "array", "items": {"type": "string", "pattern": r"^[^\p{Cc}]+$"}},
        "pattern": {"type": "string", "pattern": "^a+$"},
    }
    body = sent(kind, tools=[tool("Grep", input_schema={"properties": properties})])
    assert functions(body)[0]["parameters"]["properties"] == properties | {
        "names": {"type": "array", "items": {"type": "string"}}
    }


def test_responses_tools_are_not_strict():
    assert sent("responses", tools=[tool("Read")])["tools"][0]["strict"] is False


@both
def test_a_lone_surrogate_is_carried(kind):
    assert rb"cut \ud83d" in body_of(write(kind, messages=[user("cut \ud83d")]))


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "No.", "code": "context_length_exceeded"}},
        {"error": {"message": "Your input exceeds the context window of this model."}},
        {"object": "error", "message": "This model's maximum context length is 4096 tokens."},
        {"error": {"type": "exceed_context_size_error", "message": "try increasing it"}},
        {"error": "The number of tokens to keep is greater than the context length"},
        {"error": {"message": "Your request exceeded model token limit: 262144"}},
        {"error": {"message": "prompt too long; exceeded max context length by 9 tokens"}},
        {"error": {"message": "The input (9 tokens) is longer than the model's context length"}},
        {"base_resp": {"status_code": 2013, "status_msg": "context window exceeds limit"}},
        [{"error": {"message": "The input token count (9) exceeds the maximum allowed (8)."}}],
    ],
)
def test_an_overflow_reads_as_claude_code_expects(body):
    status, message = read_error(500, dump(body))
    assert status == 400
    assert message.startswith("prompt is too long")


def test_other_errors_keep_their_status_and_words():
    limited = "Please reduce the length of the messages"
    assert read_error(429, dump({"error": {"message": limited}})) == (429, limited)
    assert read_error(404, dump({"error": "no such model"})) == (404, "no such model")
    assert read_error(502, b"<h1>Bad gateway</h1>") == (502, "<h1>Bad gateway</h1>")
