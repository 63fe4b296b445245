"""What `shunt eval init` shows while it searches, and when it is done."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from shunt.amounts import counted
from shunt.cli import layout, output
from shunt.cli.options import require_writable_folder
from shunt.config import paths
from shunt.config_loader import load
from shunt.evaluation.candidates import Skip
from shunt.evaluation.finder import TaskFinder
from shunt.evaluation.git import Commit
from shunt.evaluation.interrupts import INTERRUPTED, run_until_interrupted
from shunt.failure import Failure
from shunt.reports.intervals import MIN_TASKS

_ADVICE = {
    Skip.COPY_FAILS: "A partial clone lacks old files; use a full one.",
    Skip.SETUP_FAILS: "It runs at the root of a fresh copy of each commit.",
    Skip.FLAKY: "It passed in one fresh copy of a commit, and failed in another.",
    Skip.FAILS_AFTER: "A fresh copy has only committed files. Use --setup to install what the "
    "check needs, or give another --check.",
    Skip.PASSES_BEFORE: "The check may not run the changed tests, or may import your installed "
    "checkout in place of the copy. Put {tests} in --check, or install the copy with --setup.",
}


def write_eval_file(
    path: Path, config: Path | None, check: str | None, setup: str | None, limit: int, client: str
) -> None:
    if os.path.lexists(path):
        raise Failure(f"{path} exists; move it away, or name another file with --out")
    require_writable_folder(path.parent)
    table = load(paths.chosen_config(config)).require(secrets=False)
    finder = TaskFinder(Path.cwd(), check, setup)

    def on_trying(commit: Commit, number: int, total: int) -> None:
        subject = commit.message.partition("\n")[0]
        line = (
            f"Commit {number:,} of {total:,}, {len(finder.tasks)} kept: {commit.id[:7]} {subject}"
        )
        output.note(layout.shortened(line, layout.width()))

    def on_step(step: str) -> None:
        output.note(f"  {step}")

    interrupted = run_until_interrupted(lambda: finder.search(limit, on_trying, on_step))
    if finder.tasks:
        text = finder.file_text(os.path.relpath(Path.cwd(), path.parent.resolve()), table, client)
        path.write_text(text, encoding="utf-8")
        output.say(*_summary(finder, path))
    if interrupted:
        sys.exit(INTERRUPTED)
    if not finder.tasks:
        raise Failure("\n".join(_why_none(finder)))


def _summary(finder: TaskFinder, path: Path) -> Iterator[str]:
    yield f"Wrote {counted(len(finder.tasks), 'task')} to {path}."
    if finder.skipped:
        yield f"Skipped {counted(finder.skipped.total(), 'commit')}:"
        yield from _skip_counts(finder)
    if len(finder.tasks) < MIN_TASKS:
        yield f"A verdict takes at least {MIN_TASKS} tasks; you can add your own to the file."
    yield "Edit the prompts, and then try: shunt eval run --max-usd 20"


def _why_none(finder: TaskFinder) -> Iterator[str]:
    if not finder.skipped:
        yield "found no task, since this repository has no commits"
        return
    yield f"found no task in {counted(finder.skipped.total(), 'commit')}:"
    yield from _skip_counts(finder)
    for skip, advice in _ADVICE.items():
        if example := finder.examples.get(skip):
            yield f"Where {skip}: {layout.shortened(example.command, 200)}"
            if example.output:
                yield f"  It ended: {example.output}"
            yield f"  {advice}"
    if finder.is_shallow:
        yield "This clone is shallow; `git fetch --unshallow` gets the rest of its history."


def _skip_counts(finder: TaskFinder) -> Iterator[str]:
    return (f"{count:7,}  {skip}" for skip, count in finder.skipped.most_common())
