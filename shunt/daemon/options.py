"""What a daemon process is started with. Each value is one JSON argument of the process."""

from collections.abc import Sequence
from typing import NamedTuple

# How long turns under way get to finish, by default, when the daemon stops or restarts.
DRAIN_SECONDS = 30
# The version of `handover_protocol`. `restart` stops a daemon with another version first.
HANDOVER_VERSION = 1
# The most descriptors that one process passes to another: the lock, and a socket for each address.
MAX_FDS = 64


class Options(NamedTuple):
    """What `shunt start` was told. A restart keeps it. The paths are absolute."""

    config: str | None = None
    bind: str | None = None
    capture: str | None = None


class Startup(NamedTuple):
    """What this one process inherits. New fields go last, since an older process may write it."""

    # For `shunt restart`: a socket to the daemon to be replaced, and the time for its turns.
    predecessor_fd: int | None = None
    drain_seconds: float = DRAIN_SECONDS
    supervisor_fd: int | None = None
    # After a crash: the lock, then the listening sockets; and what happened.
    kept_fds: Sequence[int] = ()
    crash: str | None = None
