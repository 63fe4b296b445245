"""What every transcript reader produces: recorded turns, and the events of each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from shunt.routing.host import Answer, Held
from shunt.routing.session import SessionState
from shunt.routing.turn import Turn
from shunt.wire.api import Kind
from shunt.wire.jsonio import Json
from shunt.wire.usage import Usage


class ClientInfo(NamedTuple):
    """What a transcript says of its client."""

    # The API that it spoke, with "responses" for both of OpenAI's.
    api: Kind | None = None
    # The whole path of the folder that it was started in.
    folder: str | None = None
    # False if it has no timestamps. Its turns then have the time of the replay.
    has_times: bool = True


@dataclass(eq=False, slots=True)
class RecordedTurn:
    """A turn and its reply. The turn's history changes as the reader advances."""

    turn: Turn
    # As the transcript has it, or else estimated. None if the turn was refused.
    usage: Usage | None
    estimated: bool = False
    # Input that the client left out of the cache, on whichever model.
    uncached: int = 0
    # The model that `usage` was billed on.
    served_by: str | None = None
    reply: Callable[[], Json] | None = None
    # The history was replaced, so prefixes cached earlier no longer match.
    new_history: bool = False
    client_info: ClientInfo = field(default_factory=ClientInfo)

    # The rest is what a daemon's capture adds.
    captured: bool = False
    answers: Sequence[Answer] = ()
    held: Sequence[Held] = ()
    fell_back: bool = False
    earlier_states: Sequence[tuple[str, SessionState]] = ()


# A turn is decided, committed and ended, in that order. A refused turn is not committed.
Phase = Literal["decide", "commit", "end"]
TurnEvent = tuple[Phase, RecordedTurn]


def in_sequence(recorded_turns: Iterable[RecordedTurn]) -> Iterator[TurnEvent]:
    """The events of turns that do not overlap."""
    for recorded_turn in recorded_turns:
        yield "decide", recorded_turn
        yield "commit", recorded_turn
        yield "end", recorded_turn
