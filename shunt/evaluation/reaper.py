"""Runs one command, and then ends every process that it started.

The first line of stdin describes the command. Once stdin closes, because shunt has cancelled the
command or has itself been killed, the command is ended too.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from tempfile import TemporaryFile

# As in a shell.
_CANNOT_START = 127
KILLED_BY_SIGNAL = 128
_PR_SET_CHILD_SUBREAPER = 36
# Time for a wrapper such as `docker run` to stop its container.
_GRACE_SECONDS = 3


def main() -> int:
    arguments, folder, environment, stdin_text = json.loads(sys.stdin.buffer.readline())
    if sys.platform == "linux":
        # Orphans then become this process's children, even those that have left its session.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with TemporaryFile() as stdin:
        stdin.write(stdin_text.encode())
        stdin.seek(0)
        try:
            child = subprocess.Popen(
                arguments, cwd=folder, env=environment, stdin=stdin, start_new_session=True
            )
        except OSError as error:
            print(f"cannot run {arguments[0]}: {error.strerror}")
            return _CANNOT_START
    over = threading.Event()

    def wait_for_child() -> None:
        child.wait()
        over.set()

    def wait_for_shunt() -> None:
        os.read(sys.stdin.fileno(), 1)
        over.set()

    # An agent's `pkill python` must not leave its processes running.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for wait in (wait_for_child, wait_for_shunt):
        threading.Thread(target=wait, daemon=True).start()
    over.wait()
    code = -signal.SIGKILL if child.returncode is None else child.returncode
    if sys.platform != "linux" or _has_children():
        _end_descendants(child.pid)
    return code if code >= 0 else KILLED_BY_SIGNAL - code


def _has_children() -> bool:
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def _end_descendants(group: int) -> None:
    import psutil  # It takes longer to load than most commands here take to run.

    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        left = psutil.Process().children(recursive=True)
        for process in left:
            with suppress(psutil.Error):
                process.send_signal(number)
        # Without a subreaper, orphans can be found only through their group.
        if sys.platform != "linux":
            with suppress(OSError):
                os.killpg(group, number)
        psutil.wait_procs(left, timeout=_GRACE_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
