"""Many large turns at once: what a small turn then waits, and the memory that they take."""

import random
import resource
import statistics
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import trio

from benchmarks.rig import bodies, servers
from benchmarks.rig.client import Client, head, is_whole, send_turn

AGENTS, ARRIVAL_SECONDS = 200, 10
SIZES = range(1_000_000, 4_000_001, 250_000)
# Every agent's reply is still streaming when the last one arrives.
WORDS, PAUSE = 120, 0.1
FIRST_BYTE_SECONDS = 0, 2, 5
REST_SECONDS = 15
HUGE_TURNS, HUGE_BYTES, ADDRESS_SPACE = 40, 20_000_000, 1_000_000_000


def send_all(port: int, sizes: list[int], seconds: float, words: int) -> Counter[str]:
    """One turn of each size, from a new session, at random times. Counts how they ended."""
    turns = {size: bodies.agent_turn(size) for size in set(sizes)}
    endings, draw = Counter[str](), random.Random(0)

    async def agent(session: int, size: int) -> None:
        await trio.sleep(draw.uniform(0, seconds))
        reply = await send_turn(port, str(session), turns[size])
        refused = reply.startswith(b"HTTP/1.1 503") and b"\r\nretry-after:" in reply
        endings["served" if is_whole(reply, words) else "told to retry" if refused else "lost"] += 1

    async def agents() -> None:
        async with trio.open_nursery() as nursery:
            for session, size in enumerate(sizes):
                nursery.start_soon(agent, session, size)

    trio.run(agents)
    return endings


def small_beside_large(upstream: servers.Server, daemon: servers.Server, delay: float) -> None:
    servers.script(upstream, WORDS, PAUSE, delay)
    body = bodies.agent_turn(50_000)
    small = head(len(body), "/v1/messages", "small", "x-at-once: 1") + body
    sizes, times = random.Random(0).choices(SIZES, k=AGENTS), []
    with ProcessPoolExecutor(1) as pool, closing(Client(daemon.port)) as client:
        client.time(small, 1)
        idle = daemon.megabytes()
        crowd = pool.submit(send_all, daemon.port, sizes, ARRIVAL_SECONDS, WORDS)
        while daemon.megabytes() < idle + 1:
            time.sleep(0.01)
        start, before = time.monotonic(), daemon.cpu_seconds()
        # Only while they arrive: the quiet turns after that would improve the percentile.
        while time.monotonic() < start + ARRIVAL_SECONDS:
            times.append(client.time(small, 1).total_ms)
            time.sleep(0.02)
        endings = crowd.result()
    seconds, used = time.monotonic() - start, daemon.cpu_seconds() - before
    time.sleep(REST_SECONDS)
    print(
        f"  replies begin after {delay} s: {dict(endings)} in {seconds:.0f} s",
        f"and {used:.1f} s of CPU;",
        f"a small turn takes {statistics.median(times):.0f} ms at the median and",
        f"{statistics.quantiles(times, n=100, method='inclusive')[-1]:.0f} ms at p99;",
        f"{daemon.megabytes('VmHWM'):.0f} MB resident at most,",
        f"{daemon.megabytes():.0f} MB after {REST_SECONDS} s",
        flush=True,
    )


def huge_in_little_memory(upstream: servers.Server, daemon: servers.Server) -> None:
    servers.script(upstream, 30, PAUSE, 1)
    resource.prlimit(daemon.pid, resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    start = time.monotonic()
    endings = send_all(daemon.port, [HUGE_BYTES] * HUGE_TURNS, 0, 30)
    print(f"{HUGE_TURNS} turns of 20 MB at once under 1 GB: {dict(endings)}", end=" ")
    if endings["lost"]:
        raise SystemExit("so the daemon has failed")
    print(f"in {time.monotonic() - start:.0f} s, {daemon.megabytes('VmPeak'):.0f} MB mapped")


def main() -> None:
    with servers.provider() as upstream:
        print(f"{AGENTS} turns of 1 to 4 MB that arrive over {ARRIVAL_SECONDS} s")
        for delay in FIRST_BYTE_SECONDS:
            with servers.built_in(upstream) as daemon:
                small_beside_large(upstream, daemon, delay)
        with servers.built_in(upstream) as daemon:
            huge_in_little_memory(upstream, daemon)


if __name__ == "__main__":
    main()
