import pytest

from tests.routing.driver import Driver, config, table_of
from tests.routing.scripted import CLOSING, JudgedDriver, ScriptedHost, judged_config


@pytest.fixture
def driver(home):
    return lambda *router, **tables: Driver(table_of(home, config(*router, **tables)))


@pytest.fixture
def judged(home):
    """A driver for a router with these keys, whose judge gives these answers."""

    def start(router, *answers, held=CLOSING, entry=None):
        table = table_of(home, judged_config(router, entry))
        return JudgedDriver(table, ScriptedHost(*answers, held=held))

    return start
