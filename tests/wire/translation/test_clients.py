import json

import pytest

from shunt.wire.apis import TRANSLATORS
from shunt.wire.errors import ApiError
from shunt.wire.message import NO_RESULT, error_event, events_of
from shunt.wire.responses.inbound import ResponsesInbound, output_failed
from tests.wire.translation.helpers import (
    GO,
    INBOUNDS,
    PNG,
    PNG_URL,
    as_messages,
    assistant,
    body_of,
    both,
    call,
    destination,
    inbound,
    payloads,
    result,
    sdk_completion,
    sdk_response,
    text,
    unmarked,
    user,
    written,
)

GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": "start: patch"}
APPLY_PATCH = {"type": "custom", "name": "apply_patch", "format": GRAMMAR}
THINKING = [
    {"type": "thinking", "thinking": " hm\n", "signature": "EqQB"},
    {"type": "redacted_thinking", "data": "opaque"},
    {"type": "thinking", "thinking": "", "signature": "shunt.b.e30="},
]


def function(name):
    return {"type": "function", "name": name, "parameters": {"type": "object"}, "strict": False}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": "", "tools": list(tools)}


def function_call(call_id):
    return {"type": "function_call", "call_id": call_id, "name": "Read", "arguments": "{}"}


def output(call_id, given="ok", kind="function_call_output"):
    return {"type": kind, "call_id": call_id, "output": given}


def reply(*blocks, stop="tool_use"):
    return events_of({"id": "msg_1", "content": list(blocks), "stop_reason": stop})


def items_for(client, *blocks):
    response = sdk_response(written(client, reply(*blocks)))
    return [item.to_dict() for item in response.output]


def test_a_codex_history_becomes_messages_that_claude_takes():
    image = {"type": "input_image", "image_url": PNG_URL}
    history = [
        {"role": "developer", "content": [{"type": "input_text", "text": "rules"}]},
        GO,
        {"role": "user", "content": [image, {"type": "input_text", "text": " "}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "On it."}]},
        *map(function_call, "abc"),
        output("a", "Exit code: 2\nOutput:\n"),
        {"role": "developer", "content": "note"},
        output("b", [image]),
    ]
    body = as_messages(inbound("responses", history, instructions="top", stream=True))
    failed = result("a", [text("Exit code: 2\nOutput:\n")], is_error=True)
    assert unmarked(body) == {
        "model": "auto",
        "system": [text("top"), text("rules")],
        "messages": [
            user("go", PNG),
            assistant("On it.", call("a"), call("b"), call("c")),
            user(failed, result("b", [PNG]), result("c", [text(NO_RESULT)]), "note"),
        ],
        "stream": True,
    }
    marked = [body["system"], body["messages"][0]["content"], body["messages"][2]["content"]]
    assert [blocks[-1]["cache_control"] for blocks in marked] == [{"type": "ephemeral"}] * 3


def test_a_chat_request_and_its_settings():
    asked = {"id": "a", "type": "function", "function": {"name": "Read", "arguments": '{"n":1}'}}
    history = [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PNG_URL}}]},
        {"role": "assistant", "content": None, "tool_calls": [asked]},
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
    ]
    client = inbound(
        "chat",
        history,
        tools=[{"type": "function", "function": {"name": "Read"}}],
        tool_choice={"type": "function", "function": {"name": "Read"}},
        parallel_tool_calls=False,
        max_completion_tokens=50,
        reasoning_effort="minimal",
        stop="END",
        temperature=1.5,
    )
    assert unmarked(as_messages(client)) == {
        "model": "auto",
        "max_tokens": 50,
        "messages": [user(PNG), assistant(call("a", n=1)), user(result("a", [text("ok")]))],
        "tools": [{"name": "Read", "input_schema": {"type": "object", "properties": {}}}],
        "tool_choice": {"type": "tool", "name": "Read", "disable_parallel_tool_use": True},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low"},
        "stop_sequences": ["END"],
        "temperature": 1,
    }


def test_an_output_schema_is_adapted_to_claude():
    schema = {"type": "object", "properties": {"title": {"type": "string", "maxLength": 9}}}
    title = {"type": "string", "description": '{"maxLength":9}'}
    adapted = schema | {"properties": {"title": title}, "additionalProperties": False}
    for client in (
        inbound("responses", text={"format": {"type": "json_schema", "schema": schema}}),
        inbound("chat", response_format={"type": "json_schema", "json_schema": {"schema": schema}}),
    ):
        assert as_messages(client)["output_config"]["format"]["schema"] == adapted


@pytest.mark.parametrize(
    ("given", "failed"),
    [
        ("Wall time: 1\nProcess exited with code 1\nOutput:\n", True),
        ("Exit code: -1\nOutput:\nx", True),
        ("Exit code: 0\nOutput:\nExit code: 1", False),
        ("Process running with session ID 7\nOutput:\nProcess exited with code 1", False),
        ("apply_patch verification failed: no file", True),
        ([{"type": "input_text", "text": "Script failed\n"}], True),
        ("The Script failed", False),
        (None, False),
    ],
)
def test_which_outputs_count_as_failed(given, failed):
    assert output_failed(given) is failed


