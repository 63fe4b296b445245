import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunt.wire.errors import ApiError
from tests.wire.translation.helpers import (
    accumulate,
    assistant,
    body_of,
    call,
    chunk,
    destination,
    dump,
    read,
    result,
    sent,
    text,
    tool,
    user,
    write,
)

COMPLETED = {"type": "response.completed", "response": {"status": "completed", "output": []}}
CLAUDE_THINKING = {"type": "thinking", "thinking": "hm", "signature": "EqQB"}


def piece(index, arguments, call_id=None, name=None, **fields):
    function = {"name": name, "arguments": arguments}
    return chunk(tool_calls=[{"index": index, "id": call_id, "function": function, **fields}])


def item_event(step, index, **item):
    return {"type": f"response.output_item.{step}", "output_index": index, "item": item}


def delta_event(name, index, delta, **fields):
    return {"type": f"response.{name}.delta", "output_index": index, "delta": delta, **fields}


def chat_reply(*stream, **fields):
    return accumulate(read(write("chat", **fields).reader, [*stream, b"[DONE]"]))


def responses_reply(*stream, **fields):
    return accumulate(read(write("responses", **fields).reader, [*stream, COMPLETED]))


def next_turn(reply):
    return [user("go"), assistant(*reply["content"]), user(result("a"))]


def test_a_call_in_one_chunk_is_a_start_and_then_a_delta():
    _, start, delta = write("chat").reader.feed(dump(piece(0, '{"n":1}', "a", "Read")))
    assert start["content_block"] == call("a")
    assert delta["delta"] == {"type": "input_json_delta", "partial_json": '{"n":1}'}


def test_interleaved_calls_get_one_block_each():
    expected = [call("a", x={"k": "}"}), call("b", "Grep", y=2)]
    pieces = [(0, '{"x":{"k":"}'), (1, '{"y"'), (0, '"}'), (1, ":2}"), (0, "}")]
    heads = [piece(0, "", "a", "Read"), piece(1, "", "b", "Grep")]
    assert chat_reply(*heads, *(piece(*each) for each in pieces))["content"] == expected
    heads = [
        item_event("added", 0, type="function_call", call_id="a", name="Read"),
        item_event("added", 1, type="function_call", call_id="b", name="Grep"),
    ]
    deltas = [delta_event("function_call_arguments", *each) for each in pieces]
    assert responses_reply(*heads, *deltas)["content"] == expected


def test_a_second_call_streams_as_soon_as_the_first_is_whole():
    reader = write("chat").reader
    reader.feed(dump(piece(0, "{}", "a", "Read")))
    assert reader.feed(dump(piece(1, '{"y', "b", "Grep")))[-1]["delta"]["partial_json"] == '{"y'


def test_calls_that_share_an_index_or_name_themselves_late():
    reply = chat_reply(piece(0, '{"n"', "a"), piece(0, ":1}", name="Read"), piece(0, "", "b", "Ls"))
    assert reply["content"] == [call("a", n=1), call("b", "Ls")]
    assert reply["stop_reason"] == "tool_use"


@pytest.mark.parametrize("call_id", [None, "a"])
def test_whole_calls_that_share_an_index_and_an_id_stay_apart(call_id):
    reply = chat_reply(piece(0, '{"n":1}', call_id, "Read"), piece(0, '{"n":2}', call_id, "Read"))
    assert [block["input"] for block in reply["content"]] == [{"n": 1}, {"n": 2}]
    assert len({block["id"] for block in reply["content"]}) == 2


def test_a_call_that_is_sent_again_runs_once():
    stream = [piece(0, '{"n"', "a", "Read"), piece(0, ":1}", "a", "Read")]
    assert chat_reply(*stream, piece(0, '{"n":1}', "a", "Read"))["content"] == [call("a", n=1)]


