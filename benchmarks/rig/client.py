"""A client that parses nothing while the clock runs, so that no proxy's framing is favoured."""

import re
import secrets
import socket
import time
from contextlib import suppress
from typing import NamedTuple

import trio

from benchmarks.rig.provider import WORD

# LiteLLM starts only with a strong key for its clients.
KEY = f"sk-{secrets.token_hex(32)}"
END = b"\r\n0\r\n\r\n"
_CHUNK_SIZE = re.compile(rb"\r\n[0-9a-fA-F]+\r\n")


class Timing(NamedTuple):
    first_byte_ms: float
    total_ms: float


def request(body: bytes, path: str = "/v1/messages", session: str = "one") -> bytes:
    return head(len(body), path, session) + body


def head(size: int, path: str = "/v1/messages", session: str = "one", *more: str) -> bytes:
    lines = [
        f"POST {path} HTTP/1.1",
        "host: 127.0.0.1",
        "content-type: application/json",
        "anthropic-version: 2023-06-01",
        "anthropic-beta: claude-code-20250219,effort-2025-11-24",
        f"x-api-key: {KEY}",
        f"x-claude-code-session-id: {session}",
        f"content-length: {size}",
        *more,
    ]
    return "\r\n".join([*lines, "", ""]).encode()


def is_whole(reply: bytes, words: int) -> bool:
    # LiteLLM can end a chunk in the middle of a word.
    reply = _CHUNK_SIZE.sub(b"", reply)
    ended = b"message_stop" in reply or b"[DONE]" in reply
    return reply.startswith(b"HTTP/1.1 200") and ended and reply.count(WORD.encode()) == words


async def send_turn(port: int, session: str, body: bytes) -> bytes:
    """On a connection of its own. Returns the whole reply, or the start of a refusal."""
    reply = bytearray()
    async with await trio.open_tcp_stream("127.0.0.1", port) as connection:
        with suppress(trio.BrokenResourceError):
            await connection.send_all(head(len(body), session=session))
            await connection.send_all(body)
        with suppress(trio.BrokenResourceError):
            async for received in connection:
                reply += received
                if reply.endswith(END) or not reply.startswith(b"HTTP/1.1 200"):
                    break
    return bytes(reply)


class Client:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def time(self, sent: bytes, words: int) -> Timing:
        """The first byte is the first of an event, since a proxy may send its headers early."""
        reply, first, start = bytearray(), 0.0, time.perf_counter()
        self._socket.sendall(sent)
        while not reply.endswith(END):
            # A delayed ACK would cost 40 ms with a proxy that leaves Nagle's algorithm on.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            reply += (received := self._socket.recv(1 << 18))
            if not first and b"data:" in reply:
                first = time.perf_counter()
            if not received or not reply.startswith(b"HTTP/1.1 200"):
                break
        end = time.perf_counter()
        if not is_whole(reply, words):
            raise RuntimeError(f"not a whole reply: {bytes(reply[-2000:])!r}")
        return Timing((first - start) * 1000, (end - start) * 1000)

    def close(self) -> None:
        self._socket.close()
