"""The one list of routers. The config reader, the daemon, replay and `make generate` use it."""

from typing import Any

from shunt.config.routers import classifier, cluster, held, ladder, prefill, simple, stage
from shunt.config.routers.base import RouterSection
from shunt.routing.advisor import AdvisorRouter
from shunt.routing.classifier import CapabilityRouter, CustomRouter
from shunt.routing.cluster import ClusterRouter
from shunt.routing.composite import CompositeRouter
from shunt.routing.escalation import EscalationRouter
from shunt.routing.ladder import LadderRouter
from shunt.routing.prefill import PrefillRouter
from shunt.routing.router import Router
from shunt.routing.simple import NoopRouter, PassthroughOverlayRouter, RandomRouter
from shunt.routing.stage import StageRouter

ALGORITHMS: dict[type[RouterSection], type[Router[Any, Any]]] = {
    ladder.Ladder: LadderRouter,
    stage.Stage: StageRouter,
    stage.Auto: StageRouter,
    stage.Composite: CompositeRouter,
    classifier.Capability: CapabilityRouter,
    classifier.Custom: CustomRouter,
    classifier.ClassifierOverlay: CustomRouter,
    held.Escalation: EscalationRouter,
    held.Advisor: AdvisorRouter,
    cluster.Cluster: ClusterRouter,
    prefill.Prefill: PrefillRouter,
    simple.Random: RandomRouter,
    simple.Noop: NoopRouter,
    simple.PassthroughOverlay: PassthroughOverlayRouter,
}
