"""How often a shell call's kind and outcome agree with labels that a model made without them.

python -m benchmarks.call_labels DATA            prints the agreement, and each disagreement
python -m benchmarks.call_labels DATA SEED       prints a new sample to label, as JSON Lines

DATA holds the folders `runs` and `logs-with-text`, which docs/ladder.md describes.
"""

import csv
import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from shunt.config.routers.tools import ToolSemantics
from shunt.features.call_report import report_call
from shunt.replay.transcripts import Transcripts
from shunt.wire import jsonio

LABELS = Path(__file__).with_suffix(".csv")
SAMPLE = {
    "runs/terminal-bench": 100,
    "runs/swe-bench": 75,
    "logs-with-text/claude-code": 75,
    "logs-with-text/codex": 50,
}
SHELL_TOOLS = ("Bash", "exec_command")


def shell_calls(data: Path, folder: str) -> Iterator[tuple]:
    """Each call with its result, by its file and id, and whether its client has error flags."""

    def read(path, events):
        found = {}
        for _, recorded in events:
            log = recorded.turn.features.calls
            for call in log.made_in(log.assistant_messages):
                if call.name in SHELL_TOOLS and (
                    blocks := recorded.turn.features.call_and_result(call)
                ):
                    found[str(path.relative_to(data)), blocks[0].id] = blocks, log.has_error_flags
        return found

    transcripts = Transcripts([data / folder], print)
    for source in transcripts.sources:
        for found in transcripts.read(source, read):
            yield from found.items()


def print_sample(data: Path, seed: int) -> None:
    for folder, size in SAMPLE.items():
        for (file, call_id), ((use, result), _) in random.Random(seed).sample(
            list(shell_calls(data, folder)), size
        ):
            shown = {
                "file": file,
                "call": call_id,
                "input": jsonio.decode(use.input),
                "is_error": result.is_error,
                "output": jsonio.decode_or(result.content, object, ""),
            }
            print(json.dumps(shown))


def agreement(data: Path) -> list[tuple[bool, bool]]:
    """Whether each call's kind and its outcome agree. Disagreements are printed."""
    calls = {key: call for folder in SAMPLE for key, call in shell_calls(data, folder)}
    categories, agreed = ToolSemantics().categories(), []
    with LABELS.open() as labels:
        for row in csv.DictReader(labels):
            blocks, flags = calls[row["file"], row["call"]]
            report = report_call(*blocks, categories, has_error_flags=flags)
            agreed.append((report.kind == row["kind"], report.outcome == row["outcome"]))
            if not all(agreed[-1]):
                print(*row.values(), "->", report.kind, report.outcome)
    return agreed


def print_agreement(data: Path) -> None:
    agreed = agreement(data)
    for name, agrees in (("kind", lambda a: a[0]), ("outcome", lambda a: a[1]), ("both", all)):
        print(f"{name}: {sum(map(agrees, agreed))} of {len(agreed)}")


def main(data: str, seed: str | None = None) -> None:
    if seed:
        print_sample(Path(data), int(seed))
    else:
        print_agreement(Path(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
