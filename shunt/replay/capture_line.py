"""One line of a capture: a request, and everything else that the daemon's decision depended on."""

from msgspec import Raw, Struct

from shunt.quota import Quota
from shunt.routing.host import Answer, Held
from shunt.wire.usage import Usage

FORMAT_VERSION = 1


class EventOrder(Struct):
    """A turn's events on one shared counter. Turns overlap, so line order is not event order."""

    decided: int
    # None unless the upstream answered 2xx.
    committed: int | None = None
    recorded: int | None = None


class CaptureLine(Struct, omit_defaults=True):
    # ISO 8601.
    time: str
    path: str
    body: Raw
    headers: dict[str, str] = {}
    # Absent from a line that another program wrote, whose session ids are not hashed yet.
    version: int | None = None
    session: str | None = None
    agent: str | None = None
    agent_name: str | None = None
    client: str | None = None
    forced: str | None = None
    over_budget: bool = False
    # The id that served in place of the body's, in an experiment's control group.
    control: str | None = None
    quota: Quota | None = None
    project: str | None = None
    branch: str | None = None
    # By key, the states that this turn is the first to read, of sessions older than the capture.
    states: dict[str, Raw] = {}
    # The judges' answers and the results of held turns, each in the order they were requested.
    answers: list[Answer] = []
    held: list[Held] = []
    # The chosen target's chain was down, and `RoutingCore.fall_back` gave the decision.
    fell_back: bool = False
    # The model that served the turn. Used only for the recorded cost.
    target: str | None = None
    status: int | None = None
    usage: Usage | None = None
    order: EventOrder | None = None
