"""A large request's bytes are kept while a retry may need them, and no longer."""

import json
import resource
import threading
import time
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import shunt
from tests.faults.kinds import PATHS, ask, body_for, ending
from tests.support.daemon import Response
from tests.support.fake.apis import frames, whole
from tests.support.process import MEGABYTE
from tests.support.upstream import Reply, Request, in_order

SIZE = 2_000_000


def held_by_the_daemon():
    in_package = tracemalloc.Filter(True, f"{shunt.__path__[0]}/*")
    traces = tracemalloc.take_snapshot().filter_traces([in_package]).traces
    return sum(trace.size for trace in traces if trace.size > SIZE / 2)


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("api", "model"),
    [
        ("anthropic", "staged"),
        ("anthropic", "on-chat"),
        ("responses", "staged"),
        ("chat", "on-chat"),
    ],
)
def test_a_request_is_freed_once_its_reply_streams(gateway, provider, api, model):
    held, may_finish = [], threading.Event()

    def answer(handler):
        held.append(held_by_the_daemon())
        events = frames(handler.received, Reply("Some words that take a while"))
        handler.start_stream()
        handler.write(events[:4])
        may_finish.wait(30)
        handler.write(events[4:])
        handler.cut()

    daemon = gateway()
    # What a first turn loads would take long to trace.
    assert ending(ask(daemon, api, model)) == "whole"
    provider.script = in_order(answer)
    body = body_for(api, model, task="x" * SIZE, stream=True)
    with traced(), closing(daemon.open(body, PATHS[api])) as connection:
        reply = connection.getresponse()
        assert reply.readline()
        held.append(held_by_the_daemon())
        may_finish.set()
        assert ending(Response.read(reply)) == "whole"
    assert held[0] > SIZE and held[1] == 0


@pytest.mark.real
def test_forty_turns_of_20_megabytes_under_a_gigabyte_are_served_or_told_to_retry(spawn, provider):
    def answer(request):
        provider.requests.clear()
        time.sleep(1)
        return whole(Request("POST", request.path, request.headers, b'{"model":"m"}'), Reply("ok"))

    provider.script, daemon = answer, spawn()
    daemon.limit(resource.RLIMIT_AS, 1000 * MEGABYTE)
    for api, model in (("anthropic", "staged"), ("responses", "staged")):
        body = json.dumps(body_for(api, model, task="x" * 20_000_000)).encode()
        with ThreadPoolExecutor(40) as pool:
            responses = list(pool.map(daemon.post, [body] * 40, [PATHS[api]] * 40))
        endings = Counter((each.status, "retry-after" in each.headers) for each in responses)
        assert endings.keys() <= {(200, False), (503, True)} and endings[200, False] >= 20
