"""Keeping long computations from holding up the event loop."""

from collections.abc import Callable
from typing import TypeVar

import trio

T = TypeVar("T")

# Less input takes a few milliseconds at most, and a thread's cost would show.
_INLINE_BYTES = 1024 * 1024
# A busy thread holds the GIL and slows the event loop, which gets this long alone between jobs.
_PAUSE_SECONDS = 0.01
_lock = trio.lowlevel.RunVar[trio.Lock | None]("offload lock", None)


async def offload(compute: Callable[[], T], input_bytes: int) -> T:
    """On a thread if the input is large. It must share nothing mutable with other tasks."""
    if input_bytes <= _INLINE_BYTES:
        return compute()
    # One at a time: more would only compete for the interpreter, each with its working memory.
    _lock.set(lock := _lock.get() or trio.Lock())
    is_queued = lock.locked()
    async with lock:
        if is_queued:
            await trio.sleep(_PAUSE_SECONDS)
        return await _on_a_thread(compute)


async def _on_a_thread(compute: Callable[[], T]) -> T:
    # An error that passes through trio ends up in a cycle, and with it the input.
    results, errors = list[T](), list[Exception]()

    def run() -> None:
        try:
            results.append(compute())
        except Exception as error:
            errors.append(error)

    await trio.to_thread.run_sync(run)
    if errors:
        raise errors.pop()
    return results.pop()
