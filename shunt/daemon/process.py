"""The serving process: taking the lock and the port, serving, handing over and stopping."""

import os
import resource
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress

import trio

from shunt import __version__
from shunt.config import paths
from shunt.daemon import runtime, state_files
from shunt.daemon.admin import Admin
from shunt.daemon.endpoints import Endpoints
from shunt.daemon.gateway import Gateway
from shunt.daemon.handover import ANSWER_SECONDS, Predecessor, Successor
from shunt.daemon.handover_protocol import TakeOver
from shunt.daemon.log import Log
from shunt.daemon.options import DRAIN_SECONDS, HANDOVER_VERSION, Options, Startup
from shunt.daemon.supervisor import SIGNALS, SupervisorLink
from shunt.failure import Failure, described
from shunt.http.listeners import open_listeners
from shunt.http.server import HttpServer
from shunt.http.types import Origin, is_loopback
from shunt.wire.jsonio import Json

# A turn takes two descriptors. macOS starts a process with 256, and allows no more than this.
_WANTED_DESCRIPTORS = 10240
_POLL_SECONDS = 0.25
# After its turns are cut off, how long a predecessor may take to record them and exit.
_EXIT_SECONDS = 2
_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}

# Called with the URL and the config's source, once the daemon serves.
Ready = Callable[[str, str], None]


def run(options: Options, ready: Ready, startup: Startup | None = None, echo: bool = False) -> None:
    """Serve until stopped. Raises `Failure` or `OSError` only before it is `ready`."""
    paths.state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    daemon = Daemon(options, startup or Startup())
    with closing(daemon), closing(Log(paths.log_file(), echo=echo)) as log:
        _allow_descriptors()
        try:
            trio.run(daemon.run, log, ready)
        except (Failure, OSError) as failure:
            if startup and startup.crash:
                log.line(f"cannot start again: {described(failure)}")
            raise
        except BaseException as bug:
            log.bug(bug)
            raise