def test_pieces_without_an_index_find_their_call_by_id():
    heads = [piece(None, '{"n":', "a", "Read"), piece(None, '{"n":', "b", "Read")]
    reply = chat_reply(*heads, piece(None, "1}", "a"), piece(None, "2}", "b"))
    assert reply["content"] == [call("a", n=1), call("b", n=2)]


@pytest.mark.parametrize(
    ("content", "blocks"),
    [
        ("\n<think>\na </b</think>\n\nFour. <think>", ["a </b", "Four. <think>"]),
        ("<think>\n\n</think>\n\nFour.", [None, "Four."]),
        ("<think>cut </thi", ["cut </thi", None]),
        (" <thing> and <think>", [None, " <thing> and <think>"]),
        ("<thi", [None, "<thi"]),
    ],
)
def test_think_tags_are_read_however_they_are_split(content, blocks):
    for size in range(1, len(content) + 1):
        pieces = [content[start : start + size] for start in range(0, len(content), size)]
        for reply in (
            chat_reply(*(chunk(content=each) for each in pieces)),
            responses_reply(*(delta_event("output_text", 0, each) for each in pieces)),
        ):
            expected = [pair for pair in zip(("thinking", "text"), blocks, strict=True) if pair[1]]
            assert [(block["type"], block[block["type"]]) for block in reply["content"]] == expected


def test_a_missing_or_reused_id_is_replaced():
    history = [user("go"), assistant(call("a")), user(result("a"))]
    reply = chat_reply(piece(0, "{}", "a", "Read"), piece(1, "{}", "", "Read"), messages=history)
    assert len({"a", "", *(block["id"] for block in reply["content"])}) == 4


def test_a_name_too_long_for_openai_comes_back_whole():
    tools = [tool("mcp__" + "n" * 80)]
    short = sent("chat", tools=tools)["tools"][0]["function"]["name"]
    assert len(short) == 64
    reply = chat_reply(piece(0, "{}", "a", short), tools=tools)
    assert reply["content"][0]["name"] == tools[0]["name"]


@given(st.lists(st.text("aENDb", max_size=4), max_size=8))
def test_text_is_cut_at_a_stop_sequence_however_it_is_split(pieces):
    before, found, _ = "".join(pieces).partition("END")
    stop = {"stop_sequences": ["END"]}
    for reply in (
        chat_reply(chunk(), *(chunk(content=each) for each in pieces), **stop),
        responses_reply(*(delta_event("output_text", 0, each) for each in pieces), **stop),
    ):
        assert reply["content"] == ([text(before)] if before else [])
        assert reply["stop_reason"] == ("stop_sequence" if found else "end_turn")
        assert reply["stop_sequence"] == (found or None)


def test_nothing_follows_a_stop_sequence():
    reply = chat_reply(chunk(content="a END"), piece(0, "{}", "a", "Read"), stop_sequences=["END"])
    assert reply["content"] == [text("a ")]


def test_cached_tokens_leave_the_input_count():
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}}
    counts = chat_reply(chunk(content="a"), {"choices": [], "usage": usage})["usage"]
    assert (counts["input_tokens"], counts["cache_read_input_tokens"]) == (100, 900)


def test_a_stream_that_stops_early_has_no_clean_end():
    cut_chat = read(write("chat").reader, [chunk(content="a")])
    cut_responses = read(write("responses").reader, [delta_event("output_text", 0, "a"), b"[DONE]"])
    assert cut_chat[-1]["type"] == cut_responses[-1]["type"] == "content_block_delta"
    assert read(write("chat").reader, [chunk("stop")])[-1]["type"] == "message_stop"


def test_an_overflow_inside_a_stream():
    error = {"code": "context_length_exceeded", "message": "Too much."}
    failed = {"type": "response.failed", "response": {"error": error}}
    (event,) = read(write("responses").reader, [failed])
    assert event["error"] == {
        "type": "invalid_request_error",
        "message": "prompt is too long: Too much.",
    }


