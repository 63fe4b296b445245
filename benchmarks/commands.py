"""How long the everyday commands take, as multiples of starting Python."""

import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig import servers

ROUNDS = 15
SHUNT = Path(sys.executable).with_name("shunt")
BASELINE = "python -c pass"


def main() -> None:
    times = defaultdict(list)
    with TemporaryDirectory() as home, servers.provider() as upstream:
        env = {"HOME": home, "SHUNT_HOME": home, **servers.built_in_upstreams(upstream)}

        def run(name: str, *command: object) -> None:
            start = time.perf_counter()
            subprocess.run(command, input=b"{}", env=env, capture_output=True, check=True)
            times[name].append(time.perf_counter() - start)

        run("init", SHUNT, "init")
        for _ in range(ROUNDS):
            # It returns once the daemon serves.
            run("start", SHUNT, "start", "--bind", f"127.0.0.1:{servers.free_port()}")
            try:
                time.sleep(0.5)
                run(BASELINE, sys.executable, "-c", "pass")
                for name in ("statusline", "status", "check"):
                    run(name, SHUNT, name)
            finally:
                run("stop", SHUNT, "stop")
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    for name in (BASELINE, "statusline", "status", "check", "start"):
        print(f"{name:15} {medians[name] * 1000:5.0f} ms {medians[name] / medians[BASELINE]:5.1f}x")


if __name__ == "__main__":
    main()
