"""Running work that Ctrl-C cancels cleanly."""

import signal
from collections.abc import Awaitable, Callable

import trio

from shunt.failure import Failure

# The exit code that shells use for Ctrl-C.
INTERRUPTED = 130


def run_until_interrupted(work: Callable[[], Awaitable[object]]) -> bool:
    """Returns whether a signal cancelled it. Further signals wait for its cleanup."""

    async def main() -> bool:
        # Under nohup, SIGHUP is ignored.
        hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:
            received = []

            async def cancel_on_signal() -> None:
                async for number in signals:
                    received.append(number)
                    working.cancel()

            working = trio.CancelScope()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(cancel_on_signal)
                with working:
                    await work()
                nursery.cancel_scope.cancel()
        return bool(received)

    try:
        return trio.run(main)
    except ExceptionGroup as group:
        expected, bugs = group.split((Failure, OSError))
        if bugs or not expected:
            raise
        first: BaseException = expected
        while isinstance(first, ExceptionGroup):
            first = first.exceptions[0]
        raise first from None
