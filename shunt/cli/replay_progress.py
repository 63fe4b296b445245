"""Progress and warnings on stderr, while `shunt replay` or `shunt tune` reads its files."""

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

from shunt.cli import output
from shunt.replay.parallel import parallel_reader
from shunt.replay.sources import TranscriptFiles
from shunt.replay.transcripts import FileHandler, Transcripts

T = TypeVar("T")


@contextmanager
def read_sources(
    transcripts: Transcripts, handler_for: Callable[[TranscriptFiles], FileHandler[T]], cores: int
) -> Iterator[Iterator[tuple[TranscriptFiles, list[T]]]]:
    """Gives each source in order, with the handler's result for each of its files."""
    with (
        parallel_reader(transcripts, handler_for, cores) as read,
        closing(_with_progress(transcripts)) as sources,
    ):
        yield ((source, read(source)) for source in sources)


def _with_progress(transcripts: Transcripts) -> Generator[TranscriptFiles, None, None]:
    """Reports progress: in place on a terminal, and otherwise at each tenth of the files."""
    total = len(transcripts.sources)
    for done, source in enumerate(transcripts.sources):
        progress = f"Reading {done + 1:,} of {total:,}"
        if sys.stderr.isatty():
            output.show_progress(progress)
        elif not source.named and output.is_a_tenth(done, total):
            output.note(progress)
        try:
            yield source
        finally:
            output.erase_progress()
    transcripts.require_a_conversation()


def warn(warning: str) -> None:
    output.erase_progress()
    output.note(f"warning: {warning}")
