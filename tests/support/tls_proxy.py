"""An HTTPS proxy on loopback that sends every tunnel to one fake, whatever host it names."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def run_tls_proxy(target_port: int) -> Iterator[str]:
    """Yields the value for HTTPS_PROXY."""

    class TunnelHandler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            if not self.request.recv(65536).startswith(b"CONNECT "):
                return
            with suppress(OSError), socket.create_connection(("127.0.0.1", target_port)) as target:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                _copy_until_closed(self.request, target)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), TunnelHandler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def _copy_until_closed(first: socket.socket, second: socket.socket) -> None:
    peers = {first: second, second: first}
    while True:
        for source in select.select(list(peers), [], [])[0]:
            if not (data := source.recv(65536)):
                return
            peers[source].sendall(data)
