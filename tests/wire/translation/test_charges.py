"""What a vendor says that it charged, in the usage that the readers build."""

import pytest

from shunt.wire.message import Accumulator
from tests.wire.translation.helpers import chunk, destination, dump, inbound, read, write

CHAT_COUNTS = {"prompt_tokens": 100, "completion_tokens": 7}
RESPONSES_COUNTS = {"input_tokens": 100, "output_tokens": 7}
NOTHING = {
    "input_tokens": 0,
    "cache_creation_input_tokens": 0,
    "cache_read_input_tokens": 0,
    "output_tokens": 0,
}
COUNTED = NOTHING | RESPONSES_COUNTS
TWO_SEARCHES = {"server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 0}}
BROKE = {"message": "broke"}


@pytest.fixture(params=["translating", "relaying"])
def reader(request):
    if request.param == "translating":
        return lambda kind: write(kind).reader
    return lambda kind: inbound(kind).relay(destination()).reader


def usage_of(reader, *stream):
    message = Accumulator()
    for event in read(reader, stream):
        message.feed(event)
    return message.message()["usage"]


def search(action):
    return {"type": "web_search_call", "status": "completed", "action": {"type": action}}


@pytest.mark.parametrize(
    ("reported", "charges"),
    [
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, {"cost": 0.5}),
        ({"cost": 0}, {"cost": 0}),
        (
            {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}},
            {"cost": 5.25},
        ),
        ({"cost": 0.25, "is_byok": True}, {}),
        ({"cost_in_usd_ticks": 25 * 10**9}, {"cost": 2.5}),
        ({"cost": {"total_cost": 0.5}}, {"cost": 0.5}),
        ({"cost": "free"}, {}),
        ({"cost": -1}, {}),
        ({"server_tool_use_details": {"web_search_requests": 2}}, TWO_SEARCHES),
    ],
)
def test_charges_in_the_usage(reader, reported, charges):
    completion = chunk("stop", content="a") | {"usage": CHAT_COUNTS | reported}
    assert usage_of(reader("chat"), completion) == COUNTED | charges
    assert reader("chat").whole(dump(completion))["usage"] == COUNTED | charges
    response = {"status": "completed", "usage": RESPONSES_COUNTS | reported}
    assert reader("responses").whole(dump(response))["usage"] == COUNTED | charges


@pytest.mark.parametrize(("tier", "field"), [("flex", {"service_tier": "flex"}), ("default", {})])
def test_the_tier_is_the_one_that_served(reader, tier, field):
    first = chunk("stop", content="a") | {"service_tier": tier}
    assert usage_of(reader("chat"), first, {"usage": CHAT_COUNTS}) == COUNTED | field
    created = {"type": "response.created", "response": {"service_tier": "priority"}}
    completed = {"type": "response.completed", "response": {"service_tier": tier}}
    assert usage_of(reader("responses"), created, completed) == NOTHING | field


def test_only_searches_count_and_each_once(reader):
    output = [search("search"), search("open_page"), search("search")]
    done = [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(output)
    ]
    completed = {"type": "response.completed", "response": {"output": output}}
    twice = NOTHING | TWO_SEARCHES
    assert usage_of(reader("responses"), *done, completed) == twice
    assert usage_of(reader("responses"), *done) == twice
    assert reader("responses").whole(dump({"output": output}))["usage"] == twice


def test_usage_survives_an_error(reader):
    words = chunk(content="a")
    assert usage_of(reader("chat"), words, {"usage": CHAT_COUNTS}, {"error": BROKE}) == COUNTED
    assert usage_of(reader("chat"), {"usage": CHAT_COUNTS, "error": BROKE}) == COUNTED
    failed = {"type": "response.failed", "response": {"error": BROKE, "usage": RESPONSES_COUNTS}}
    assert usage_of(reader("responses"), failed) == COUNTED
