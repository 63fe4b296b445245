"""One connection to a fake upstream, and the means to misbehave on it."""

import select
import socket
import struct
from collections.abc import Iterable, Mapping
from http.server import BaseHTTPRequestHandler

from shunt.wire.codings import zstd
from tests.support.fake import apis
from tests.support.fake.exchange import Raw, Reply, Request, encode, new_id


class Handler(BaseHTTPRequestHandler):
    """What a script's callable is given. `received` is the request, `connection` the socket."""

    protocol_version = "HTTP/1.1"
    received: Request

    def _serve(self) -> None:
        names = dict.fromkeys(name.lower() for name in self.headers)
        headers = {name: ", ".join(self.headers.get_all(name)) for name in names}
        body = self._read_body()
        if headers.get("content-encoding") == "zstd" and self.path.endswith("/responses"):
            body = zstd.decompress(body)
        self.received = Request(self.command, self.path, headers, body)
        self.send(self.server.answer(self.received))

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _serve

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keep the access log out of the tests' output."""

    def send(self, answer: object) -> None:
        """Send anything that a script may return."""
        request = self.received
        if isinstance(answer, Raw):
            body = encode(answer.body) if isinstance(answer.body, dict) else answer.body
            body = body.encode() if isinstance(body, str) else body
            defaults = {"content-type": "application/json", "content-length": str(len(body))}
            self._send_head(answer.status, defaults, answer.headers)
            if self.command != "HEAD":
                self.wfile.write(body)
        elif not isinstance(answer, Reply):
            answer(self)
        elif request.json.get("stream") and request.api not in (None, "count_tokens"):
            self.start_stream(headers=answer.headers)
            self.write(apis.frames(request, answer))
            self.end_stream()
        else:
            self.send(apis.whole(request, answer))

    def _send_head(self, status: int, defaults: dict[str, str], given: Mapping[str, str]) -> None:
        self.send_response_only(status)
        lowered = {name.lower(): value for name, value in given.items()}
        for name, value in ({"request-id": new_id("req_")} | defaults | lowered).items():
            self.send_header(name, value)
        self.end_headers()

    def start_stream(self, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        defaults = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self._send_head(status, defaults, headers or {})

    def write(self, chunks: bytes | Iterable[bytes]) -> None:
        """Send each piece as one chunk of the stream."""
        for chunk in filter(None, [chunks] if isinstance(chunks, bytes) else chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def end_stream(self) -> None:
        self.wfile.write(b"0\r\n\r\n")

    def pause(self, seconds: float | None) -> bool:
        """Stay silent. Returns False, and early, if either side closes the connection."""
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        return not poller.poll(None if seconds is None else seconds * 1000)

    def hang(self) -> None:
        """Stay silent until the connection is closed."""
        self.pause(None)
        self.cut()

    def drip(self, seconds: float = 0.02, chunk: bytes = b" ") -> None:
        """Send a chunk at each interval, until the connection is closed. Needs `start_stream`."""
        while self.pause(seconds):
            self.write(chunk)
        self.cut()

    def cut(self) -> None:
        """Close in good order once the callable returns, with the response unfinished."""
        self.close_connection = True

    def reset(self) -> None:
        """Like `cut`, with a TCP reset."""
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.cut()
