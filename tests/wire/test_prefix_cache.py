"""A body that is parsed only where it is new gives what a full parse does."""

import json
from copy import deepcopy
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunt.catalog import adapt_request, history
from shunt.catalog.cache import HistoryFingerprint
from shunt.catalog.markers import last_marked
from shunt.catalog.needs import Contents
from shunt.config.routers.tools import ToolSemantics
from shunt.features.calls import CallLog
from shunt.features.conversation import Features
from shunt.wire import jsonio, prefix_cache
from shunt.wire.errors import ApiError
from shunt.wire.messages_api import MessagesInbound
from shunt.wire.outline import outline_of
from shunt.wire.prefix_cache import PrefixCache
from shunt.wire.request import Request
from tests.support.fuzz import examples

CATEGORIES = ToolSemantics().categories()
OPENING = {"role": "user", "content": "Fix the bug. " * 30}
TEXTS = [
    *("Go on", "No, that is wrong", " ", 'a "quote", a ] and a {', "[Request interrupted by user]"),
    "<system-reminder>Plan mode is active</system-reminder>",
    "<system-reminder>## Exited Plan Mode</system-reminder>",
    "The user sent a new message while you were working:\nhurry",
    "OBSERVATION: 1 failed",
]
STYLES = [{"separators": (",", ":")}, {}, {"indent": 1}]


def call(id, name="Bash"):
    return {"type": "tool_use", "id": id, "name": name, "input": {"command": "pytest"}}


def result(id, content="ok", is_error=False):
    return {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}


def exchange(number):
    return [
        {"role": "assistant", "content": [call(f"call{number}")]},
        {"role": "user", "content": [result(f"call{number}", "x" * 1000)]},
    ]


texts = st.sampled_from(TEXTS)
# Few enough that results come early, late and twice.
ids = st.sampled_from(["a", "b", "c", "d", "e", "f", "g", "not valid"])
outputs = st.sampled_from(["ok", "1 failed", "The user doesn't want to", [{"type": "image"}]])
blocks = st.one_of(
    st.builds(lambda text: {"type": "text", "text": text}, texts),
    st.builds(call, ids, st.sampled_from(["Bash", "Edit", "EnterPlanMode", "ExitPlanMode"])),
    st.builds(result, ids, outputs, st.booleans()),
    st.sampled_from([{"type": "thinking", "signature": sign} for sign in ("", "abc")]),
)
messages = st.one_of(
    st.fixed_dictionaries(
        {
            "role": st.sampled_from(["user", "assistant"] * 2 + ["system"]),
            "content": st.lists(blocks, min_size=1, max_size=3),
        }
    ),
    st.fixed_dictionaries({"role": st.sampled_from(["user", "system"]), "content": texts}),
    st.sampled_from([7, [], {"role": "system", "output_config": {"effort": "low"}}]),
)


def append(added, body):
    body["messages"] += deepcopy(added)


def rewind(count, body):
    del body["messages"][max(len(body["messages"]) - count, 1) :]


def compact(body):
    body["messages"][1:] = body["messages"][1:][-2:]


def move_marker(back, body):
    lists = [each.get("content") for each in body["messages"] if isinstance(each, dict)]
    marked = [block for each in lists if isinstance(each, list) for block in each]
    for block in marked:
        block.pop("cache_control", None)
    for block in marked[-back:][:1]:
        block["cache_control"] = {"type": "ephemeral"}


def swap_two_messages(body):
    """The length of the history stays as it is."""
    body["messages"][1:3] = reversed(body["messages"][1:3])


def set_first_field(name, value, body):
    fields = {name: None} | body | {name: value}
    body.clear()
    body.update(fields)


def nest_a_copy(body):
    set_first_field("metadata", {"messages": deepcopy(body["messages"])}, body)
    body["messages"].insert(1, {"role": "system", "content": "Only in the real one"})


appends = st.builds(partial, st.just(append), st.lists(messages, min_size=1, max_size=9))
changes = st.one_of(
    appends,
    st.builds(partial, st.just(rewind), st.integers(1, 12)),
    st.builds(partial, st.just(move_marker), st.integers(1, 12)),
    st.sampled_from(
        [
            *(compact, swap_two_messages, nest_a_copy),
            partial(append, [{"role": "user", "content": "cut \ud83d"}]),
            *(partial(set_first_field, "system", text) for text in ("Be brief", "cut \ud83d")),
        ]
    ),
)


def in_one_pass(body):
    """Features that owe nothing to a summary or an offset."""
    outlines = [outline_of(raw) for raw in raw_messages(body)]
    return outlines, Features([], outlines, partial(CallLog().extended, outlines))


def raw_messages(body):
    return Request(jsonio.split_object(body)).get("messages", list[jsonio.Raw])


def read(features):
    replies = range(features.assistant_messages + 1)
    return (
        (features.messages, features.results, features.human, features.task, features.plan_mode),
        features.reports(0, CATEGORIES),
        features.check_before_task(CATEGORIES),
        features.activity(3, CATEGORIES),
        list(map(features.checksum_of, replies)),
    )