@pytest.mark.parametrize("kind", ["chat", "responses"])
@pytest.mark.parametrize("body", [b"<html>", b"{}", b'{"error":{"message":"broke"}}'])
def test_a_json_reply_without_a_message_is_a_502(kind, body):
    with pytest.raises(ApiError) as failure:
        write(kind).reader.whole(body)
    assert failure.value.status == 502


def test_encrypted_reasoning_returns_to_its_own_account_only():
    summaries = [{"type": "summary_text", "text": words} for words in ("One.", "Two.")]
    item = {"type": "reasoning", "id": "rs_1", "encrypted_content": "secret"}
    reply = responses_reply(
        delta_event("reasoning_summary_text", 0, "One.", summary_index=0),
        delta_event("reasoning_summary_text", 0, "Two.", summary_index=1),
        item_event("done", 0, **item, summary=summaries),
        item_event("done", 1, type="function_call", call_id="a", name="Read", arguments="{}"),
    )
    assert reply["content"][0]["thinking"] == "One.\n\nTwo."
    returned = sent("responses", messages=next_turn(reply))["input"][1]
    assert returned == item | {"summary": [{"type": "summary_text", "text": "One.\n\nTwo."}]}
    other_key = sent("responses", destination(account_id="b"), messages=next_turn(reply))["input"]
    assert [each["type"] for each in other_key][:2] == ["message", "function_call"]
    unfollowed = [user("go"), assistant(reply["content"][0]), user("more")]
    assert len(sent("responses", messages=unfollowed)["input"]) == 2


def test_reasoning_that_closes_after_the_call_returns_as_one_item():
    reply = responses_reply(
        delta_event("reasoning_text", 0, "hm", item_id="rs_1"),
        item_event("done", 1, type="function_call", call_id="a", name="Read", arguments="{}"),
        item_event("done", 0, type="reasoning", id="rs_1", encrypted_content="secret"),
    )
    _, reasoning, asked, _ = sent("responses", messages=next_turn(reply))["input"]
    assert (reasoning["content"][0]["text"], reasoning["encrypted_content"]) == ("hm", "secret")
    assert asked["call_id"] == "a"


def test_deepseek_gets_reasoning_on_every_call():
    own = chat_reply(chunk(reasoning_content="mine"), piece(0, "{}", "a", "Read"))
    history = [*next_turn(own), assistant(CLAUDE_THINKING, call("b")), user(result("b"))]
    messages = sent("chat", destination(provider="deepseek"), messages=history)["messages"]
    assert [each["reasoning_content"] for each in messages[1::2]] == ["mine", ""]
    assert b"reasoning" not in body_of(write("chat", destination(account_id="b"), messages=history))


def test_gemini_gets_its_thought_signature_back():
    extra = {"google": {"thought_signature": "sig"}}
    own = chat_reply(chunk(content="Looking."), piece(0, "{}", "a", "Read", extra_content=extra))
    history = [*next_turn(own), assistant(call("b")), user(result("b"))]
    messages = sent("chat", destination(provider="gemini"), messages=history)["messages"]
    mine, foreign = (each["tool_calls"][0]["extra_content"] for each in messages[1::2])
    assert mine == extra
    assert foreign == {"google": {"thought_signature": "skip_thought_signature_validator"}}


def test_reasoning_details_return_joined():
    detail = {"type": "reasoning.text", "index": 0}
    fragments = [{"text": "a"}, {"text": "b"}, {"signature": "sig"}]
    stream = [chunk(reasoning_details=[detail | fragment]) for fragment in fragments]
    reply = chat_reply(*stream, piece(0, "{}", "a", "Read"))
    returned = sent("chat", messages=next_turn(reply))["messages"][1]["reasoning_details"]
    assert returned == [detail | {"text": "ab", "signature": "sig"}]


def test_a_plain_reply_ends_on_its_text():
    late = chunk(reasoning_details=[{"type": "reasoning.encrypted", "data": "sig"}])
    assert chat_reply(chunk(content="done"), late)["content"] == [text("done")]
