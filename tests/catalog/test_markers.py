import json

import pytest

from shunt.catalog.markers import last_marked, with_return_marker
from shunt.wire import jsonio
from shunt.wire.request import Request, text_block

HOUR = {"type": "ephemeral", "ttl": "1h"}
PLAIN = text_block("Text")
MARKED = PLAIN | {"cache_control": HOUR}
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": "s"}


def request_of(*contents, **fields):
    messages = [{"role": "user", "content": content} for content in contents]
    return Request(
        jsonio.decode(json.dumps({"messages": messages} | fields).encode(), jsonio.Fields)
    )


def test_where_the_written_prefix_ends():
    assert last_marked(request_of([MARKED], [PLAIN, MARKED, PLAIN], "Later")) == (1, 1)
    assert last_marked(request_of([PLAIN], [PLAIN, PLAIN], cache_control=HOUR)) == (1, 1)
    assert last_marked(request_of([PLAIN], system=[MARKED])) is None


@pytest.mark.parametrize("earlier", [[PLAIN], "Text"])
def test_the_return_marker_takes_the_sessions_lifetime(earlier):
    marked = with_return_marker(request_of(earlier, [MARKED], system=[MARKED] * 2), (0, 0))
    assert [message["content"] for message in marked.messages] == [[MARKED], [MARKED]]


@pytest.mark.parametrize(
    ("unchanged", "place"),
    [
        (request_of([PLAIN], [MARKED], system=[MARKED] * 2, tools=[MARKED]), (0, 0)),
        (request_of([PLAIN], [MARKED], system=[MARKED] * 2, cache_control=HOUR), (0, 0)),
        (request_of([PLAIN], [{"type": "tool_result", "content": [MARKED] * 3}, MARKED]), (0, 0)),
        (request_of([MARKED], [MARKED]), (0, 0)),
        (request_of([PLAIN], [PLAIN]), (0, 0)),
        (request_of([THOUGHT], [MARKED]), (0, 0)),
        (request_of([PLAIN], [MARKED]), (0, 5)),
        (request_of([PLAIN], cache_control=HOUR), (5, 0)),
    ],
    ids=["four", "automatic", "nested", "marked", "uncached", "thinking", "no block", "no message"],
)
def test_no_marker_is_added_where_it_would_be_refused_or_useless(unchanged, place):
    assert with_return_marker(unchanged, place) is unchanged
