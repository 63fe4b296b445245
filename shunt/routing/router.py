"""The base class of every routing algorithm."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar, get_args, get_origin

from shunt.config.routers.base import RouterSection
from shunt.config.table import RouteTable
from shunt.routing import transitions
from shunt.routing.decision import Decision, StateChange
from shunt.routing.host import Embeds, Host
from shunt.routing.session import SHARED_KEY, P, RouterState, SessionStore, StateRef
from shunt.routing.turn import Turn

C = TypeVar("C", bound=RouterSection)

# Long enough never to expire. JSON has no infinity.
_SHARED_TTL_SECONDS = 1e10


class Router(Generic[C, P]):
    """An algorithm whose config is a `C`, and which remembers a pin of type `P` for each session.

    Pins are saved as JSON, so one must hold no text from the conversation.
    """

    ttl_seconds: float = 3600
    # The embedder that a host must have loaded.
    embedder: str | None = None
    _pin_type: ClassVar[Any] = Any

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            if get_origin(base) is Router:
                cls._pin_type = get_args(base)[1]

    def __init__(self, model: str, config: C, table: RouteTable, sessions: SessionStore) -> None:
        self.model = model
        self.config = config
        self.table = table
        self._sessions = sessions

    async def decide(self, turn: Turn, host: Host) -> Decision:
        """Changes nothing except through `charge`. Any other change is the decision's `update`."""
        raise NotImplementedError

    def pins_under(self, configs: Sequence[C], turn: Turn) -> Sequence[P] | None:
        """The pin that the turn would leave under each config. None if the pins cannot be told.

        The configs differ only in what `shunt tune` varies. It plays the turn once for each pin.
        """
        return None

    async def warm_up(self, host: Embeds) -> None:
        """Do ahead of the first turn whatever would slow it down."""

    def identify(self, turn: Turn) -> Turn:
        """The turn, with the session and agent under which this router remembers it."""
        # A subagent with no id has no pin of its own, and must not touch its parent's.
        return replace(turn, session=None) if turn.delegated and not turn.agent else turn

    def prefers_warm_compaction(self) -> bool:
        """Whether a compaction may go to the model that has the conversation cached."""
        return False

    @cached_property
    def name(self) -> str:
        """What its state is filed under. It changes with the config, which voids the old pins."""
        role = "subagents" if self.config.is_overlay else "router"
        return f"{self.model}/{role}/{self.config.fingerprint()}"

    def state_ref(self, turn: Turn, *, shared: bool = False) -> StateRef:
        """With `shared`, it refers to one state for all sessions, which does not expire."""
        if shared:
            return StateRef(SHARED_KEY, self.name, _SHARED_TTL_SECONDS, self._pin_type)
        return StateRef(turn.agent_key, self.name, self.ttl_seconds, self._pin_type)

    def recall(self, turn: Turn, *, shared: bool = False) -> RouterState[P]:
        """What this router remembers about the turn's session. Changing it has no effect."""
        ref = self.state_ref(turn, shared=shared)
        return ref.read(self._sessions.get(ref.key), turn.time)

    def charge(self, turn: Turn, spend: StateChange, *, shared: bool = False) -> None:
        """Use up part of a budget. Unlike `update`, this holds even if the turn then fails."""
        ref = self.state_ref(turn, shared=shared)
        transitions.charge_budget(self._sessions, ref, turn.time, spend)
