"""Opening the sockets that a server listens on."""

import errno
import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack

# The system lowers it to its own limit.
_BACKLOG = 0xFFFF


def open_listeners(
    host: str, port: int, existing: Sequence[socket.socket] = ()
) -> list[socket.socket]:
    """One for each of the host's addresses, from `existing` where that has it. Raises `OSError`."""
    by_address = {listener.getsockname(): listener for listener in existing}
    # Binding 0.0.0.0 while 127.0.0.1 still listens on the port, or the reverse, needs SO_REUSEPORT.
    overlapping = [listener for address, listener in by_address.items() if address[1] == port]
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    listeners = []
    with ExitStack() as on_failure, ExitStack() as afterwards:
        for listener in overlapping:
            _share_port(listener, True)
            afterwards.callback(_share_port, listener, False)
        for family, address in dict.fromkeys((info[0], info[4]) for info in found):
            if address in by_address:
                listeners.append(by_address[address])
                continue
            try:
                listener = socket.create_server(
                    address, family=family, backlog=_BACKLOG, reuse_port=bool(overlapping)
                )
            except OSError as error:
                # `localhost` has an IPv6 address even where IPv6 is off.
                if error.errno == errno.EAFNOSUPPORT and len(found) > 1:
                    continue
                raise OSError(error.errno, os.strerror(error.errno or 0)) from None
            listeners.append(on_failure.enter_context(listener))
            if overlapping:
                _share_port(listener, False)
        on_failure.pop_all()
    return listeners


def _share_port(listener: socket.socket, allowed: bool) -> None:
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, allowed)
