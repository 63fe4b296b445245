"""What the cluster and prefill routers share: the target that scores best for the prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import mul
from typing import ClassVar, NamedTuple, TypeVar

from shunt.config.routers.scoring import ScoringSection, costs_of
from shunt.labels import Source
from shunt.routing.decision import Decision
from shunt.routing.host import Host
from shunt.routing.router import Router
from shunt.routing.turn import Turn
from shunt.wire import jsonio

S = TypeVar("S", bound=ScoringSection)
Vector = Sequence[float]


class Sources(NamedTuple):
    chosen: Source
    retained: Source
    fail_open: Source


class ScoringRouter(Router[S, None]):
    sources: ClassVar[Sources]

    async def decide(self, turn: Turn, host: Host) -> Decision:
        pinned = self.recall(turn).target
        if pinned and not self._scores_again(turn):
            return Decision(pinned, self.sources.retained, "The target for the last request holds")
        if prompt := jsonio.printable(turn.features.latest_prompt.text):
            decision = await self._decide_for(prompt, turn, host)
        else:
            decision = self._fail_open("There is no text to go by")
        return replace(decision, flip=pinned not in (None, decision.target))

    async def _decide_for(self, prompt: str, turn: Turn, host: Host) -> Decision:
        raise NotImplementedError

    def _scores_again(self, turn: Turn) -> bool:
        return self.config.classify_trigger == "user_turn" and turn.features.human

    def _fail_open(self, reason: str) -> Decision:
        return Decision(self.config.default()[0], self.sources.fail_open, reason)

    def _best_of(self, scores: Mapping[str, float], basis: str, turn: Turn) -> Decision:
        """The highest score wins, unless the session's target is close. `basis` says why."""
        ranked = sorted(scores, key=lambda target: -scores[target])
        reason = f"{basis}; " + ", ".join(f"{target} {scores[target]:.2f}" for target in ranked)
        best, pinned, margin = ranked[0], self.recall(turn).target, self.config.switch_margin
        if pinned and pinned in ranked[1:] and scores[best] - scores[pinned] < margin:
            reason += f"; within the switch_margin of {margin:g}"
            return Decision(pinned, self.sources.retained, reason, score=scores[pinned])
        return Decision(best, self.sources.chosen, reason, score=scores[best])

    def _net_of_cost(
        self, expected: Vector, means: Vector, columns: Mapping[str, int], now: float
    ) -> dict[str, float]:
        """Each target's expected score, less up to `cost_weight` for its price.

        `columns` gives a target's place in `expected`, and in the training `means`.
        """
        prices = {target: self.table.resolve(target).price(now) for target in columns}
        costs = costs_of(prices, {target: means[column] for target, column in columns.items()})
        cheapest = min(costs.values())
        spread = max(costs.values()) - cheapest or 1
        return {
            target: expected[column] - self.config.cost_weight * (costs[target] - cheapest) / spread
            for target, column in columns.items()
        }


def dot(one: Vector, other: Vector) -> float:
    return float(sum(map(mul, one, other)))
