import pytest

from tests.support.judges import with_judge
from tests.support.turns import turn
from tests.support.upstream import in_order


@pytest.fixture
def judge(upstreams):
    return upstreams()


@pytest.fixture
def judged(serve, judge):
    """Starts the daemon on a router's config, with a judge that gives these answers."""

    def start(config, *answers, **options):
        judge.script = in_order(*answers)
        return serve(with_judge(config, judge), **options)

    return start


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
def ask(stream):
    """Sends a turn of the session `s`, streamed in one run of the test and not in the other."""

    def send(daemon, *steps, session="s", **options):
        return daemon.post(turn(*steps, stream=stream), session=session, **options)

    return send
