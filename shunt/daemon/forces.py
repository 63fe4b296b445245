"""The models that `shunt force` has set: for a session or for all, by an admin or by a member."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from shunt.routing import transitions
from shunt.routing.session import BLANK, SessionKey, SessionStore
from shunt.routing.turn import Turn
from shunt.wire.errors import ApiError
from shunt.wire.jsonio import Json

# A force lasts until it is cleared, so a member's must not pile up.
_MAX_FOR_A_CLIENT = 100


class Force(NamedTuple):
    model: str
    key: SessionKey


class Forces:
    """Kept in the sessions' states. A `client` of None stands for the owner or an admin."""

    def __init__(self, sessions: SessionStore) -> None:
        self._sessions = sessions

    def for_turn(self, turn: Turn, *, by_members: bool = True) -> Force | None:
        """The most specific force that covers the turn."""
        if not (models := self._models()):
            return None
        for session in (turn.session, None):
            for client in (turn.client if by_members else None, None):
                if model := models.get(str(key := SessionKey(session, client))):
                    return Force(model, key)
        return None

    def report(self, client: str | None) -> Json:
        """The `forced` of the status. A client sees those that apply to it."""
        shown = [force for force in self._all() if self._applies(force.key, client)]
        # A member's own comes last, and so replaces an admin's.
        shown.sort(key=lambda force: bool(force.key.client))
        wide = {force.key.client: force.model for force in shown if not force.key.session}
        for_all = wide.pop(None, None)
        return {
            "all": wide.pop(client, for_all),
            "sessions": {force.key.session: force.model for force in shown if force.key.session},
            **({"clients": wide} if wide else {}),
        }

    async def set(self, client: str | None, session: str | None, model: str | None) -> None:
        """Without a `model`, it ends the force. Raises `ApiError`."""
        key, own = SessionKey(session, client), self._keys_of(client)
        if model and client and key not in own and len(own) >= _MAX_FOR_A_CLIENT:
            raise ApiError(409, f"you have {len(own)} forces; `shunt force --clear` ends them")
        # An admin's force for a session replaces any that its member has set.
        replaced = [each for each in own if session and each.session == session]
        await self._change(dict.fromkeys(map(str, replaced)) | {str(key): model})

    async def clear(self, client: str | None) -> None:
        await self._change(dict.fromkeys(map(str, self._keys_of(client))))

    def _models(self) -> Mapping[str, str]:
        return self._sessions.forced

    async def _change(self, models: Mapping[str, str | None]) -> None:
        for key, model in models.items():
            transitions.set_force(self._sessions, key, model, time.time())

    def _all(self) -> list[Force]:
        return [Force(model, SessionKey.parse(key)) for key, model in self._models().items()]

    def _keys_of(self, client: str | None) -> list[SessionKey]:
        return [force.key for force in self._all() if client in (None, force.key.client)]

    def _applies(self, key: SessionKey, client: str | None) -> bool:
        if key.client or not client:
            return client in (None, key.client)
        return not key.session or self._sessions.get(str(key._replace(client=client))) is not BLANK
