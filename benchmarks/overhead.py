"""What each proxy adds to a turn: the time through it, less the time straight to the provider.

python -m benchmarks.overhead [PROXY ...]
"""

import random
import statistics
import sys
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple

from benchmarks.rig import bodies, servers
from benchmarks.rig.client import Client, request

PROXIES = {
    "built-in": servers.built_in,
    "stage": servers.shunt,
    "Switchyard": servers.switchyard,
    "LiteLLM": servers.litellm,
}
TURNS = 5


class Case(NamedTuple):
    name: str
    size: int
    words: int
    sessions: int
    measure: str
    translated: bool = False
    # A provider that writes each event by itself is slow enough to hide part of a proxy's work.
    pause: float | None = 0


class Added(NamedTuple):
    """Milliseconds, for a history that is new to the proxy, and for the turns that follow it."""

    first_sight: float
    next_turn: float


CASES = [
    Case("First byte, 100 KB", 100_000, 1, 100, "first_byte_ms"),
    Case("First byte, 800 KB", 800_000, 1, 30, "first_byte_ms"),
    Case("First byte, 8 MB", 8_000_000, 1, 10, "first_byte_ms"),
    Case("500 events, a write each, 100 KB", 100_000, 500, 20, "total_ms"),
    Case("500 events in one write, 100 KB", 100_000, 500, 20, "total_ms", pause=None),
    Case("500 events, to Chat and back, 800 KB", 800_000, 500, 10, "total_ms", True),
]


def overheads(case: Case, upstream: servers.Server, proxies: dict) -> dict[str, Added]:
    """Each turn goes to everyone once, in a new order, so that drift falls on all alike."""
    servers.script(upstream, case.words, case.pause)
    model = servers.TRANSLATED if case.translated else bodies.MODEL
    turns = list(islice(bodies.session_turns(case.size), TURNS))
    paths = dict.fromkeys(proxies, "/v1/messages")
    paths["direct"] = "/v1/chat/completions" if case.translated else "/v1/messages"
    clients = {name: Client(to.port) for name, to in (proxies | {"direct": upstream}).items()}
    times, order = {name: [] for name in clients}, random.Random(0)
    # The first session only warms up.
    for session in range(1 + case.sessions):
        for turn in turns:
            body = turn.replace(bodies.MODEL.encode(), model.encode(), 1)
            for name in order.sample(list(clients), len(clients)):
                sent = request(body, paths[name], f"{hash(case)}-{session}")
                servers.settle(proxies.values())
                times[name].append(getattr(clients[name].time(sent, case.words), case.measure))
    for client in clients.values():
        client.close()
    first, later = {}, {}
    for name, taken in times.items():
        first[name] = statistics.median(taken[TURNS::TURNS])
        later[name] = statistics.median(t for at, t in enumerate(taken[TURNS:]) if at % TURNS)
    return {n: Added(first[n] - first["direct"], later[n] - later["direct"]) for n in proxies}


def print_case(case: Case, added: dict[str, Added], names: list[str]) -> None:
    """With the built-in config's share of Switchyard's time, if both were measured."""
    for field in Added._fields:
        times = {name: getattr(each, field) for name, each in added.items()}
        if {"built-in", "Switchyard"} <= times.keys():
            times["share"] = times["built-in"] / times["Switchyard"]
        cells = (f"{times[n]:11.2f}" if n in times else " " * 11 for n in (*names, "share"))
        print(f"{case.name + ', ' + field.replace('_', ' '):50}", *cells, flush=True)


def main(names: list[str]) -> None:
    with ExitStack() as stack:
        upstream = stack.enter_context(servers.provider())
        proxies = {name: stack.enter_context(PROXIES[name](upstream)) for name in names}
        print(f"{'Added, in ms':50}", *(f"{name:>11}" for name in (*names, "share")))
        resident = (f"{server.megabytes():11.0f}" for server in proxies.values())
        print(f"{'(MB resident at the start)':50}", *resident)
        for case in CASES:
            # The built-in config has no router over Chat Completions.
            able = {n: p for n, p in proxies.items() if not (case.translated and n == "built-in")}
            print_case(case, overheads(case, upstream, able), names)


if __name__ == "__main__":
    main(sys.argv[1:] or list(PROXIES))
