"""What `shunt replay` prints. It is slow to import, so the command loads it late."""

import json
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from shunt.amounts import dollars, percent
from shunt.cli import output
from shunt.cli.html_file import write_html
from shunt.cli.layout import width, wrapped
from shunt.cli.replay_climbs import LatestClimbs
from shunt.cli.replay_progress import read_sources
from shunt.cli.replay_summary import summary_lines
from shunt.cli.replay_timeline import timeline_lines
from shunt.config.table import RouteTable
from shunt.replay.ledger import ReplayLedger
from shunt.replay.outcomes import OutcomeTally
from shunt.replay.parallel import usable_cores
from shunt.replay.projects import ProjectTotals
from shunt.replay.sources import TranscriptFiles
from shunt.replay.timeline import Replay, Replayed, Timeline
from shunt.replay.totals import ReplayTotals
from shunt.replay.transcripts import Transcripts
from shunt.reports.replay_text import baseline_notes, caveats

_SESSION_LINE = "{:<12}  {:<10} {:>6} {:>5} {:>8} {:>8} {:>9} {:>5}"
_SESSION_HEADINGS = (
    _SESSION_LINE.format("", "", "", "", "", "capable", "efficient", "est."),
    _SESSION_LINE.format("session", "began", "turns", "flips", "routed", "only", "only", "saved"),
)


def print_text(
    run: Replay,
    transcripts: Transcripts,
    explain: bool,
    most_climbs: int,
    ledger: ReplayLedger | None,
) -> None:
    """A timeline for each file that the user named, and a table row for each found in a folder."""
    totals, tally, climbs = ReplayTotals(), OutcomeTally(), LatestClimbs(most_climbs)
    heading, in_table = wrapped(f"Config: {run.table.source}"), False
    projects = ProjectTotals()
    with read_sources(transcripts, partial(_for_text, run, explain), _cores_for(run)) as sources:
        for source, files in sources:
            has_timeline = source.named or explain
            _add_to_ledger_and_tally(transcripts, source, files, tally, ledger)
            totals = sum((file.totals for file in files), totals)
            if not (sessions := [session for file in files for session in file.sessions]):
                continue
            projects.add(sessions)
            output.erase_progress()
            output.say(*heading)
            heading = []
            if not (has_timeline or in_table):
                output.say("", *_SESSION_HEADINGS)
            if in_table := not has_timeline:
                output.say(_session_row(source.path.name, sessions[0], files))
                if sessions[0].project:
                    output.say(*wrapped(sessions[0].name, "  "))
            for session in sessions:
                if has_timeline:
                    output.say(*timeline_lines(session, explain))
                else:
                    climbs.add(session)
    output.say(*climbs.lines(), *summary_lines(totals, projects, tally, transcripts))


def print_json(
    run: Replay, transcripts: Transcripts, explain: bool, ledger: ReplayLedger | None
) -> None:
    totals, tally, separator = ReplayTotals(), OutcomeTally(), "\n"
    projects = ProjectTotals()
    # A temporary file keeps memory use flat, and keeps partial JSON off stdout after an error.
    with (
        read_sources(transcripts, partial(_for_json, run), _cores_for(run)) as sources,
        TemporaryFile("w+", encoding="ascii") as document,
    ):
        document.write(f'{{"config": {json.dumps(run.table.source)}, "sessions": [')
        for source, files in sources:
            _add_to_ledger_and_tally(transcripts, source, files, tally, ledger)
            projects.add([session for file in files for session in file.sessions])
            for file in files:
                totals += file.totals
                for session in file.sessions:
                    document.write(separator + json.dumps(session.as_json(steps=explain)))
                    separator = ",\n"
        summary = totals.as_json() | {"by_project": projects.as_json()} | transcripts.as_json()
        if transcripts.outcomes:
            summary["outcomes"] = tally.as_json()
        document.write(f'\n], "summary": {json.dumps(summary, indent=2)}}}\n')
        document.seek(0)
        shutil.copyfileobj(document, sys.stdout)


def write_page(
    path: Path, ledger: ReplayLedger, table: RouteTable, transcripts: Transcripts
) -> None:
    from shunt.web.report import ledger_report
    from shunt.web.site import ReplayFacts, Site

    notes = [*caveats(ledger.totals, transcripts), *baseline_notes(ledger.totals)]
    if not ledger.has_times:
        notes.append("A transcript that has no times is shown at the time of the replay.")
    facts = ReplayFacts(ledger.totals, notes, ledger.prompts)
    page = ledger_report(Site(ledger.ledger, table, 0, time.time(), replay=facts))
    write_html(path, page, has_prompts=bool(ledger.prompts))


def _for_text(run: Replay, explain: bool, source: TranscriptFiles) -> Replay:
    return replace(run, with_calls=source.named or explain)


def _for_json(run: Replay, _: TranscriptFiles) -> Replay:
    return run


def _cores_for(run: Replay) -> int:
    return usable_cores() if run.can_run_in_parallel else 1


def _add_to_ledger_and_tally(
    transcripts: Transcripts,
    source: TranscriptFiles,
    files: Sequence[Replayed],
    tally: OutcomeTally,
    ledger: ReplayLedger | None,
) -> None:
    if ledger:
        ledger.add(files)
    if files and (solved := transcripts.outcome_of(source)) is not None:
        tally.count(solved=solved, escalated=any(file.escalated for file in files))


def _session_row(name: str, first: Timeline, files: Sequence[Replayed]) -> str:
    totals = sum((file.totals for file in files), ReplayTotals())
    line = _SESSION_LINE.format(
        first.session or "-",
        first.date or "-",
        f"{totals.turns:,}",
        totals.flips,
        dollars(totals.routed.usd),
        dollars(totals.capable_only.usd),
        dollars(totals.efficient_only.usd),
        percent(totals.saved(totals.capable_only)),
    )
    return f"{line}  {name}" if len(line) + len(name) + 2 <= width() else line
