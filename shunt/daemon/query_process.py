"""The processes that query the ledger and draw the pages.

On a thread, that work would compete with every turn for the GIL. A process starts with its first
query and exits when idle, so a daemon that nobody queries pays nothing for it.
"""

import json
import sys
from collections import defaultdict
from subprocess import DEVNULL, PIPE

import msgspec
import trio

from shunt.daemon.gateway import Gateway
from shunt.daemon.query_messages import (
    PageQuery,
    Query,
    QueryReply,
    QueryRequest,
    StatusLineQuery,
    Viewer,
)
from shunt.wire.errors import ApiError

_COMMAND = (sys.executable, "-P", "-m", "shunt.daemon.query_worker")
_IDLE_SECONDS = 900
# The limit on a query's wait in the queue, and again on its work.
_QUERY_SECONDS = 60
# By then the next message has asked for another status line.
_STATUS_LINE_WAIT_SECONDS = 10
_READ_BYTES = 64 * 1024


class QueryProcesses:
    """One for each kind of query, so that neither a status line nor a page waits for a report."""

    def __init__(self, gateway: Gateway, nursery: trio.Nursery) -> None:
        self._gateway = gateway
        self._status_lines = _Process(nursery, gateway.store.url, _STATUS_LINE_WAIT_SECONDS)
        self._pages = _Process(nursery, gateway.store.url, _QUERY_SECONDS)
        self._reports = _Process(nursery, gateway.store.url, _QUERY_SECONDS)

    async def ask(self, query: Query, viewer: Viewer) -> QueryReply:
        """Raises `ApiError` for a reply of 400 or more, or if the process fails."""
        if isinstance(query, StatusLineQuery):
            reply = await self._status_lines.ask(QueryRequest(query, viewer))
        else:
            process = self._pages if isinstance(query, PageQuery) else self._reports
            reply = await process.ask(QueryRequest(query, viewer, self._gateway.config_json()))
        for line in reply.log_lines:
            self._gateway.log.line(line)
        if reply.status >= 400:
            raise ApiError(reply.status, reply.body.decode())
        return reply


class _Process:
    def __init__(self, nursery: trio.Nursery, store_url: str | None, wait_seconds: float) -> None:
        self._nursery = nursery
        self._store_url = store_url
        self._wait_seconds = wait_seconds
        self._one_at_a_time = trio.Lock()
        # Each viewer has one query in the queue, so that one with many cannot hold up others.
        self._viewer_locks = defaultdict[Viewer, trio.Lock](trio.Lock)
        self._stream: trio.abc.Stream | None = None
        self._running = trio.CancelScope()

    async def ask(self, request: QueryRequest) -> QueryReply:
        """Raises `ApiError` if the process fails. The next request then starts another."""
        cause = "shunt is busy with other queries; try again"
        with trio.move_on_after(self._wait_seconds) as limit:
            async with self._viewer_locks[request.viewer], self._one_at_a_time:
                # A query that is cut off ends the process, so its wait does not count.
                limit.deadline = trio.current_time() + _QUERY_SECONDS
                cause = f"the query took over {_QUERY_SECONDS} s"
                try:
                    return await self._exchange(request)
                except (OSError, ValueError, trio.BrokenResourceError, trio.ClosedResourceError):
                    stopped = "the process that reads the ledger has stopped; try again"
                    cause = f"{stopped}, or restart the daemon"
        raise ApiError(503, cause)

    async def _exchange(self, request: QueryRequest) -> QueryReply:
        if not self._stream or self._running.cancel_called:
            self._stream = await self._nursery.start(self._run)
        stream, running = self._stream, self._running
        running.deadline = trio.current_time() + _IDLE_SECONDS
        try:
            # Unlike msgspec, json can write the lone surrogates of a file's name.
            await stream.send_all(json.dumps(msgspec.to_builtins(request)).encode() + b"\n")
            return await _read_reply(stream)
        except BaseException:
            # Its reply could otherwise be taken for that of the next request.
            running.cancel()
            raise

    async def _run(self, task_status: trio.TaskStatus[trio.abc.Stream]) -> None:
        with trio.CancelScope() as running:
            self._running = running
            try:
                await self._run_process(task_status)
            finally:
                running.cancel()

    async def _run_process(self, task_status: trio.TaskStatus[trio.abc.Stream]) -> None:
        process = await trio.lowlevel.open_process(
            _COMMAND, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
        assert process.stdio
        async with process.stdio:
            try:
                await process.stdio.send_all(json.dumps(self._store_url).encode() + b"\n")
                task_status.started(process.stdio)
                await process.wait()
            finally:
                process.kill()
                with trio.CancelScope(shield=True):
                    await process.wait()


async def _read_reply(stream: trio.abc.ReceiveStream) -> QueryReply:
    """The body is not parsed, since it can have many megabytes."""
    received = bytearray()

    async def receive() -> None:
        if not (data := await stream.receive_some(_READ_BYTES)):
            raise trio.BrokenResourceError
        received.extend(data)

    while b"\n" not in received:
        await receive()
    start = received.index(b"\n") + 1
    status, size, etag, log_lines = json.loads(received[:start])
    del received[:start]
    while len(received) < size:
        await receive()
    return QueryReply(status, bytes(received), etag, log_lines)
