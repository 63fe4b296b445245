"""The prefill router with a real encoder, from training to routing."""

import csv

import pytest

from shunt.config import paths
from tests.support.cli import shunt
from tests.support.encoder import PREFILL
from tests.support.llama import MODEL, llama_server
from tests.support.shared import DATA, needs_shared
from tests.support.turns import HAIKU, OPUS, entry, turn


@needs_shared
@pytest.mark.real
@pytest.mark.cluster
def test_it_trains_on_mmlu_and_routes(serve, home, monkeypatch):
    """On every 40th row. A few hundred prove the path; docs/prefill-router.md has the quality."""
    monkeypatch.chdir(home)
    with (DATA / "outcomes" / "mmlu-train.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    rows = rows[::40]
    with (home / "train.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])

    with llama_server("--embeddings", "--pooling", "last") as url:
        encoder = f'[[upstreams]]\nname = "local"\nprovider = "llamacpp"\nbase_url = "{url}"\n'
        encoder += entry("encoder", local=MODEL)
        paths.default_config().write_text(PREFILL + encoder)
        options = "--encoder encoder --out heads.json --test train.csv --json"
        report = shunt("train", "train.csv", *options.split()).json
        assert (report["rows"], report["size"]) == (211, 576)
        # These are the training rows, so it shows only that the heads fitted something.
        assert report["apgr"] > 0.55

        # At the mean gap, the prompts that are harder than average go to the large model.
        small, large = report["mean_scores"].values()
        daemon = serve(f"{PREFILL}cost_weight = {large - small}\n{encoder}")
        routes = {daemon.post(turn(task=row[0])).route for row in rows[::10]}
        assert routes == {(HAIKU, "prefill"), (OPUS, "prefill")}
        assert daemon.rows(2)[0]["input_tokens"] > 0
    assert daemon.post(turn()).route == (OPUS, "prefill_fail_open")
