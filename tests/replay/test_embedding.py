import json

import pytest

from shunt.config.extra import DEFAULT_EMBEDDER
from shunt.embedding.embedder import load
from tests.replay.logs import ClaudeLog, column, jsonl, replayed
from tests.routing.driver import CAPABLE, EFFICIENT, conversation
from tests.support.cli import shunt

pytestmark = pytest.mark.cluster

EXAMPLES = {CAPABLE: ["Design the architecture of a service"], EFFICIENT: ["Rename a variable"]}
CLUSTER = {"type": "cluster", "default_target": EFFICIENT, "examples": EXAMPLES}


def test_a_cluster_router_reads_the_prompts_of_a_log(configure):
    load(DEFAULT_EMBEDDER, download=True)
    configure(CLUSTER)
    log = ClaudeLog().user("How should the billing service be designed?").calls("Read").reply()
    document = replayed("-", stdin=jsonl(log.user("Rename the variable x to total").reply().lines))
    assert column(document, "target") == [CAPABLE, CAPABLE, EFFICIENT]
    baselines = document["summary"]["baselines"]
    assert baselines["efficient_only"] < baselines["capable_only"]


def test_a_missing_embedder_is_named_and_not_fetched(configure):
    configure(CLUSTER | {"embedder": "nobody/nothing"})
    result = shunt("replay", "-", stdin=json.dumps(conversation()))
    assert result.code == 1
    assert "nobody/nothing" in result.err
