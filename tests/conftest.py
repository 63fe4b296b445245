import gc
import os
import signal
import socket
from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import settings

from shunt.config.extra import missing_extra
from shunt.control import client, lifecycle
from tests.support.daemon import Daemon
from tests.support.postgres import Postgres
from tests.support.postgres import missing as missing_postgres
from tests.support.quick_files import connect_unsynced, migrate_by_copying
from tests.support.upstream import Upstream

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"))
settings.load_profile("seeded")

_HOME_NUMBERS = count()


def pytest_configure(config):
    # A shell starts a background job with SIGINT ignored, which the tested commands would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "fuzz: runs again, with more examples, in make test-real")
    if config.option.markexpr == "real":
        settings.load_profile("thorough")


def pytest_itemcollected(item):
    if item.config.option.markexpr == "real" and item.get_closest_marker("fuzz"):
        item.add_marker("real")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The SDKs and the tests live until the end, so the collector need never scan them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)
        gc.enable()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cluster") and (missing := missing_extra()):
        pytest.skip(missing)


@pytest.fixture(scope="session")
def dead_url():
    """A loopback port that is ours, and refuses every connection."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, dead_url):
    """No test sees the developer's own shunt or clients, and none can reach a vendor."""
    for name in list(os.environ):
        if name.startswith(("SHUNT_", "ANTHROPIC_", "CLAUDE_", "OPENAI_")) or name.endswith(
            "_API_KEY"
        ):
            monkeypatch.delenv(name)
    # To choose a number itself, pytest would list every earlier test's folder.
    folder = tmp_path_factory.mktemp(f"shunt-home{next(_HOME_NUMBERS)}", numbered=False)
    monkeypatch.setenv("SHUNT_HOME", str(folder))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(folder / "codex"))
    for vendor in ("ANTHROPIC", "OPENAI", "CHATGPT"):
        monkeypatch.setenv(f"SHUNT_{vendor}_BASE_URL", dead_url)
    return folder


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    """Width and colour do not follow the terminal that runs the tests."""
    for name in ("COLUMNS", "LINES", "TERM", "FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def postgres():
    """The server. A test that stops it starts it again."""
    if reason := missing_postgres():
        pytest.skip(reason)
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """That of an empty database."""
    return postgres.new_database()


@pytest.fixture
def upstreams():
    """Starts scripted upstreams, which end with the test."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Upstream(*arguments, **options))


@pytest.fixture
def anthropic(upstreams, home, monkeypatch):
    """Stands where the built-in passthrough upstream points."""
    server = upstreams()
    monkeypatch.setenv("SHUNT_ANTHROPIC_BASE_URL", server.url)
    return server


@pytest.fixture
def openai(upstreams, home, monkeypatch):
    """Stands where the built-in upstream for API keys points."""
    server = upstreams()
    monkeypatch.setenv("SHUNT_OPENAI_BASE_URL", server.url)
    return server


@pytest.fixture
def chatgpt(upstreams, home, monkeypatch):
    """Stands where the built-in upstream for ChatGPT logins points."""
    server = upstreams()
    monkeypatch.setenv("SHUNT_CHATGPT_BASE_URL", f"{server.url}/backend-api/codex")
    return server


@pytest.fixture
def serve(anthropic, request, monkeypatch):
    """Starts the daemon. A test fails if that logs a bug which the test did not plant."""
    monkeypatch.setattr("shunt.store.migrations.migrate", migrate_by_copying)
    monkeypatch.setattr("shunt.store.database.connect_to_write", connect_unsynced)
    started = []

    def start(*arguments, **options):
        started.append(Daemon(*arguments, **options))
        return started[-1]

    yield start
    for daemon in started:
        daemon.stop()
        if not request.node.get_closest_marker("plants_a_bug"):
            assert "internal error" not in daemon.log, daemon.log


@pytest.fixture
def detached(anthropic, monkeypatch):
    """For a test whose commands start a daemon process: gives it a free port, and stops it."""
    monkeypatch.setenv("SHUNT_SERVER__BIND", "127.0.0.1:0")
    yield
    if client.find():
        lifecycle.stop(0)