class Daemon:
    _gateway: Gateway
    _endpoints: Endpoints
    _server: HttpServer

    def __init__(self, options: Options, startup: Startup) -> None:
        """Takes the lock, unless it inherits that. Raises `AlreadyRunning`."""
        self._options, self._startup = options, startup
        fd = startup.supervisor_fd
        self._supervisor = None if fd is None else SupervisorLink(fd)
        self._lock: int | None = None
        self._listeners: list[socket.socket] = []
        self._published: Json = {}
        self._predecessor: Predecessor | None = None
        self._successor: Successor | None = None
        self._one_handover = trio.Lock()
        # False once it has begun to stop, or has been replaced.
        self._active = True
        self._signalled = False
        self._watching = trio.CancelScope()
        self._waiting_for_predecessor = trio.CancelScope()
        self._nursery: trio.Nursery
        if startup.kept_fds:
            self._inherit(list(startup.kept_fds))
        elif startup.predecessor_fd is None:
            self._lock = state_files.acquire_lock()
            paths.daemon_file().unlink(missing_ok=True)

    async def run(self, log: Log, ready: Ready) -> None:
        recovery = self._supervisor.recovery if self._supervisor else None
        with closing(Gateway(self._options, log, recovery)) as self._gateway:
            await self._gateway.warm_up()
            if self._startup.predecessor_fd is not None:
                self._predecessor = Predecessor(self._gateway, self._startup.predecessor_fd)
                self._inherit(await self._predecessor.request_fds())
            shares_listeners = self._listen()
            # Nothing can fail from here on, so a predecessor may now be told to go.
            async with trio.open_nursery() as self._nursery:
                await self._serve(ready, shares_listeners)
                self._nursery.cancel_scope.cancel()
        log.line("the replaced daemon has finished its turns" if self._successor else "stopped")

    def stop(self, seconds: float) -> None:
        if self._active:
            self._deactivate(keep_lock=True)
            self._gateway.clear_state_on_stop()
            self._publish(stopping=True)
            self._endpoints.draining = True
            # A load balancer needs time to see /ready fail before the port closes.
            if delay := min(self._gateway.core.table.server.stop_delay_seconds, seconds):
                self._nursery.start_soon(self._drain_after, delay, seconds - delay)
                return
        self._drain(seconds)

    def offer_handover(self, socket_path: str) -> None:
        """Raises `OSError` unless `shunt restart` listens there."""
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(socket_path)
            self._nursery.start_soon(
                self._hand_over, Successor(self._gateway, peer.dup(), self.stop)
            )

    def describe(self) -> Json:
        return {
            "pid": self._published["pid"],
            "serving_pid": os.getpid(),
            "url": self._published["url"],
            "last_crash": self._startup.crash,
            "draining": bool(self._predecessor and not self._predecessor.gone.is_set()),
        }

    async def _serve(self, ready: Ready, shares_listeners: bool) -> None:
        gateway, nursery = self._gateway, self._nursery
        gateway.on_reload = self._update_supervisor
        self._update_supervisor()
        if predecessor := self._predecessor:
            request = TakeOver(self._startup.drain_seconds, shares_listeners)
            await predecessor.take_over(nursery, request)
        await gateway.open(nursery)
        # The last daemon may have been unable to save that it stopped. In the foreground, though,
        # this may be the system's restart after a crash.
        if self._supervisor and not (predecessor or self._startup.crash):
            gateway.clear_state_on_stop()
        if predecessor:
            nursery.start_soon(predecessor.report_ledger_read)
        bound = self._listeners[0].getsockname()[0]
        secret, port = self._published["secret"], self._published["port"]
        admin = Admin(gateway, self, secret, port, nursery)
        self._endpoints = Endpoints(gateway, admin, on_loopback=is_loopback(bound))
        self._server = HttpServer(self._endpoints, gateway.log)
        self._publish()
        nursery.start_soon(self._watch_files)
        # On another thread, the signals and the heap belong to the program that embeds this one.
        if threading.current_thread() is threading.main_thread():
            nursery.start_soon(runtime.configure_and_trim)
            await nursery.start(self._watch_signals)
        if self._supervisor:
            nursery.start_soon(self._watch_supervisor)
        url, source = self._published["url"], gateway.core.table.source
        gateway.log.line(f"shunt {__version__} serves {url} with {source}")
        ready(url, source)
        await self._server.serve(self._listeners)
        if self._successor:
            with trio.move_on_after(ANSWER_SECONDS):
                await self._successor.has_read_ledger.wait()
        if predecessor:
            with self._waiting_for_predecessor:
                await predecessor.gone.wait()

    def _listen(self) -> bool:
        """Returns whether any of the listening sockets is an inherited one."""
        server, inherited = self._gateway.core.table.server, self._listeners
        earlier = state_files.last_published() or {}
        # The same setting keeps the same sockets, and so the port that a 0 once picked.
        if not (inherited and (self._startup.crash or earlier.get("bind") == server.bind)):
            try:
                self._listeners = open_listeners(*server.address, inherited)
            except OSError as error:
                fix = "stop what uses it, or choose another address with --bind"
                raise Failure(f"cannot listen on {server.bind}: {error.strerror}; {fix}") from None
        unused = [listener for listener in inherited if listener not in self._listeners]
        for listener in unused:
            listener.close()
        bound, port = self._listeners[0].getsockname()[:2]
        host = _LOOPBACK_FOR_WILDCARD.get(bound, bound)
        self._published = {
            "pid": self._supervisor.pid if self._supervisor else os.getpid(),
            "options": self._options._asdict(),
            "bind": server.bind,
            "url": f"http://{Origin(False, host, port).authority}",
            "host": host,
            "port": port,
            # Kept, since a command may have read it just before this process took over.
            "secret": earlier.get("secret") or secrets.token_urlsafe(32),
            "handover": HANDOVER_VERSION,
            "shared_store": bool(self._gateway.store.url),
        }
        if not self._startup.crash:
            # Test that the file can be written now, while a failure still leaves the old daemon.
            state_files.publish(earlier or self._published | {"stopping": True})
        return len(unused) < len(inherited)

    async def _hand_over(self, successor: Successor) -> None:
        request = None
        if await successor.is_ready():
            async with self._one_handover:
                if self._active and (request := await successor.offer(self._descriptors())):
                    self._successor = successor
                    self._deactivate(keep_lock=False)
        if not request:
            successor.close()
            return
        self._gateway.log.line(
            "restart: a new daemon takes over, and the old one finishes its turns"
        )
        self._endpoints.draining = not request.shares_listeners
        self._drain(request.drain_seconds, accept_queued=not request.shares_listeners)
        await self._server.closed.wait()
        await successor.synchronise()

    def _deactivate(self, *, keep_lock: bool) -> None:
        self._active = False
        self._watching.cancel()
        if self._supervisor:
            self._supervisor.keep(self._descriptors()[:1] if keep_lock else [], None)
        if self._lock is not None and not keep_lock:
            os.close(self._lock)
            self._lock = None

    async def _drain_after(self, delay: float, seconds: float) -> None:
        await trio.sleep(delay)
        self._drain(seconds)

    def _drain(self, seconds: float, *, accept_queued: bool = True) -> None:
        self._server.stop(seconds, accept_queued=accept_queued)
        if self._predecessor:
            self._predecessor.stop(seconds)
        waiting = self._waiting_for_predecessor
        waiting.deadline = min(waiting.deadline, trio.current_time() + seconds + _EXIT_SECONDS)

    async def _watch_files(self) -> None:
        with self._watching:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._gateway.watch_config)
                published = paths.daemon_file()
                while self._holds_lock() and not state_files.is_gone(published):
                    await trio.sleep(_POLL_SECONDS)
                # No command could find or stop this daemon any more.
                folder = published.parent
                self._gateway.log.line(f"stopping, since its files in {folder} were deleted")
                self.stop(DRAIN_SECONDS)

    async def _watch_signals(self, task_status: trio.TaskStatus[None]) -> None:
        with trio.open_signal_receiver(*SIGNALS) as signals:
            task_status.started()
            async for number in signals:
                if not self._supervisor or number == signal.SIGHUP:
                    await self._handle_signal(number)
                    continue
                # If the supervisor got no such signal, exit so that it starts a replacement.
                await trio.sleep(_POLL_SECONDS)
                if self._active:
                    self._gateway.log.line(f"the serving process got {signal.Signals(number).name}")
                    self._active = False
                    self._drain(0, accept_queued=False)

    async def _watch_supervisor(self) -> None:
        async for numbers in trio.lowlevel.FdStream(os.dup(sys.stdin.fileno())):
            for number in numbers:
                self._nursery.start_soon(self._handle_signal, number)
        self._gateway.log.line("stopping at once, since the daemon's main process was killed")
        self.stop(0)

    async def _handle_signal(self, number: int) -> None:
        if number != signal.SIGHUP:
            # A second signal cuts off the turns that the first one let finish.
            self.stop(0 if self._signalled else DRAIN_SECONDS)
            self._signalled = True
        elif self._active:
            await self._gateway.reload()

    def _update_supervisor(self) -> None:
        if self._supervisor and self._active:
            self._supervisor.keep(self._descriptors(), self._gateway.last_good_config)

    def _publish(self, **changes: object) -> None:
        self._published |= changes
        # Without the lock, the file may be another daemon's.
        if self._holds_lock():
            with suppress(OSError):
                state_files.publish(self._published)

    def _holds_lock(self) -> bool:
        return self._lock is not None and state_files.is_current_lock(self._lock)

    def _inherit(self, fds: list[int]) -> None:
        self._lock, self._listeners = fds[0], [socket.socket(fileno=fd) for fd in fds[1:]]

    def _descriptors(self) -> list[int]:
        return [] if self._lock is None else [self._lock, *(s.fileno() for s in self._listeners)]

    def close(self) -> None:
        """Call it after the ledger is closed: others take this to mean that all is written."""
        for each in filter(None, (*self._listeners, self._predecessor, self._successor)):
            each.close()
        if self._lock is not None:
            os.close(self._lock)


def _allow_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard < 0 else min(hard, _WANTED_DESCRIPTORS)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
