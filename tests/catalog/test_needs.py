import json

from shunt.catalog.needs import RequestNeeds
from shunt.wire import jsonio
from shunt.wire.request import Request, text_block

SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def needs(block, **fields):
    content = [{"type": "tool_result", "content": [block]}]
    body = {"messages": [{"role": "user", "content": content}]} | fields
    return RequestNeeds(Request(jsonio.decode(json.dumps(body).encode(), jsonio.Fields)))


def test_only_text_that_is_clearly_too_long_exceeds_a_window():
    assert needs(text_block("x" * 48_000)).exceeds(10_000)
    assert not needs(text_block("x" * 42_000)).exceeds(10_000)


def test_an_image_is_found_and_its_bytes_are_not_tokens():
    picture = needs({"type": "image", "source": {"data": "A" * 400_000}})
    assert picture.has_images
    assert not picture.exceeds(10_000)


def test_a_provider_tool_is_needed_only_if_it_is_forced_or_alone():
    text, both = text_block("Go"), [SEARCH, {"name": "Read"}]
    assert needs(text, tools=[SEARCH]).provider_tool == "web_search"
    assert needs(text, tools=both, tool_choice={"name": "web_search"}).provider_tool == "web_search"
    assert needs(text, tools=both).provider_tool is None
