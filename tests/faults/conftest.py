import sys
from contextlib import ExitStack
from functools import partial

import pytest
import trio
import trio.testing

from shunt.http.server import HttpServer
from tests.faults.kinds import config, content_judge
from tests.support.daemon import eventually
from tests.support.process import Process


@pytest.fixture
def provider(upstreams):
    return upstreams(strict=False)


@pytest.fixture
def judge(upstreams):
    return upstreams(content_judge)


@pytest.fixture
def gateway(serve, provider, judge, monkeypatch):
    """Starts the daemon on every kind of turn. No task or call may outlast the test's clients."""
    loops = []
    serving = HttpServer.serve

    async def watched(server, listeners):
        await trio.testing.wait_all_tasks_blocked()
        root = trio.lowlevel.current_task()
        at_rest = _tasks_below(root) + len(listeners)
        loops.append((trio.lowlevel.current_trio_token(), root, at_rest))
        await serving(server, listeners)

    def is_at_rest(token, root, at_rest):
        return trio.from_thread.run_sync(_tasks_below, root, trio_token=token) == at_rest

    monkeypatch.setattr(HttpServer, "serve", watched)
    yield lambda capture=None, **options: serve(config(provider, judge, **options), capture)
    for loop in loops:
        eventually(partial(is_at_rest, *loop))


def _tasks_below(task):
    return sum(1 + _tasks_below(t) for nursery in task.child_nurseries for t in nursery.child_tasks)


@pytest.fixture
def spawn(home, provider, judge):
    """Starts the same as a process."""
    if sys.platform != "linux":
        pytest.skip("needs prlimit and /proc")
    with ExitStack() as stack:
        yield lambda text=None, folder=home, **options: stack.enter_context(
            Process(text or config(provider, judge), folder, **options)
        )
