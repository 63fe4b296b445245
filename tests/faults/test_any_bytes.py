"""Whatever bytes a request or a stream is made of, they are read or refused, and never altered."""

import json
import re
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shunt.wire import jsonio, sse
from shunt.wire.errors import ApiError
from tests.faults.kinds import KINDS, PATHS, ask, body_for, ending
from tests.support.fuzz import examples
from tests.support.turns import turn
from tests.support.upstream import Raw, Reply, frames

one_daemon = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])

JSON_PIECES = [*(bytes([byte]) for byte in b'{}[]",:\\ 0\x00\xff'), b"null", rb"\ud83d", b"1e999"]
SSE_PIECES = [b"\n", b"\r", b"\r\n", b"\n\n", b"data:", b"event: error", b":", b"[DONE]", b"{}"]
ESCAPES = [rb"\ud83d", rb"\uDE80", rb"\u00e9", rb"\\", rb"\"", b"ud83d", b"[", "\xe9".encode()]
# Ids and times, which a translated reply gets anew.
MADE_UP = re.compile(rb"[0-9a-f]{10,}")


def joined(pieces, most):
    return st.lists(st.sampled_from(pieces), max_size=most).map(b"".join)


def splices(pieces):
    """Each is a place, as a share of the length, how many bytes go there, and what comes."""
    splice = st.tuples(st.integers(0, 1000), st.integers(0, 6), joined(pieces, 2))
    return st.lists(splice, min_size=1, max_size=3)


def spliced(data, changes):
    for share, gone, new in changes:
        at = len(data) * share // 1000
        data = data[:at] + new + data[at + gone :]
    return data


def chunks(data, shares):
    cuts = sorted(len(data) * share // 1000 for share in shares)
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


def split(pieces):
    splitter = sse.Splitter()
    return [frame for piece in pieces for frame in splitter.feed(piece)], splitter.end()


@settings(max_examples=300)
@given(joined(ESCAPES, 8))
def test_any_run_of_escapes_keeps_its_bytes_and_its_meaning(text):
    body = b'{"a":"%b","b":["%b"]}' % (text, text)
    assert jsonio.encode(jsonio.split_object(body)) == body
    assert json.loads(jsonio.encode(jsonio.decode(body))) == json.loads(body)


@settings(max_examples=300)
@given(splices(JSON_PIECES))
def test_a_damaged_request_is_refused_exactly_if_it_is_no_json(changes):
    body = spliced(json.dumps(turn("Read", "Bash!")).encode(), changes)
    try:
        # Bytes that are no UTF-8, inside a value, are the upstream's to judge.
        expected = json.loads(body.decode(errors="replace"))
    except ValueError:
        with pytest.raises(ApiError):
            jsonio.split_object(body)
        return
    if b"\xff" not in body:
        assert json.loads(jsonio.encode(jsonio.split_object(body))) == expected


@settings(max_examples=300)
@given(joined(SSE_PIECES, 20))
def test_frames_lose_no_byte_and_do_not_depend_on_the_chunks(stream):
    found, _ = whole = split([stream])
    assert split(bytes([byte]) for byte in stream) == whole
    assert stream.startswith(b"".join(found))
    assert b"\n\n" not in stream[sum(map(len, found)) :]


@pytest.mark.parametrize("api", PATHS)
def test_a_damaged_request_is_served_or_refused_as_the_clients_fault(gateway, provider, api):
    provider.script = lambda request: Raw(422, {"error": {"message": "Seen"}})
    daemon, seen = gateway(), set()
    models = ["plain", "staged", "judged", "held", "on-chat", "on-responses"]

    @one_daemon
    @given(st.sampled_from(models), splices(JSON_PIECES))
    def check(model, changes):
        body = turn("Read", "Bash!", model=model) if api == "anthropic" else body_for(api, model)
        sound = json.dumps(body | {"stream": True, "user": "x" * 200}).encode()
        start = sound.index(b",")
        seen.add(
            status := daemon.post(
                sound[:start] + spliced(sound[start:], changes), PATHS[api]
            ).status
        )
        assert status in (400, 422)

    check()
    assert seen == {400, 422}


@pytest.mark.fuzz
@pytest.mark.parametrize(("api", "model"), [kind for kind in KINDS if kind[1] != "judged"])
def test_a_damaged_stream_ends_the_same_however_it_is_split(gateway, provider, api, model):
    daemon = gateway()
    assert ending(ask(daemon, api, model, stream=True)) == "whole"
    sound = b"".join(frames(provider.requests[0], Reply("caf\xe9", [("Read", {"a": 1})], "hm")))

    def outcome(pieces):
        def answer(handler):
            handler.start_stream()
            handler.write(pieces)
            handler.end_stream()

        provider.script = lambda request: answer
        response = ask(daemon, api, model, session=None, stream=True)
        return response.status, MADE_UP.sub(b"", response.body)

    @settings(one_daemon, max_examples=examples(25))
    @given(splices(JSON_PIECES + SSE_PIECES), st.lists(st.integers(0, 1000), min_size=1))
    def check(changes, cuts):
        stream = spliced(sound, changes)
        status, body = outcome([stream])
        assert status in (200, 502)
        assert outcome(chunks(stream, cuts)) == (status, body)

    check()
