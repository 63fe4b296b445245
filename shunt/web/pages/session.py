"""One session: its tasks and turns by tier, and the reason for each change."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from shunt.reports.session_timeline import MAIN, TimelineCall, tasks_of, timeline_calls
from shunt.routing.cluster import without_training_prompt
from shunt.store import calls, totals
from shunt.web.rendering import render
from shunt.web.site import Site

PAGE_SIZE = 1000
_SUBAGENT_LANES = 6


class Lane(NamedTuple):
    """A row of the timeline's picture."""

    label: str
    # Each is a stretch of consecutive calls on one tier.
    blocks: list[list[TimelineCall]]


def session(site: Site, session_id: str, skip: int = 0) -> Markup | None:
    """A long session is shown a page at a time, from its end. None if there are no such calls."""
    if not (rows := calls.of_session(site.ledger, session_id, PAGE_SIZE, skip)):
        return None
    rows = [row._replace(reason=row.reason and without_training_prompt(row.reason)) for row in rows]
    total = totals.of_session(site.ledger, session_id)
    shown = timeline_calls(rows, max(total.calls - skip - len(rows), 0) + 1)
    return render(
        "session",
        site=site,
        session=session_id,
        total=total,
        first=calls.first_of_session(site.ledger, session_id),
        calls=shown,
        tasks=tasks_of(shown),
        lanes=_lanes(site, shown),
        tiers=site.tiers.ordered(row.tier_label for row in rows),
        skip=skip,
        page_size=PAGE_SIZE,
    )


def _lanes(site: Site, shown: Sequence[TimelineCall]) -> list[Lane]:
    """The main agent's tiers with the strongest on top, and then everyone else."""
    main: dict[str | None, list[TimelineCall]] = defaultdict(list)
    subagents: dict[str, list[TimelineCall]] = defaultdict(list)
    other_calls = []
    for call in shown:
        if call.role == MAIN:
            main[call.row.tier_label].append(call)
        elif not call.in_conversation:
            other_calls.append(call)
        else:
            has_lane = call.role in subagents or len(subagents) < _SUBAGENT_LANES
            subagents[call.role if has_lane else "More subagents"].append(call)
    lanes = [(tier or "no tier", main[tier]) for tier in reversed(site.tiers.ordered(main))]
    lanes += [*subagents.items(), ("Other calls", other_calls)]
    return [Lane(label, _blocks(own)) for label, own in lanes if own]


def _blocks(own: Sequence[TimelineCall]) -> list[list[TimelineCall]]:
    # Consecutive calls keep the same distance from their place in the lane.
    groups = groupby(enumerate(own), lambda it: (it[1].number - it[0], it[1].row.tier_label))
    return [[call for _, call in group] for _, group in groups]