def test_a_custom_tool_is_a_function_of_one_string():
    client = inbound("responses", tools=[APPLY_PATCH])
    (offered,) = json.loads(body_of(TRANSLATORS["chat"](client.request, destination())))["tools"]
    assert offered["function"]["parameters"]["required"] == ["input"]
    assert "start: patch" in offered["function"]["description"]
    called = call("a", "apply_patch", input='*** "x"\n')
    (item,) = items_for(client, called)
    assert (item["type"], item["input"]) == ("custom_tool_call", '*** "x"\n')
    history = [GO, item, output("a", kind="custom_tool_call_output")]
    again = as_messages(inbound("responses", history, tools=[APPLY_PATCH]))
    assert again["messages"][1] == assistant(called)


def test_namespaced_and_invalid_names_map_both_ways():
    tools = [
        function("a.b"),
        function("a:b"),
        namespace("agents", function("spawn_agent")),
        namespace("other", function("spawn_agent")),
        namespace("mcp__files", function("read")),
    ]
    client = inbound("responses", tools=tools)
    names = [each["name"] for each in as_messages(client)["tools"]]
    assert all(name.startswith("a_b_") for name in names[:2])
    assert names[2:] == ["spawn_agent", "other__spawn_agent", "mcp__files__read"]
    items = items_for(client, *(call(name, name) for name in names))
    assert [(item.get("namespace"), item["name"]) for item in items] == [
        (None, "a.b"),
        (None, "a:b"),
        ("agents", "spawn_agent"),
        ("other", "spawn_agent"),
        ("mcp__files", "read"),
    ]


def test_tools_that_the_client_finds_are_loaded_by_reference():
    tools = [{"type": "tool_search", "execution": "client", "parameters": {}}]
    (item,) = items_for(inbound("responses", tools=tools), call("a", "tool_search", query="q"))
    assert (item["type"], item["arguments"]) == ("tool_search_call", {"query": "q"})
    found = {"type": "tool_search_output", "call_id": "a", "tools": [function("Rare")]}
    body = as_messages(inbound("responses", [GO, item, found], tools=tools))
    assert [each.get("defer_loading") for each in body["tools"]] == [None, True]
    reference = {"type": "tool_reference", "tool_name": "Rare"}
    assert body["messages"][2]["content"][0]["content"] == [reference]


def test_tools_can_arrive_as_an_item():
    added = {"type": "additional_tools", "role": "developer", "tools": [function("wait")]}
    assert [each.name for each in inbound("responses", [added, GO]).request.tools] == ["wait"]


def test_a_provider_side_tool_is_dropped():
    client = inbound("responses", tools=[{"type": "web_search"}], tool_choice="auto")
    client.check_translatable()
    assert client.dropped == ["web_search tool"]
    assert set(as_messages(client)) == {"model", "messages"}


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("responses", {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}),
        ("responses", {"tools": [{"type": "web_search"}], "tool_choice": "required"}),
        ("responses", {"previous_response_id": "resp_1"}),
        ("chat", {"n": 2}),
    ],
)
def test_what_only_the_clients_own_api_can_serve(kind, fields):
    client = inbound(kind, **fields)
    assert fields.items() <= json.loads(body_of(client.relay(destination()))).items()
    assert client.continues == ("previous_response_id" in fields)
    with pytest.raises(ApiError) as refusal:
        client.check_translatable()
    assert refusal.value.status == 400


def test_thinking_survives_a_round_trip_through_either_client():
    blocks = [*THINKING, text("On it."), call("a")]
    items = items_for(inbound("responses"), *blocks)
    assert all(item["encrypted_content"].startswith("shunt.") for item in items[:3])
    completion = sdk_completion(written(inbound("chat"), reply(*blocks)))
    for kind, echoed in (("responses", items), ("chat", [completion.choices[0].message.to_dict()])):
        assert as_messages(inbound(kind, [GO, *echoed]))["messages"][1] == assistant(*blocks)


def test_max_tokens_is_an_incomplete_response():
    stream = written(inbound("responses"), reply(text("a"), stop="max_tokens"))
    assert json.loads(stream[-1])["type"] == "response.incomplete"
    assert sdk_response(stream).incomplete_details.reason == "max_output_tokens"


@both
def test_an_overflow_gets_the_code_that_makes_a_client_compact(kind):
    last = json.loads(written(inbound(kind), [error_event(400, "prompt is too long: 9 > 8")])[-1])
    assert last.get("response", last)["error"]["code"] == "context_length_exceeded"
    body = json.loads(INBOUNDS[kind].error_body(400, "prompt is too long"))
    assert body["error"]["code"] == "context_length_exceeded"


def test_only_codex_needs_data_in_a_ping():
    assert payloads(inbound("responses").ping()) == [b'{"type":"keepalive"}']
    assert payloads(inbound("chat").ping()) == []


def test_another_thread_is_an_agent():
    assert ResponsesInbound.identify({"session-id": "s", "thread-id": "s"}) == ("s", None)
    assert ResponsesInbound.identify({"session-id": "s", "thread-id": "t"}) == ("s", "t")
    assert ResponsesInbound.identify({}) == (None, None)