def adapted(request):
    request = history.repair(adapt_request.with_effort_at_the_top(request), None)
    return json.loads(b"".join(adapt_request.with_system_messages_as_user(request).pieces()))


def assert_as_a_full_parse(request, body):
    full, (outlines, features) = Request(jsonio.split_object(body)), in_one_pass(body)
    assert list(request.fields.items()) == list(full.fields.items())
    assert (list(request.raw_messages), list(request.outline)) == (raw_messages(body), outlines)
    assert request.history.system_indexes == [
        i for i, m in enumerate(outlines) if m.role == "system"
    ]
    for kind in (Contents, history.Validity, HistoryFingerprint):
        assert request.history.summary(kind) == kind().extended(outlines)
    assert read(Features.of(MessagesInbound(request))) == read(features)
    assert last_marked(request) == last_marked(full)
    assert b"".join(request.pieces()) == full.encode()
    assert adapted(request) == adapted(full)


@pytest.mark.fuzz
@settings(max_examples=examples(450))
@given(
    appends, st.lists(st.tuples(changes, appends), max_size=6), st.sampled_from(STYLES), st.data()
)
def test_any_change_to_a_history_gives_the_result_of_a_full_parse(first, steps, style, data):
    cache, body, unread = PrefixCache(), {"model": "m", "messages": [OPENING], "stream": True}, []
    for change in [first, *(change for pair in steps for change in pair)]:
        change(body)
        written = json.dumps(body, **style).encode()
        request = cache.parse(written, "session")
        # Turns overlap, so one may be read after a later one.
        unread.append((request, written))
        if data.draw(st.booleans()):
            request.history.summarise(CallLog)
            assert_as_a_full_parse(*unread.pop())
    for request, written in unread:
        assert_as_a_full_parse(request, written)


@pytest.fixture
def parsed(monkeypatch):
    """The size of each text that is decoded."""
    sizes, decode = [], jsonio._decode

    def counted(data, shape):
        sizes.append(len(data))
        return decode(data, shape)

    monkeypatch.setattr(jsonio, "_decode", counted)
    return sizes


def session(exchanges, **style):
    body = {"model": "m", "messages": [OPENING]}
    for number in range(exchanges):
        append(exchange(number), body)
    move_marker(1, body)
    return json.dumps(body, **style).encode()


def route(cache, body, conversation="session"):
    request = cache.parse(body, conversation)
    Features.of(MessagesInbound(request)).read_history()
    request.history.summarise(Contents)
    return history.repair(request, None)


@pytest.mark.parametrize("style", STYLES)
def test_the_next_turn_decodes_as_much_of_a_long_history_as_of_a_short_one(parsed, style):
    def decoded_by_turn(number):
        cache = PrefixCache()
        route(cache, session(number - 1, **style))
        # A side request of the same session does not push the conversation out.
        route(cache, session(40, **style).replace(b"Fix the bug", b"Name the task"))
        parsed.clear()
        route(cache, session(number, **style))
        return sum(parsed)

    assert decoded_by_turn(900) == decoded_by_turn(200) < 30_000


def test_unchanged_messages_are_sent_as_views_of_the_body():
    body = session(50).replace(b'"assistant"', b'"system"', 1)
    request = adapt_request.with_system_messages_as_user(PrefixCache().parse(body, "session"))
    assert sum(len(piece) for piece in request.pieces() if isinstance(piece, bytes)) < 300


@pytest.mark.parametrize(
    "ending",
    [
        b"]",
        b",]}",
        b"x]}",
        b"," + b"[" * 1000 + b"]" * 1000 + b"]}",
        b"," + b"{}," * 100_000 + b"0]}",
        b",[" + b"0," * 999_700 + b"0]]}",
    ],
    ids=["cut", "comma", "letter", "depth", "messages", "values with the prefix's"],
)
def test_a_known_history_with_a_bad_ending_is_refused_like_any_other(ending):
    cache, body = PrefixCache(), session(100)
    cache.parse(body, "session")
    errors = []
    for parser in (cache, PrefixCache()):
        with pytest.raises(ApiError) as refusal:
            parser.parse(body[:-2] + ending, "session")
        errors.append((refusal.value.status, refusal.value.message))
    assert errors[0] == errors[1]


def test_the_later_of_two_messages_fields_counts():
    cache, body = PrefixCache(), session(40)
    cache.parse(body, "session")
    assert len(cache.parse(body[:-1] + b',"messages":[{},{}]}', "session").history) == 2


def test_long_call_ids_count_against_the_memory_that_is_kept(parsed, monkeypatch):
    monkeypatch.setattr(prefix_cache, "_MAX_MEMORY", 50_000)
    for prefix, is_kept in ((b'"call', True), (b'"' + b"c" * 5000, False)):
        cache, body = PrefixCache(), session(40).replace(b'"call', prefix)
        route(cache, body)
        parsed.clear()
        route(cache, body)
        assert (len(body) not in parsed) == is_kept
