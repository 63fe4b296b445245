"""The embedding router: the target that has done best on requests like this one."""

import re
from collections.abc import Sequence

from shunt.config.routers.cluster import Cluster
from shunt.config.table import RouteTable
from shunt.config.trained import TrainedModel
from shunt.labels import Source
from shunt.routing.decision import Decision
from shunt.routing.host import Embeds, Host
from shunt.routing.scoring import ScoringRouter, Sources, Vector, dot
from shunt.routing.session import SessionStore
from shunt.routing.turn import Turn


class ClusterRouter(ScoringRouter[Cluster]):
    sources = Sources(Source.CLUSTER, Source.CLUSTER_RETAINED, Source.CLUSTER_FAIL_OPEN)
    embedder: str

    def __init__(
        self, model: str, config: Cluster, table: RouteTable, sessions: SessionStore
    ) -> None:
        super().__init__(model, config, table, sessions)
        self._trained = config.trained
        self.embedder = config.embedder
        if self._trained and "embedder" not in config.model_fields_set:
            self.embedder = self._trained.embedder
        self._examples = [
            (target, text) for target, texts in config.examples.items() for text in texts
        ]
        self._vectors: list[list[float]] | None = None

    async def warm_up(self, host: Embeds) -> None:
        if self._examples and not self._vectors:
            self._vectors = await host.embed(self.embedder, [text for _, text in self._examples])

    async def _decide_for(self, prompt: str, turn: Turn, host: Host) -> Decision:
        await self.warm_up(host)
        vectors, trained = await host.embed(self.embedder, [prompt]), self._trained
        if vectors and trained and len(vectors[0]) == len(trained.clusters[0].centre):
            return self._by_cluster(trained, vectors[0], turn)
        if vectors and self._vectors:
            return self._by_example(self._vectors, vectors[0], turn)
        return self._fail_open("The embedder failed")

    def _by_example(self, examples: Sequence[Vector], prompt: Vector, turn: Turn) -> Decision:
        floor = self.config.min_similarity
        similarities = [dot(prompt, example) for example in examples]
        scores: dict[str, float] = {}
        for (target, _), similarity in zip(self._examples, similarities, strict=True):
            scores[target] = max(similarity, scores.get(target, -1))
        default = self.config.default_target
        scores[default] = max(floor, scores.get(default, -1))
        best = max(similarities)
        nearest = f'"{self._examples[similarities.index(best)][1][:60]}" ({best:.2f})'
        basis = f"The nearest example is {nearest}"
        if best < floor:
            basis = f"The nearest example, {nearest}, is under min_similarity"
        return self._best_of(scores, basis, turn)

    def _by_cluster(self, trained: TrainedModel, prompt: Vector, turn: Turn) -> Decision:
        similarities = [dot(prompt, cluster.centre) for cluster in trained.clusters]
        number = similarities.index(max(similarities))
        cluster = trained.clusters[number]
        columns = {
            target: trained.columns.index(name) for name, target in self.config.targets.items()
        }
        scores = self._net_of_cost(cluster.scores, trained.mean_scores, columns, turn.time)
        basis = f'The nearest cluster is {number + 1}, "{cluster.label[:60]}"'
        return self._best_of(scores, basis, turn)


def without_training_prompt(reason: str) -> str:
    """Any router's reason, for a page that is passed on."""
    return re.sub(r'(?s)^(The nearest cluster is \d+), ".*"', r"\1", reason)
