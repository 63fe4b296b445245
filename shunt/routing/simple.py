"""The routers that read nothing of the conversation."""

import random

from shunt.config.routers.simple import Noop, PassthroughOverlay, Random
from shunt.labels import Source
from shunt.routing.decision import Decision
from shunt.routing.host import Host
from shunt.routing.router import Router
from shunt.routing.session import RouterState
from shunt.routing.turn import Turn


class RandomRouter(Router[Random, int]):
    """Its one pin, which all sessions share, counts the draws made for single turns."""

    def identify(self, turn: Turn) -> Turn:
        return turn

    async def decide(self, turn: Turn, host: Host) -> Decision:
        if self.config.affinity == "session" and turn.session:
            return Decision(
                self._draw(turn.session), Source.RANDOM_SESSION, "Drawn for this session"
            )
        target = self._draw(f"#{self.recall(turn, shared=True).pin or 0}")
        if not (turn.passive or turn.preview):
            self.charge(turn, _count_draw, shared=True)
        return Decision(target, Source.RANDOM, "Drawn for this turn")

    def _draw(self, label: str) -> str:
        # Seeding with a string hashes it, the same way in every process and Python version.
        generator = random.Random(f"{self.config.seed}:{self.model}:{label}")
        return generator.choices(self.config.targets, self.config.weights)[0]


def _count_draw(state: RouterState[int]) -> None:
    state.pin = (state.pin or 0) + 1


class NoopRouter(Router[Noop, None]):
    async def decide(self, turn: Turn, host: Host) -> Decision:
        return Decision(None, Source.NOOP, "shunt answers by itself, with an empty message")


class PassthroughOverlayRouter(Router[PassthroughOverlay, None]):
    async def decide(self, turn: Turn, host: Host) -> Decision:
        for agent_type in filter(None, (turn.agent_name, turn.agent_type)):
            if target := self.config.by_type.get(agent_type):
                reason = f'The target for "{agent_type}" agents'
                return Decision(target, Source.SUBAGENT_TYPE, reason)
        return Decision(self.config.target, Source.SUBAGENT, "The target for subagents")
