"""Starting the daemon in the background, restarting it and stopping it."""

import fcntl
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from shunt.config import paths
from shunt.control import client
from shunt.daemon import state_files
from shunt.daemon.options import HANDOVER_VERSION, Options, Startup
from shunt.failure import Failure, UnknownAction

if TYPE_CHECKING:
    from shunt.config.table import RouteTable

# How long another daemon may take to start, or to wind down once its turns are over.
_WAIT_SECONDS = 60
_IDLE_EXIT_SECONDS = 1


def options_from(config: Path | None, bind: str | None, capture: Path | None) -> Options:
    named = config or os.environ.get("SHUNT_CONFIG")
    return Options(
        config=str(paths.chosen_config(config)) if named else None,
        bind=bind,
        capture=str(paths.expanded(capture).absolute()) if capture else None,
    )


def start(options: Options) -> bool:
    """Returns once a daemon serves; False if one was running already."""
    while True:
        _wait(lambda: client.find() or not state_files.is_running(), _WAIT_SECONDS)
        if client.find():
            return False
        if _spawn(options, Startup()):
            return True


def require_same(options: Options, status: client.Json) -> None:
    """Raises `Failure` if the running daemon does not do what these options ask."""
    running = _last_options()
    effective = Options(status["config"], status["url"].removeprefix("http://"))
    for name, asked, *actual in zip(Options._fields, options, running, effective, strict=True):
        if asked is not None and asked not in actual:
            raise Failure(
                f"shunt is already running with another --{name}; "
                f"`shunt restart --{name} {asked}` changes it"
            )


def stop(seconds: float) -> None:
    client.call("stop", {"timeout": seconds})
    _wait(lambda: not state_files.is_running(), seconds + _WAIT_SECONDS)


def restart(changes: Options, seconds: float, *, force: bool = False) -> None:
    """Returns once the new daemon serves. If that cannot start, the old one goes on serving."""
    with _one_restart_at_a_time():
        given = {name: value for name, value in changes._asdict().items() if value}
        options = _last_options()._replace(**given)
        table = _require_valid_config(options)
        if not (daemon := client.find()):
            start(options)
            return
        status = client.call("status")
        # A file that the user has just named is not checked for being half written.
        if not force and changes.config in (None, status["config"]):
            _require_whole_config(status["config"])
        if (
            not force
            and (auth := table.server.auth)
            and not table.clients
            and _has_variable_tokens()
        ):
            raise Failure(
                f"${auth.tokens_env} is not set here, and its clients would be locked out; "
                "set it, or run `shunt restart --force`"
            )
        if daemon.get("handover") == HANDOVER_VERSION and (old := _connect_for_handover()):
            with old:
                _spawn(options, Startup(old.fileno(), seconds))
        else:
            _stop_and_start(options, seconds, status["forced"])


def is_draining() -> bool:
    """Whether a replaced daemon still has turns under way. An idle one is given time to exit."""
    deadline = time.monotonic() + _IDLE_EXIT_SECONDS
    while (draining := client.call("status").get("draining")) and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(draining)


@contextmanager
def _one_restart_at_a_time() -> Iterator[None]:
    paths.state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(paths.state_folder() / "restart.lock", "ab", opener=paths.private) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _connect_for_handover() -> socket.socket | None:
    """A socket to the running daemon, for its successor. None if the two share no /tmp."""
    # A socket's path may have only about 100 bytes, which the state folder or $TMPDIR can exceed.
    with (
        suppress(Failure, OSError),
        TemporaryDirectory(dir="/tmp") as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(path := f"{folder}/socket")
        listener.listen()
        listener.settimeout(_WAIT_SECONDS)
        client.call("handover", {"socket": path})
        return listener.accept()[0]
    return None


def _stop_and_start(options: Options, seconds: float, forced: client.Json) -> None:
    """For a daemon that cannot hand over its port, such as one of an earlier release."""
    stop(seconds)
    start(options)
    for session, model in {None: forced["all"], **forced["sessions"]}.items():
        if model:
            # The new config may no longer have the model.
            with suppress(Failure):
                client.call("force", {"model": model, "session_hash": session})


def _require_valid_config(options: Options) -> "RouteTable":
    from shunt.config_loader import load

    path = paths.chosen_config(Path(options.config) if options.config else None)
    return load(path, bind=options.bind).require(secrets=True)


def _has_variable_tokens() -> bool:
    try:
        return bool(client.call("clients")["in_variable"])
    except UnknownAction:  # An older daemon has no other tokens.
        return bool(client.call("routes")["token_header"])


def _require_whole_config(source: str) -> None:
    from shunt.config.document import BUILT_IN
    from shunt.config.truncation import truncation_message

    path = paths.default_config() if source == BUILT_IN else Path(source)
    if source != BUILT_IN and not path.exists():
        raise Failure(f"{path} is gone; `shunt restart --force` starts without it")
    try:
        risk = client.call("truncation", timeout=60)["harm"]
    except UnknownAction:
        risk = "has no settings" if _is_blank(path) else None
    if risk:
        raise Failure(truncation_message(str(path), risk, "restart"))


def _is_blank(path: Path) -> bool:
    from shunt.config_loader import load

    loaded = load(path)
    return bool(loaded.table and not loaded.tables)


def _last_options() -> Options:
    published = (state_files.last_published() or {}).get("options", {})
    return Options(*map(published.get, Options._fields))


def _spawn(options: Options, startup: Startup) -> bool:
    """Returns once it serves. False if another daemon took the lock first."""
    # -P keeps a folder named shunt in the user's project from standing in for the package.
    daemon = subprocess.Popen(
        [
            sys.executable,
            "-P",
            "-m",
            "shunt.daemon.supervisor",
            *map(json.dumps, (options, startup)),
        ],
        pass_fds=[] if startup.predecessor_fd is None else [startup.predecessor_fd],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=os.environ | paths.home_variable(),
        start_new_session=True,
    )
    assert daemon.stdout
    with daemon.stdout:
        report = daemon.stdout.readline()
    outcome = json.loads(report or "{}")
    if "url" in outcome:
        return True

    def serves() -> bool:
        return bool((found := client.find()) and found["pid"] == daemon.pid)

    # If the serving process crashed before it could report, its replacement may yet serve.
    _wait(lambda: daemon.poll() is not None or serves(), _WAIT_SECONDS)
    if (code := daemon.poll()) is None:
        return True
    if "error" in outcome or not report:
        raise Failure(outcome.get("error", f"the daemon exited with code {code} as it started"))
    return False


def _wait(done: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise Failure(f"the daemon that holds {paths.lock_file()} neither serves nor exits")
        time.sleep(0.01)
