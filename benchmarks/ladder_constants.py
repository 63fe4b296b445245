"""Cross-validation of the two constants of a long task: python -m benchmarks.ladder_constants CSV

The CSV has `file`, `task` and `solved`. A file's first folder names its benchmark.
"""

import csv
import random
import sys
from collections import Counter
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from shunt.config.routers.tools import ToolSemantics
from shunt.features.struggle import Sign, Struggle
from shunt.replay.transcripts import Transcripts

GRID = list(product((16, 24, 32, 48), (30_000, 40_000, 45_000, 50_000, 60_000, 80_000)))
FOLDS, SHUFFLES = 5, 20


class Run(NamedTuple):
    benchmark: str
    task: str
    solved: bool
    # Whether another sign of struggle reaches 1, and the counts at its last turn.
    climbs_anyway: bool
    struggle: Struggle

    def climbs(self, failures: int, written: int) -> bool:
        load = self.struggle.failures / failures + self.struggle.written / written
        return self.climbs_anyway or load >= 1


def measured(path, events) -> tuple[bool, Struggle]:
    categories, struggle, climbs = ToolSemantics().categories(), Struggle(), False
    for features in (recorded.turn.features for phase, recorded in events if phase == "decide"):
        for call in features.reports(features.assistant_messages - 1, categories):
            struggle = struggle.after(call)
        climbs |= any(v >= 1 for sign, v in struggle.signs.items() if sign is not Sign.LONG_TASK)
    return climbs, struggle


def read_runs(table: Path) -> list[Run]:
    runs = []
    for row in csv.DictReader(table.read_text().splitlines()):
        transcripts = Transcripts([table.parent / row["file"]], print)
        (found,) = transcripts.read(transcripts.sources[0], measured)
        runs.append(Run(Path(row["file"]).parts[0], row["task"], row["solved"] == "1", *found))
    return runs


def shares(results: list[tuple[Run, bool]]) -> dict[tuple[str, bool], float]:
    """The share that climbs, by benchmark and outcome."""
    runs = Counter((run.benchmark, run.solved) for run, _ in results)
    climbed = Counter((run.benchmark, run.solved) for run, climbs in results if climbs)
    return {group: climbed[group] / count for group, count in sorted(runs.items())}


def best(runs: list[Run]) -> tuple[int, int]:
    """The point that most widens the gaps between failed and solved runs."""

    def gaps(point: tuple[int, int]) -> float:
        found = shares([(run, run.climbs(*point)) for run in runs])
        return sum(-share if solved else share for (_, solved), share in found.items())

    return max(GRID, key=gaps)


def main(table: Path) -> None:
    runs = read_runs(table)
    tasks, held_out, chosen = sorted({run.task for run in runs}), [], Counter()
    for seed in range(SHUFFLES):
        shuffled, results = random.Random(seed).sample(tasks, len(tasks)), []
        for fold in (set(shuffled[at::FOLDS]) for at in range(FOLDS)):
            chosen[point := best([run for run in runs if run.task not in fold])] += 1
            results += [(run, run.climbs(*point)) for run in runs if run.task in fold]
        held_out.append(shares(results))
    print("Failures and bytes, by how many folds chose them:", chosen.most_common(3))
    for benchmark, solved in held_out[0]:
        share = mean(each[benchmark, solved] for each in held_out)
        print(f"{benchmark}, {'solved' if solved else 'failed'}: {share:.1%} climb when held out")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
