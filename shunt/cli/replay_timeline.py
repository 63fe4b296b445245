"""One agent's turns in a replay, a line each."""

from collections.abc import Iterator

from shunt.cli.layout import shortened, width, wrapped
from shunt.replay.timeline import ShownCall, Timeline, TimelineRow

_MIN_CALLS_WIDTH = 12
# On a wide terminal, a long prompt would push the decision far from the turn's number.
_MAX_PROMPT_WIDTH = 60
_MAX_COMMAND_WIDTH = 26
_HEADINGS = ("calls (! failed)", "turn", "score", "target", "source")
_LADDER_HEADINGS = ("prompt or calls (! failed)", "turn", "struggle", "tier", "source")


def timeline_lines(session: Timeline, explain: bool) -> Iterator[str]:
    yield ""
    agent = f", agent {session.agent}" if session.agent else ""
    routers = ", ".join(dict.fromkeys(row.decision["model"] for row in session.rows))
    yield from wrapped(f"{session.file}: session {session.session or 'none'}{agent}, {routers}")
    if session.name:
        yield from wrapped(session.name)
    calls_heading, *headings = _LADDER_HEADINGS if session.on_ladder else _HEADINGS
    cells = [headings, *(_cells(row, session.on_ladder) for row in session.rows)]
    turn, score, target, source = (max(map(len, column)) for column in zip(*cells, strict=True))
    room, indent = width() - turn - score - target - source - 8, " " * (turn + 4)
    # If long ids leave no room for the tool calls, those go on a line of their own.
    if beneath := room < _MIN_CALLS_WIDTH:
        room = max(width() - len(indent), _MIN_CALLS_WIDTH)
    calls = [calls_heading[:room], *(_calls(row, room) for row in session.rows)]
    room = max(map(len, calls))
    rows = [None, *session.rows]  # The headings have no row.
    for row, called, (number, scored, to, why) in zip(rows, calls, cells, strict=True):
        beside = "" if beneath else f"{called:<{room}}  "
        yield f"{number:>{turn}}  {beside}{scored:>{score}}  {to:<{target}}  {why}"
        if beneath and called:
            yield indent + called
        for note in _notes(row, explain) if row else ():
            yield from wrapped(note, indent)


def quoted(text: str, room: int) -> str:
    """A user's text on one line, in at most `room` characters."""
    return f'"{shortened(" ".join(text.split()), room - 2)}"'


def _cells(row: TimelineRow, on_ladder: bool) -> list[str]:
    decision = row.decision
    source = decision["source"] or "-"
    if decision["flip"]:
        source += " FLIP"
    if decision["would_judge"]:
        source += " would_judge"
    score = decision["score"]
    scored = "-" if score is None else f"{score:.2f}" if on_ladder else f"{score:+.2f}"
    served_by = (on_ladder and decision["tier_name"]) or decision["target"] or "-"
    return [str(decision["turn"]), scored, served_by, source]


def _notes(row: TimelineRow, explain: bool) -> Iterator[str]:
    if explain:
        yield from row.steps
    if climb := row.climb:
        yield f"Up from {climb.lower}: {climb.reason}"
        if climb.excerpt:
            yield quoted(climb.excerpt, width() - 12)
    elif explain or row.decision["flip"]:
        yield row.decision["reason"]


def _calls(row: TimelineRow, room: int) -> str:
    """The latest tool calls that fit, after a count of those left out."""
    if row.prompt:
        return quoted(row.prompt, min(room, _MAX_PROMPT_WIDTH))
    names = [_call(call, room) for call in row.calls]
    if len(" ".join(names)) > room:
        # Dropping the commands loses less than dropping a call, which may be the failed one.
        names = [_call(call, 0) for call in row.calls]
    line, shown = " ".join(names), min(len(names), room)
    while len(line) > room and shown > 1:
        shown -= 1
        line = " ".join([f"+{len(names) - shown}", *names[-shown:]])
    return line if len(line) <= room else f"..{line[2 - room :]}"


def _call(call: ShownCall, room: int) -> str:
    room = min(room - len(call.name) - len("()!"), _MAX_COMMAND_WIDTH)
    command = shortened(" ".join(call.command.split()), max(room, 0))
    return call.name + (f"({command})" if command else "") + ("!" if call.failed else "")
