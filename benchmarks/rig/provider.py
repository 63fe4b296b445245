"""A provider that costs next to nothing: it parses no body, and its replies are made once.

`PUT /WORDS/PAUSE/DELAY` sets how many text events a reply has, the seconds after each, and the
seconds before the reply begins. With the pause `None`, the whole reply is one write. A request with
the header `x-at-once` gets one word with no wait.
"""

import ast
import asyncio
import json
import re
import socket
import sys
from functools import cache

WORD = "word "
_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def _texts(words: int) -> list[str]:
    # LiteLLM takes a run of equal chunks for a fault.
    return [f"{WORD}{number} " for number in range(words)]


def _messages(words: int) -> list[str]:
    usage = {"input_tokens": 3, "cache_read_input_tokens": 20_000, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "usage": usage}
    deltas = [{"type": "text_delta", "text": text} for text in _texts(words)]
    events = [
        {"type": "message_start", "message": message | {"model": "claude-sonnet-4-6"}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn", "stop_sequence": None},
            "usage": {"output_tokens": words},
        },
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def _chat(words: int) -> list[str]:
    def chunk(delta: dict, finish: str | None = None, **fields: object) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1}
        return json.dumps(head | {"model": "small", "choices": [choice], **fields})

    usage = {"prompt_tokens": 20_000, "completion_tokens": words, "total_tokens": 20_000 + words}
    chunks = [chunk({"role": "assistant"}), *(chunk({"content": text}) for text in _texts(words))]
    return [f"data: {data}\n\n" for data in (*chunks, chunk({}, "stop", usage=usage), "[DONE]")]


@cache
def _chunks(chat: bool, words: int) -> list[bytes]:
    frames = [frame.encode() for frame in (_chat if chat else _messages)(words)]
    return [b"%x\r\n%b\r\n" % (len(frame), frame) for frame in [*frames, b""]]


class Connection(asyncio.BufferedProtocol):
    words, pause, delay = 1, 0.0, 0.0
    _buffer = memoryview(bytearray(1 << 20))

    def connection_made(self, transport: asyncio.Transport) -> None:
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._transport, self._head, self._unread = transport, b"", None

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._unread is None:
            self._head, blank, body = (self._head + self._buffer[:nbytes]).partition(b"\r\n\r\n")
            if not blank:
                return
            self._unread, nbytes = int(_LENGTH.search(self._head)[1]), len(body)
        self._unread -= nbytes
        if not self._unread:
            method, path = self._head.decode().split()[:2]
            if b"\r\nx-at-once:" in self._head:
                self._transport.write(b"".join([_HEAD, *_chunks(False, 1)]))
            else:
                self._answering = asyncio.create_task(self._answer(method, path))
            self._head, self._unread = b"", None

    async def _answer(self, method: str, path: str) -> None:
        if method == "PUT":
            settings = map(ast.literal_eval, path.split("/")[1:])
            Connection.words, Connection.pause, Connection.delay = settings
            self._transport.write(b"HTTP/1.1 204 No Content\r\n\r\n")
            return
        if self.delay:
            await asyncio.sleep(self.delay)
        chunks = [_HEAD, *_chunks("/chat/" in path, self.words)]
        for chunk in [b"".join(chunks)] if self.pause is None else chunks:
            if self._transport.is_closing():
                return
            self._transport.write(chunk)
            if self.pause:
                await asyncio.sleep(self.pause)


async def serve(port: int) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
