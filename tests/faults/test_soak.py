"""A long day of mixed turns leaves the daemon the size that it was once its stores were full."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from shunt.control import client
from shunt.routing.session import MAX_SESSIONS
from tests.faults import misdeeds
from tests.faults.kinds import KINDS, ask, config, content_judge, ending
from tests.support.daemon import eventually
from tests.support.turns import turn
from tests.support.upstream import Raw, Reply

SESSIONS, TURNS_EACH, LAPS, CLIENTS = 20_000, 5, 20, 8
# Under 35 bytes for each turn after the stores are full, which is less than any Python object.
GROWTH_MEGABYTES = 2
FAULTS = {
    "outage": Raw(503, {"error": {"message": "Down"}}),
    "reset": misdeeds.UNANSWERED["reset"],
    "cut": misdeeds.bad_chunk,
}
POOL = 'env = ["FIRST_KEY", "SECOND_KEY"]'


def forgetful(server, script):
    def answer(request):
        server.requests.clear()
        return script(request)

    server.script = answer


def as_the_task_says(request):
    planned = (fault for name, fault in FAULTS.items() if f"<{name}>".encode() in request.body)
    return next(planned, Reply("ok", thinking="A thought"))


def run_session(daemon, number):
    """Pins a parent and a subagent, and asks for two other kinds of turn. A few of those fail."""
    chance, session = random.Random(number), f"session-{number}"
    task = "Fix the bug. " * chance.randrange(1, 400)
    troubled = ["Bash!"] * chance.choice([0, 4])
    responses = [
        daemon.post(turn(*steps, model="staged", task=task, stream=True), session=session, agent=id)
        for steps, id in [([], None), (["Read"], "helper"), (["Read", *troubled], None)]
    ]
    endings = [ending(response) for response in responses]
    assert endings == ["whole"] * 3
    for api, model in chance.sample([*KINDS, ("anthropic", "escalating")], 2):
        fault = chance.choice(list(FAULTS)) if chance.random() < 0.05 else None
        stream = chance.random() < 0.7
        response = ask(daemon, api, model, session, task=f"{task}<{fault}>", stream=stream)
        endings.append(ending(response))
        assert (endings[-1] == "whole") == (fault is None)
    return endings


@pytest.mark.soak
def test_memory_is_flat_once_the_pin_stores_are_full(spawn, provider, judge, monkeypatch):
    forgetful(provider, as_the_task_says)
    forgetful(judge, content_judge)
    monkeypatch.setenv("FIRST_KEY", "first-key")
    monkeypatch.setenv("SECOND_KEY", "second-key")
    daemon = spawn(config(provider, judge).replace('key = "key-of-anthropic-api"', POOL))
    endings, sizes, began = Counter(), {}, time.monotonic()
    per_lap = SESSIONS // LAPS
    with ThreadPoolExecutor(CLIENTS) as pool:
        for done in range(per_lap, SESSIONS + 1, per_lap):
            for each in pool.map(lambda n: run_session(daemon, n), range(done - per_lap, done)):
                endings.update(each)
            sizes[done] = daemon.megabytes()
            print(f"{done} sessions: {sizes[done]:.1f} MB, {daemon.descriptors} descriptors")
    print(f"{dict(endings)} in {time.monotonic() - began:.0f} s")

    # A dict grows for a while after its first eviction.
    full = [size for done, size in sizes.items() if done >= 2 * MAX_SESSIONS]
    assert max(full) - full[0] < GROWTH_MEGABYTES
    assert endings.total() == daemon.metric("shunt_requests_total") == SESSIONS * TURNS_EACH
    eventually(lambda: daemon.descriptors < 20 + 4 * CLIENTS)
    assert client.call("status")["ledger_error"] is None
    assert "internal error" not in daemon.log
