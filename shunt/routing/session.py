"""What shunt remembers about each session, and the store that holds it.

A `SessionState` is a value that is replaced, never changed. `transitions.py` makes each new one.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote, unquote

import msgspec
from cachetools import FIFOCache
from msgspec import Raw, Struct
from msgspec.structs import replace

from shunt.catalog.cache import SessionCache
from shunt.routing.task_progress import TaskProgress

STATE_VERSION = 1
# The limit for sessions, and again for subagents.
MAX_SESSIONS = 4096
# The key of the state that belongs to no one session, such as a force for all of them.
SHARED_KEY = ""

P = TypeVar("P")


class RouterState(Struct, Generic[P], omit_defaults=True):
    """What one router remembers about a session. Routers only ever get a copy of it."""

    pin: P | None = None
    # Where the router sent the last accepted turn.
    target: str | None = None
    tier: str | None = None
    # The tier of its last flip; the target, for a router without tiers.
    flipped_to: str | None = None
    judge_calls: int = 0
    cache: SessionCache = SessionCache()
    expires: float = 0


class SessionSummary(Struct, frozen=True):
    """What `status` and `top` show of a session. The fields are those of `status --json`."""

    model: str = ""
    target: str | None = None
    tier: str | None = None
    tier_name: str | None = None
    source: str | None = None
    reason: str = ""
    turns: int = 0
    # A letter for each recent turn: the first of its `tier`, or "o" if it had no tier.
    tiers: str = ""
    last_turn: float = 0
    cache_expires: float | None = None
    # None once any call had no price.
    cost_usd: float | None = 0
    saved_usd: float | None = 0
    # The same two sums, over the calls that had a price.
    priced_cost_usd: float = 0
    priced_saved_usd: float = 0
    unpriced_calls: int = 0
    # An estimate for the cheap tier alone. None once any call had none.
    cheap_tier_usd: float | None = None


class Payment(Struct, frozen=True):
    """Who paid for a session's latest turn. The fields are those of `status --json`."""

    # A `Billing`.
    billing: str | None = None
    upstream: str | None = None
    # The account of the session's subscription, even while something else pays.
    account: str | None = None
    # Why the subscription did not cover the turn.
    off_plan: str | None = None
    # Unix time of the move to this billing and upstream.
    billing_since: float | None = None


class SessionName(Struct, frozen=True):
    """What a person knows a session by. The fields are those of `status --json`."""

    project: str | None = None
    branch: str | None = None
    started: float | None = None


class EffortState(Struct, frozen=True, omit_defaults=True):
    """What `routing.effort` remembers about one conversation."""

    # Leading effort updates with one of these levels are removed. Empty if none ever was.
    removable_levels: tuple[str, ...] = ()
    # The level that the user last set with a command. "auto" means the default.
    command_level: str | None = None
    # The client's top-level effort is sent instead of the tier's.
    overrides_tier: bool = False


class AgentCall(NamedTuple):
    """A call that starts a subagent, which has not sent its first request yet."""

    prompt_hash: str
    agent_type: str


class SessionState(Struct, frozen=True, omit_defaults=True):
    """The state of one session, or of one of its subagents."""

    version: int
    # Counts the changes, so that the newer of two copies can be told.
    revision: int = 0
    # Unix time of the last change.
    updated: float = 0
    # By `Router.name`.
    routers: dict[str, RouterState[Any]] = {}
    # Key affinity: by upstream name, the `account_id` of the pooled key that served last.
    accounts: dict[str, str] = {}
    # The model that `shunt force` set.
    forced: str | None = None
    summary: SessionSummary | None = None
    payment: Payment = Payment()
    effort: EffortState = EffortState()
    # For a subagent that the user has defined, the name of its type.
    agent_name: str | None = None
    # These four are kept only for the main agent, and hold for its subagents too.
    agent_calls: tuple[AgentCall, ...] = ()
    name: SessionName = SessionName()
    task: TaskProgress | None = None
    # The name of the experiment that the session's calls count towards.
    experiment: str | None = None


BLANK = SessionState(STATE_VERSION)
# Called with the key and the new state, which is None for a session that has been dropped.
Listener = Callable[[str, SessionState | None], None]


class SessionKey(NamedTuple):
    """What a state is filed under, as a string. With the client in it, no two share a state."""

    session: str | None
    client: str | None = None
    agent: str | None = None

    def __str__(self) -> str:
        client = f"@{quote(self.client, safe='')}" if self.client else ""
        return f"{self.session or SHARED_KEY}{client}{f'/{self.agent}' if self.agent else ''}"

    @classmethod
    def parse(cls, key: str) -> "SessionKey":
        main, _, agent = key.partition("/")
        session, _, client = main.partition("@")
        return cls(session or None, unquote(client) or None, agent or None)


