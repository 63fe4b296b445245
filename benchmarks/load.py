"""The daemon at rest, under many slow streams, and with small turns among very large ones."""

import statistics
import threading
import time
from contextlib import closing

import trio

from benchmarks.rig import bodies, servers
from benchmarks.rig.client import Client, is_whole, request, send_turn

IDLE_SECONDS = 30
STREAMS, STREAM_SECONDS, EVENTS_PER_SECOND = 500, 60, 10
SMALL_TURNS = 500


def at_rest(upstream: servers.Server, daemon: servers.Server) -> None:
    servers.script(upstream, 1)
    with closing(Client(daemon.port)) as client:
        client.time(request(bodies.agent_turn(100_000)), 1)
    time.sleep(2)
    before = daemon.cpu_seconds()
    time.sleep(IDLE_SECONDS)
    share = (daemon.cpu_seconds() - before) / IDLE_SECONDS
    print(f"Idle after a turn: {daemon.megabytes():.0f} MB resident, {share:.2%} of a core")


def many_streams(upstream: servers.Server, daemon: servers.Server) -> None:
    words = STREAM_SECONDS * EVENTS_PER_SECOND
    servers.script(upstream, words, 1 / EVENTS_PER_SECOND)
    body, whole = bodies.agent_turn(100_000), []

    async def stream(session: int) -> None:
        whole.append(is_whole(await send_turn(daemon.port, str(session), body), words))

    async def all_streams() -> None:
        async with trio.open_nursery() as nursery:
            for session in range(STREAMS):
                nursery.start_soon(stream, session)

    start, before = time.perf_counter(), daemon.cpu_seconds()
    trio.run(all_streams)
    seconds = time.perf_counter() - start
    print(
        f"{STREAMS} streams of {EVENTS_PER_SECOND} events a second: {whole.count(False)} failed,",
        f"{seconds:.0f} s, {daemon.megabytes('VmHWM'):.0f} MB resident at most,",
        f"{(daemon.cpu_seconds() - before) / seconds:.0%} of a core",
    )


def small_among_large(
    upstream: servers.Server, daemon: servers.Server, model: str = bodies.MODEL
) -> None:
    """Each large turn is a new session's, so that all of it is parsed."""
    servers.script(upstream, 1)
    small = request(bodies.agent_turn(50_000))
    large = bodies.agent_turn(8_000_000).replace(bodies.MODEL.encode(), model.encode(), 1)
    done, passed = threading.Event(), []

    def send_large() -> None:
        with closing(Client(daemon.port)) as client:
            while not done.is_set():
                passed.append(client.time(request(large, session=str(len(passed))), 1))

    def small_times(port: int) -> list[float]:
        times = []
        with closing(Client(port)) as client:
            for _ in range(SMALL_TURNS):
                times.append(client.time(small, 1).total_ms)
                time.sleep(0.01)
        return times

    direct = statistics.median(small_times(upstream.port))
    (sender := threading.Thread(target=send_large, daemon=True)).start()
    added = [taken - direct for taken in small_times(daemon.port)]
    done.set()
    sender.join()
    print(
        f"Small turns while {len(passed)} of 8 MB pass to {model}:",
        f"{statistics.median(added):.0f} ms added at the median,",
        f"{statistics.quantiles(added, n=100)[-1]:.0f} ms at p99",
    )


def main() -> None:
    with servers.provider() as upstream:
        for measure in (at_rest, many_streams, small_among_large):
            with servers.built_in(upstream) as daemon:
                measure(upstream, daemon)
        with servers.shunt(upstream) as daemon:
            small_among_large(upstream, daemon, servers.TRANSLATED)


if __name__ == "__main__":
    main()
