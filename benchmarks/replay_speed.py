"""Time `shunt replay` on a long session and on a folder of many, and `shunt tune` on real logs.

python -m benchmarks.replay_speed [MEGABYTES]
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.support.shared import DATA

TOOLS = ("Read", "Read", "Grep", "Bash", "Bash", "Edit", "Edit", "Write")
TURNS_PER_PROMPT = 12
TURNS_PER_COMPACTION = 400
SESSIONS_IN_A_FOLDER = 50


def session(name: str) -> Iterator[dict]:
    """About 7 KB a turn. Like a real log, it has a line per block and each result twice."""
    chance, lines = random.Random(name), count()

    def line(kind: str, turn: int, **fields: object) -> dict:
        number = next(lines)
        return {
            "parentUuid": f"{number - 1:036}",
            "isSidechain": False,
            "cwd": "/home/user/project",
            "sessionId": name,
            "type": kind,
            "uuid": f"{number:036}",
            "timestamp": datetime.fromtimestamp(1.78e9 + 20 * turn, UTC).isoformat(),
            **fields,
        }

    def text(mean: int) -> str:
        return 'print("a line of code")\n' * (int(chance.expovariate(1 / mean)) // 24 + 1)

    for turn in count():
        age = turn % TURNS_PER_COMPACTION
        if turn and not age:
            yield line("system", turn, subtype="compact_boundary")
        if not age or turn % TURNS_PER_PROMPT == 0:
            yield line("user", turn, message={"role": "user", "content": text(200)})
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": 20_000 + 600 * age,
            "cache_creation_input_tokens": 600,
            "output_tokens": 250,
        }
        reply = {"id": f"msg_{name}_{turn}", "role": "assistant", "model": "claude-opus-4-8"}
        call = {"id": f"toolu_{turn}", "name": chance.choice(TOOLS), "input": {"text": text(400)}}
        for block in ({"type": "text", "text": text(300)}, {"type": "tool_use", **call}):
            yield line("assistant", turn, message={**reply, "content": [block], "usage": usage})
        output, failed = text(2000), chance.random() < 0.06
        result = {"type": "tool_result", "tool_use_id": call["id"], "is_error": failed}
        message = {"role": "user", "content": [{**result, "content": output}]}
        yield line("user", turn, message=message, toolUseResult={"stdout": output})


def write(path: Path, megabytes: int) -> None:
    size = 0
    with path.open("w") as file:
        for line in session(path.stem):
            size += file.write(json.dumps(line) + "\n")
            if size >= megabytes * 1e6:
                return


class Timing(NamedTuple):
    seconds: float
    # With that of its worker processes.
    cpu_seconds: float
    # The peak of its largest process. Linux gives no less than the benchmark's own.
    megabytes: float

    def __str__(self) -> str:
        used = f"{self.cpu_seconds:6.2f} s of CPU  {self.megabytes:5.0f} MB resident"
        return f"{self.seconds:6.2f} s  {used}"


def time_shunt(*arguments: object, runs: int = 2, **variables: str) -> Timing:
    """The quickest of the runs, with only these environment `variables`."""
    command = [sys.executable, "-m", "shunt", *map(str, arguments)]
    timings = []
    for _ in range(runs):
        started = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        _, status, used = os.wait4(subprocess.Popen(command, env=variables, **quiet).pid, 0)
        if status:
            sys.exit(f"shunt {' '.join(command[3:])} failed")
        peak = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        timings.append(Timing(time.perf_counter() - started, used.ru_utime + used.ru_stime, peak))
    return min(timings)


def time_long_sessions(home: str, megabytes: int) -> None:
    log, times = Path(home, "session.jsonl"), []
    for size in (megabytes, 10 * megabytes):
        write(log, size)
        times.append(time_shunt("replay", log, SHUNT_HOME=home))
        print(f"{size:5} MB  {times[-1]}")
    print(f"Ten times the log takes {times[1].seconds / times[0].seconds:.1f} times as long")


def time_by_cores(home: str, command: str, folder: Path) -> None:
    if not hasattr(os, "sched_setaffinity"):
        print(f"  all cores  {time_shunt(command, folder, SHUNT_HOME=home)}")
        return
    cores = os.sched_getaffinity(0)
    for allowed in ({min(cores)}, cores):
        os.sched_setaffinity(0, allowed)
        timing = time_shunt(command, folder, SHUNT_HOME=home)
        print(f"  {len(allowed)} of {len(cores)} cores  {timing}")


def main(megabytes: int) -> None:
    with TemporaryDirectory() as home:
        time_long_sessions(home, megabytes)
        (folder := Path(home, "logs")).mkdir()
        for number in range(SESSIONS_IN_A_FOLDER):
            write(folder / f"{number}.jsonl", 1 + number % 3)
        print(f"replay, {SESSIONS_IN_A_FOLDER} sessions of 1 to 3 MB:")
        time_by_cores(home, "replay", folder)
        print("tune, the real logs in ../shared/data/claude-code:")
        if (real := DATA / "claude-code").is_dir():
            time_by_cores(home, "tune", real)
        else:
            print("  skipped: that folder is absent")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50)