def main_key(key: str) -> str:
    """The main agent's key, given its own or a subagent's."""
    return key.partition("/")[0]


class StateRef(NamedTuple):
    """Where to find one router's state for one session."""

    key: str | None
    router: str
    ttl_seconds: float
    pin_type: Any

    def read(self, state: SessionState, now: float) -> RouterState[Any]:
        """A copy of the router's part of `state`; a blank one if that is missing or expired."""
        found = state.routers.get(self.router)
        if not found or now > found.expires:
            return RouterState()
        if not isinstance(found.pin, Raw):
            return replace(found)
        try:
            return replace(found, pin=msgspec.json.decode(found.pin, type=self.pin_type))
        except (msgspec.DecodeError, TypeError, NameError):
            # The pin's type has changed since it was saved, or is not one that JSON can give back.
            return replace(found, pin=None)


class SessionStore:
    """Session states by key, in memory. Over the limit, the one unchanged for longest goes.

    `claim` and `settle` have nothing to wait for here. A store that daemons share overrides them.
    """

    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        # Separate, so that many subagents cannot push their parents out.
        self._sessions: FIFOCache[str, SessionState] = FIFOCache(MAX_SESSIONS)
        self._subagents: FIFOCache[str, SessionState] = FIFOCache(MAX_SESSIONS)
        # The shared state, and forced sessions: a force lasts until it is cleared.
        self._permanent: dict[str, SessionState] = {}

    def get(self, key: str | None) -> SessionState:
        if key is None:
            return BLANK
        return self._permanent.get(key) or self._bounded(key).get(key, BLANK)

    def items(self) -> list[tuple[str, SessionState]]:
        """A snapshot, so the store may change while it is read."""
        return [*self._permanent.items(), *self._sessions.items(), *self._subagents.items()]

    @property
    def forced(self) -> dict[str, str]:
        """The forced models, by key."""
        return {key: state.forced for key, state in self._permanent.items() if state.forced}

    async def claim(self, key: str | None) -> None:
        """Returns once the session's state here is the latest that can be had."""

    async def settle(self, key: str | None) -> None:
        """Returns once the session's next turn would see every change so far, on any daemon."""

    def update(
        self, key: str | None, now: float, change: Callable[[SessionState], SessionState]
    ) -> None:
        """Replace the state with what `change` makes of it, as it is at this moment."""
        before = self.get(key)
        if (after := change(before)) is not before and key is not None:
            updated = max(now, before.updated)
            self._put(key, replace(after, revision=before.revision + 1, updated=updated))

    def merge(self, key: str, state: SessionState) -> None:
        """Take a state from a file or another daemon, unless the one here is at least as new."""
        if state.revision > self.get(key).revision:
            self._put(key, state)

    def _put(self, key: str, state: SessionState) -> None:
        bounded = self._bounded(key)
        if state.forced or key == SHARED_KEY:
            bounded.pop(key, None)
            self._permanent[key] = state
        else:
            self._permanent.pop(key, None)
            if key not in bounded and len(bounded) >= bounded.maxsize:
                self._notify(bounded.popitem()[0], None)
            bounded[key] = state
        self._notify(key, state)

    def _notify(self, key: str, state: SessionState | None) -> None:
        for listener in self.listeners:
            listener(key, state)

    def _bounded(self, key: str) -> FIFOCache[str, SessionState]:
        return self._subagents if "/" in key else self._sessions


def encode_state(state: SessionState) -> bytes:
    """The state as JSON. A pin that JSON cannot hold is left out."""
    routers = {name: replace(one, pin=_encoded(one.pin)) for name, one in state.routers.items()}
    return msgspec.json.encode(replace(state, routers=routers))


def decode_state(data: bytes | Raw) -> SessionState | None:
    """None for a state of another version. Raises `msgspec.DecodeError` for a damaged one."""
    if msgspec.json.decode(data, type=_Versioned).version != STATE_VERSION:
        return None
    state = msgspec.json.decode(data, type=SessionState)
    # Only its router knows a pin's type, so the pin stays JSON until `StateRef.read`.
    for one in state.routers.values():
        one.pin = _encoded(one.pin)
    return state


class _Versioned(Struct):
    version: int


def _encoded(pin: object) -> Raw | None:
    try:
        return None if pin is None else Raw(msgspec.json.encode(pin))
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError):
        return None
