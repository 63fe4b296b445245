"""What PostgreSQL adds to a turn, how many turns a daemon serves, and the database's load."""

import json
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import psutil

from benchmarks import overhead
from benchmarks.overhead import Case
from benchmarks.rig import bodies, servers
from benchmarks.rig.client import KEY, Client, request
from shunt.wire.ids import hashed
from tests.support.postgres import Postgres, query

TEAM = '[server.auth]\n[budget]\ndaily_usd = 1000000\naction = "refuse"\n'
CASES = [
    Case("First byte, 100 KB", 100_000, 1, 200, "first_byte_ms"),
    Case("First byte, 800 KB", 800_000, 1, 60, "first_byte_ms"),
    Case("500 events, a write each, 100 KB", 100_000, 500, 50, "total_ms"),
]
# Of a turn under load.
SIZE, WORDS, PAUSE = 400_000, 200, 0.01
SESSIONS = 200
SECONDS = 40


def daemon(upstream: servers.Server, url: str | None):
    store = f'[store]\nurl = "{url}"\n' if url else ""
    return servers.shunt(upstream, TEAM + store, servers.LADDER, SHUNT_CLIENT_TOKENS=f"ann:{KEY}")


def compare_overheads(upstream: servers.Server, daemons: dict) -> None:
    print(f"{'Added, in ms':50}{'SQLite':>10}{'PostgreSQL':>12}")
    for case in CASES:
        added = overhead.overheads(case, upstream, daemons).values()
        for field, local, shared in zip(overhead.Added._fields, *added, strict=True):
            name = f"{case.name}, {field.replace('_', ' ')}"
            print(f"{name:50}{local:10.2f}{shared:12.2f}{shared / local - 1:+8.1%}", flush=True)


def time_moves(upstream: servers.Server, pair: list[servers.Server]) -> None:
    servers.script(upstream, 1)
    sent = request(bodies.agent_turn(100_000), session="moving")
    with closing(Client(pair[0].port)) as one, closing(Client(pair[1].port)) as other:
        # Every second turn finds its session where it was.
        times = [client.time(sent, 1).first_byte_ms for client in (one, one, other, other) * 200]
    added = statistics.median(times[::2]) - statistics.median(times[1::2])
    print(f"A turn whose session has to move waits {added:.1f} ms more")


def drive(daemons: list[servers.Server], rate: float | None) -> int:
    """Sends turns for SECONDS, each session's to the daemons in turn. Returns how many."""
    body, began = bodies.agent_turn(SIZE), time.monotonic()

    def send(session: int) -> int:
        sent, served = request(body, session=f"load-{session}"), 0
        while True:
            due = began + (served * SESSIONS + session) / rate if rate else time.monotonic()
            if due > began + SECONDS:
                return served
            time.sleep(max(due - time.monotonic(), 0))
            # All sessions were last on the first daemon.
            with closing(Client(daemons[(served + 1) % len(daemons)].port)) as client:
                client.time(sent, WORDS)
            served += 1

    with ThreadPoolExecutor(SESSIONS) as pool:
        return sum(pool.map(send, range(SESSIONS)))


def ask_for_status_lines(daemon: servers.Server) -> int:
    """Claude Code asks for one after each message. Returns how many were drawn in SECONDS."""
    end, drawn = time.monotonic() + SECONDS, 0
    with closing(HTTPConnection("127.0.0.1", daemon.port)) as connection:
        while time.monotonic() < end:
            asked = json.dumps({"session_hash": hashed(f"load-{drawn % SESSIONS}")})
            connection.request("POST", "/team/statusline", asked, {"x-api-key": KEY})
            assert json.load(connection.getresponse())["latest"]
            drawn += 1
    return drawn


def cpu_seconds(pid: int) -> float:
    """With its children's."""
    main = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in (main, *main.children()))


def counters(server: Postgres, url: str, daemons: list[servers.Server]) -> Counter:
    # A backend reports its counts up to a second late.
    time.sleep(2)
    [[commits, wal]] = query(
        url,
        "SELECT xact_commit, CAST(pg_current_wal_insert_lsn() - '0/0' AS bigint) "
        "FROM pg_stat_database WHERE datname = current_database()",
    )
    return Counter(
        daemon=sum(cpu_seconds(each.pid) for each in daemons),
        database=cpu_seconds(server.pid),
        commits=commits,
        wal=wal,
    )


def measure_load(server: Postgres, url: str, pair: list[servers.Server]) -> None:
    print(f"{SIZE // 1000} KB, {WORDS} events, {SESSIONS} sessions. For each turn:")
    print(f"{'':28}{'turns/s':>8}{'daemon ms':>11}{'database ms':>13}{'commits':>9}{'WAL KB':>8}")
    for name, daemons, run in (
        ("Hashed, flat out", pair[:1], lambda: drive(pair[:1], None)),
        ("Hashed", pair[:1], lambda: drive(pair[:1], 10)),
        ("Round-robin", pair, lambda: drive(pair, 10)),
        ("Status lines, flat out", pair[:1], lambda: ask_for_status_lines(pair[0])),
    ):
        before = counters(server, url, daemons)
        began = time.monotonic()
        turns = run()
        seconds = time.monotonic() - began
        used = counters(server, url, daemons) - before
        print(
            f"{name:28}{turns / seconds:8.0f}{used['daemon'] / turns * 1000:11.1f}"
            f"{used['database'] / turns * 1000:13.2f}{used['commits'] / turns:9.2f}"
            f"{used['wal'] / turns / 1000:8.1f}",
            flush=True,
        )
    [[connections]] = query(
        url, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'shunt'"
    )
    print(f"A daemon has {connections / len(pair):g} connections, and {pair[0].megabytes():.0f} MB")


def main() -> None:
    with ExitStack() as stack:
        server = stack.enter_context(Postgres({}))
        upstream, url = stack.enter_context(servers.provider()), server.new_database()
        shared = stack.enter_context(daemon(upstream, url))
        with daemon(upstream, None) as local:
            compare_overheads(upstream, {"SQLite": local, "PostgreSQL": shared})
        pair = [shared, stack.enter_context(daemon(upstream, url))]
        time_moves(upstream, pair)
        servers.script(upstream, WORDS, PAUSE)
        measure_load(server, url, pair)


if __name__ == "__main__":
    main()
