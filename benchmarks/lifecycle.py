"""A background daemon: its memory in all, and the pause that a restart or a crash causes."""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig import bodies, servers
from benchmarks.rig.client import Client, request

SHUNT = Path(sys.executable).with_name("shunt")
ROUNDS = 8
SESSIONS = 4096


def main() -> None:
    port, body = servers.free_port(), bodies.agent_turn(100_000)
    with TemporaryDirectory() as home, servers.provider() as upstream:
        servers.script(upstream, 1)
        env = {"HOME": home, "SHUNT_HOME": home, **servers.built_in_upstreams(upstream)}

        def shunt(*words: str) -> bytes:
            return subprocess.run([SHUNT, *words], env=env, capture_output=True, check=True).stdout

        def pids() -> list[int]:
            status = json.loads(shunt("status", "--json"))
            return [status["pid"], status["serving_pid"]]

        def turn(session: str = "s") -> float:
            """Seconds, on a new connection. A refused one ends the benchmark."""
            start = time.perf_counter()
            with closing(Client(port)) as client:
                client.time(request(body, session=session), 1)
            return time.perf_counter() - start

        def print_memory(case: str) -> None:
            time.sleep(2)
            small, large = (servers.Server(port, pid).megabytes() for pid in pids())
            print(f"{case}: {small + large:.0f} MB resident, {small:.0f} of them the supervisor's")

        def restart_pause() -> float:
            with ThreadPoolExecutor() as pool:
                restart, waits = pool.submit(shunt, "restart"), []
                while not restart.done():
                    waits.append(turn())
                    time.sleep(0.01)
                restart.result()
            return max(waits)

        def crash_pause() -> float:
            # A new supervisor, since one gives up after a few crashes.
            shunt("restart")
            os.kill(pids()[1], signal.SIGKILL)
            time.sleep(0.05)
            return 0.05 + turn()

        def print_pauses() -> None:
            for name, measure in (("restart", restart_pause), ("crash", crash_pause)):
                pauses = [measure() for _ in range(ROUNDS)]
                median, worst = statistics.median(pauses), max(pauses)
                print(f"  Longest wait in a {name}: {median:.2f} s median, {worst:.2f} s at most")

        shunt("start", "--bind", f"127.0.0.1:{port}")
        try:
            turn()
            print_memory("Idle with one session")
            print_pauses()
            for number in range(SESSIONS):
                turn(str(number))
            print_memory(f"Idle with {SESSIONS} sessions")
            print_pauses()
        finally:
            shunt("stop")


if __name__ == "__main__":
    main()
