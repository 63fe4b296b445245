"""Reading a run's transcripts on every core, with the results that one core would give.

A worker reads a source as if it were the only one. That holds unless the source repeats replies of
an earlier one, as a resumed session does. The main process reads those again, and any that failed,
so that errors are raised where and when they would be on one core.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from ctypes import c_bool
from itertools import islice
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from shunt.replay.compression import SUFFIXES
from shunt.replay.recorded import TurnEvent
from shunt.replay.sources import STDIN, TranscriptFiles
from shunt.replay.transcripts import FileHandler, TranscriptReader, Transcripts

T = TypeVar("T")

# A worker must have enough to read to repay its start. A spawned one imports everything again.
_BYTES_PER_WORKER = {"fork": 2_000_000, "spawn": 8_000_000}
_USUAL_COMPRESSION = 10
# Enough to keep the others busy during one long session, and few enough to bound the memory.
_SOURCES_AHEAD_PER_WORKER = 16


class _WorkerResult(NamedTuple, Generic[T]):
    results: list[T]
    reader: TranscriptReader
    warnings: list[str]


@contextmanager
def parallel_reader(
    transcripts: Transcripts, handler_for: Callable[[TranscriptFiles], FileHandler[T]], cores: int
) -> Iterator[Callable[[TranscriptFiles], list[T]]]:
    """Gives the function that reads a source. Call it for each source, in order.

    `handler_for` and its handlers' results must be picklable. No worker outlives the block.
    """
    pool: _Pool[T] | None = None

    def read(source: TranscriptFiles) -> list[T]:
        done = pool.take(source) if pool else None
        if done and transcripts.merge(done.reader, done.warnings):
            return done.results
        return transcripts.read(source, handler_for(source))

    files = [source for source in transcripts.sources if _can_be_read_twice(source.path)]
    method = _start_method()
    workers = min(cores, len(files), sum(map(_text_bytes, files)) // _BYTES_PER_WORKER[method])
    with ExitStack() as stack:
        if workers > 1:
            # Some sandboxes allow no semaphores, or no more processes or threads.
            with suppress(OSError, RuntimeError):
                pool = stack.enter_context(_start_pool(method, workers, files, handler_for))
        yield read


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _start_method() -> str:
    """Forking is the quicker, but is not safe on macOS or beside another thread."""
    return "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"


def _can_be_read_twice(path: Path) -> bool:
    """Not stdin, a pipe, or a name such as /dev/fd/3, which means another file to a worker."""
    return path != STDIN and path.is_file() and not path.is_relative_to("/dev")


def _text_bytes(source: TranscriptFiles) -> int:
    total = 0
    for path in (source.path, *source.subagents):
        with suppress(OSError):
            total += path.stat().st_size * (_USUAL_COMPRESSION if path.suffix in SUFFIXES else 1)
    return total


class _Pool(Generic[T]):
    def __init__(self, executor: ProcessPoolExecutor, sources: Sequence[TranscriptFiles]) -> None:
        self._executor = executor
        self._waiting = iter(sources)
        self._futures: dict[Path, Future[_WorkerResult[T]]] = {}

    def submit(self, count: int) -> None:
        # A worker started here inherits the mask, so Ctrl-C reaches only the main process.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            with suppress(BrokenExecutor):  # A worker was killed.
                for source in islice(self._waiting, count):
                    self._futures[source.path] = self._executor.submit(_read_in_worker, source)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def take(self, source: TranscriptFiles) -> _WorkerResult[T] | None:
        """None if no worker has read it to its end."""
        if not (future := self._futures.pop(source.path, None)):
            return None
        self.submit(1)
        return None if future.exception() else future.result()


@contextmanager
def _start_pool(
    method: str,
    workers: int,
    sources: Sequence[TranscriptFiles],
    handler_for: Callable[[TranscriptFiles], FileHandler[T]],
) -> Iterator[_Pool[T]]:
    context = multiprocessing.get_context(method)
    stopping = context.RawValue(c_bool)
    executor = ProcessPoolExecutor(workers, context, _start_worker, (handler_for, stopping))
    try:
        pool: _Pool[T] = _Pool(executor, sources)
        pool.submit(workers * _SOURCES_AHEAD_PER_WORKER)
        yield pool
    finally:
        # Killing a worker in the middle of sending its result would hang the executor.
        stopping.value = True
        executor.shutdown(cancel_futures=True)
        # An executor that failed to start all of its workers leaves the others waiting.
        for worker in multiprocessing.active_children():
            worker.kill()


# These two are set only in a worker.
_handler_for: Callable[[TranscriptFiles], FileHandler[Any]]
_stopping: c_bool


def _start_worker(
    handler_for: Callable[[TranscriptFiles], FileHandler[Any]], stopping: c_bool
) -> None:
    global _handler_for, _stopping
    _handler_for, _stopping = handler_for, stopping
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A main process that is killed cannot stop its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _read_in_worker(source: TranscriptFiles) -> _WorkerResult[Any]:
    warnings: list[str] = []
    reader, handler = TranscriptReader(warnings.append), _handler_for(source)
    results = reader.read(source, lambda path, events: handler(path, _until_stopped(events)))
    return _WorkerResult(results, reader, warnings)


def _until_stopped(events: Iterator[TurnEvent]) -> Iterator[TurnEvent]:
    for event in events:
        if _stopping.value:
            raise CancelledError
        yield event
