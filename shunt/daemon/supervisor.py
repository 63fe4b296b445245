"""The small parent of a background daemon, which starts the serving process again if it dies.

It keeps copies of the lock and the listening sockets, so that clients wait for the next serving
process and are never refused. Its pid is the daemon's: it passes signals on through the serving
process's standard input, and when that closes, the serving process stops at once.

`start --foreground`, which systemd and launchd run, has no supervisor.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from shunt.daemon.options import MAX_FDS, Startup

MAX_CRASHES = 5
CRASH_WINDOW_SECONDS = 60
SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)

_ANSWER_SECONDS = 2


class SupervisorLink:
    """The serving process's end of the socket to its supervisor."""

    def __init__(self, fd: int) -> None:
        self._socket = socket.socket(fileno=fd)
        self.pid = os.getppid()
        # What the process that crashed gave to `keep`; None if this is the first process.
        self.recovery = json.loads(_receive_line(self._socket)[0] or "null")
        self._socket.settimeout(_ANSWER_SECONDS)

    def keep(self, fds: Sequence[int], recovery: object) -> None:
        """Have it hold these descriptors in place of the last ones, and return once it does.

        If this process ends, the next one gets them and `recovery`. With None, there is no next.
        """
        with suppress(OSError):
            if fds:
                socket.send_fds(self._socket, [b" "], fds)
            self._socket.sendall(json.dumps(recovery).encode() + b"\n")
            self._socket.recv(1)


class Supervisor:
    def __init__(self, options: str) -> None:
        self._options = options
        self._fds: list[int] = []
        self._recovery = b"null\n"
        self._stopping = False
        self._pipe_read, self._pipe_write = os.pipe()
        for number in SIGNALS:
            signal.signal(number, self._forward_signal)

    def run(self, startup: Startup) -> int:
        """Returns the exit code, once the daemon has stopped or is given up on."""
        crashes: list[float] = []
        while True:
            code = self._serve_once(startup)
            now, cause = time.monotonic(), _describe_exit(code)
            if self._stopping or json.loads(self._recovery) is None:
                if code:
                    _log(f"crash: a serving process that was starting or stopping {cause}")
                return 128 - code if code < 0 else code
            crashes = [when for when in crashes if now - when < CRASH_WINDOW_SECONDS] + [now]
            if len(crashes) >= MAX_CRASHES:
                self._give_up(cause)
                return 1
            _log(f"crash: the serving process {cause}; starting another")
            crash = f"the serving process {cause} at {time.strftime('%F %T')}"
            startup = Startup(kept_fds=self._fds, crash=crash)

    def _serve_once(self, startup: Startup) -> int:
        ours, theirs = socket.socketpair()
        startup = startup._replace(supervisor_fd=theirs.fileno())
        to_pass = [] if startup.predecessor_fd is None else [startup.predecessor_fd]
        with theirs:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "shunt.daemon", self._options, json.dumps(startup)],
                stdin=self._pipe_read,
                pass_fds=[theirs.fileno(), *startup.kept_fds, *to_pass],
            )
        for fd in to_pass:
            os.close(fd)
        detach_output()
        with ours, suppress(OSError):
            ours.sendall(self._recovery)
            while True:
                line, fds = _receive_line(ours)
                if line:
                    self._recovery, self._fds, fds = line, fds, self._fds
                for fd in fds:
                    os.close(fd)
                if not line:
                    break
                ours.sendall(b"\n")
        return child.wait()

    def _forward_signal(self, number: int, _frame: object) -> None:
        self._stopping |= number != signal.SIGHUP
        os.write(self._pipe_write, bytes([number]))

    def _give_up(self, cause: str) -> None:
        from shunt.daemon import state_files

        message = (
            f"shunt gave up after {MAX_CRASHES} crashes within {CRASH_WINDOW_SECONDS} s; "
            f"the last time, the serving process {cause}"
        )
        _log(f"{message}. `shunt start` tries again.")
        if state_files.is_current_lock(self._fds[0]):
            with suppress(OSError):
                state_files.publish((state_files.last_published() or {}) | {"gave_up": message})


def detach_output() -> None:
    """Closing these pipes is what lets `shunt start`, and whoever reads its output, finish."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
        os.dup2(nowhere.fileno(), sys.stderr.fileno())


def _receive_line(peer: socket.socket) -> tuple[bytes, list[int]]:
    """The line is empty if the peer has closed. Neither side sends again before it is answered."""
    line, fds = bytearray(), list[int]()
    while not line.endswith(b"\n"):
        data, more, _, _ = socket.recv_fds(peer, 65536, MAX_FDS)
        line, fds = line + data, fds + more
        if not data:
            return b"", fds
    return bytes(line), fds


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    hint = " (sent by a user, or by the system when memory ran out)" if name == "SIGKILL" else ""
    return f"was killed by {name}{hint}"


def _log(text: str) -> None:
    # Imported only after a crash, which keeps an idle supervisor 4 MB smaller.
    from shunt.config import paths
    from shunt.daemon.log import Log

    with suppress(OSError), closing(Log(paths.log_file(), echo=False)) as log:
        log.line(text)


if __name__ == "__main__":
    sys.exit(Supervisor(sys.argv[1]).run(Startup(*json.loads(sys.argv[2]))))
