"""What a replay's figures assume and leave out."""

from collections.abc import Iterator

from shunt.amounts import counted
from shunt.replay.outcomes import RunOutcomes
from shunt.replay.totals import ReplayTotals
from shunt.replay.transcripts import Transcripts


def baseline_notes(totals: ReplayTotals) -> Iterator[str]:
    if totals.has_opusplan:
        yield "Opusplan is the capable tier in plan mode, and the starting tier otherwise."
    if totals.has_recorded:
        yield "As recorded is the log's own models, at their own prices."


def caveats(totals: ReplayTotals, transcripts: Transcripts) -> Iterator[str]:
    yield (
        "These are estimates, at list prices and with cache rewrites. They assume that another "
        "model would have taken the same turns with the same tokens, and say nothing of quality. "
        "`shunt eval` measures real costs and results."
    )
    if totals.estimated:
        some = f" for {totals.estimated:,} of the turns"
        yield f"Tokens are estimated from size{'' if totals.estimated == totals.turns else some}."
    costs = totals.routed + totals.capable_only + totals.efficient_only + totals.recorded
    costs += totals.opusplan
    if costs.assumed:
        yield f"Prices are assumed for {', '.join(sorted(costs.assumed))}."
    routers = (totals.recorded.unpriced - totals.routed.unpriced) & totals.by_model.keys()
    if names := ", ".join(sorted(routers)):
        yield (
            f"A session that ran through shunt logs only its router ({names}), so "
            "its recorded cost is unknown. `shunt stats` has that."
        )
    if unpriced := sorted(costs.unpriced - routers):
        yield f"No price is known for {', '.join(unpriced)}."
    if totals.would_judge:
        yield f"{counted(totals.would_judge, 'turn')} would ask a judge; --live-judges asks it."
    if transcripts.repeated_replies:
        yield f"Counted once: {counted(transcripts.repeated_replies, 'repeated turn')}."
    if transcripts.skipped_files:
        yield f"Skipped: {counted(transcripts.skipped_files, 'file')} with no conversation."
    if transcripts.damaged_lines:
        yield f"Skipped: {counted(transcripts.damaged_lines, 'damaged line')}."
    if transcripts.outcomes:
        yield from _unmatched(transcripts.outcomes)


def _unmatched(outcomes: RunOutcomes) -> Iterator[str]:
    if outcomes.unlisted:
        yield f"No outcome is listed for {counted(outcomes.unlisted, 'replayed file')}."
    if left := outcomes.not_replayed:
        yield (
            f"Not replayed: {counted(len(left), 'listed file')}"
            f"{', such as' if left[1:] else ','} {left[0].path} (line {left[0].line})."
        )
