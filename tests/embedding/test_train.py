"""`shunt train`, with the real embedder."""

import json
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from shunt.config.extra import DEFAULT_EMBEDDER
from shunt.config.trained import TrainedModel
from tests.support.cli import shunt
from tests.support.shared import DATA, needs_shared

TABLE = """prompt,small,large
Rename the variable count to total,1,1
Rename this function to parse_line,1,1
Give the class a better name,1,1
Change the name of that method,1,1
Design a distributed queue that survives partitions,0,1
How should we architect a sharded database?,0,1
Propose an architecture for multi-region failover,0,1
Design a consensus protocol for our cluster,0,1
"""
HELD_OUT = "large,small,prompt\n1,1,Rename foo to bar\n1,0,Design a replicated storage system\n"


def run(*arguments):
    return shunt("train", *arguments)


def written():
    return msgspec.json.decode(Path("router.json").read_bytes(), type=TrainedModel)


@pytest.fixture(autouse=True)
def tables(embedder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text(TABLE)
    Path("test.csv").write_text(HELD_OUT)


def test_a_small_table_teaches_where_the_small_model_fails(embedder):
    # Imported here, so that the other worker need not load scikit-learn.
    from shunt.embedding.clusters import ClusterTrainer

    result = run("train.csv", "--out", "router.json", "--test", "test.csv", "--json")
    report = json.loads(result.out)
    assert (report["rows"], report["apgr"]) == (8, 0.75)
    assert report["mean_scores"] == {"small": 0.5, "large": 1}
    vectors = np.array(embedder.embed(["Rename x to y", "Design a distributed cache"]))
    rename, design = ClusterTrainer(DEFAULT_EMBEDDER).expected_scores(written(), vectors)
    assert rename[0] > 0.7
    assert design[0] < 0.3


def test_training_twice_gives_the_same_file():
    run("train.csv", "--out", "first.json")
    run("train.csv", "--out", "second.json")
    assert Path("first.json").read_bytes() == Path("second.json").read_bytes()


@pytest.mark.parametrize("rows", [1, 9])
def test_one_distinct_prompt_gives_one_cluster(rows):
    Path("train.csv").write_text("prompt,a,b\n" + "the  same,0,1\n" * rows)
    run("train.csv", "--out", "router.json")
    (cluster,) = written().clusters
    assert (cluster.scores, cluster.size, cluster.label) == ([0, 1], rows, "the same")


def test_the_curve_fits_80_columns_and_shows_names_as_text():
    Path("train.csv").write_text(TABLE.replace("large", "[red]\x1b[2J"))
    output = run("train.csv", "--out", "router.json", "--test", "train.csv").out
    assert "sent to [red]?[2J" in output
    assert "  50%   1.000   0.750  " + "#" * 24 + "|" + "#" * 23 in output
    assert max(map(len, output.splitlines())) <= 80


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --out router.json", "absent.csv: No such file"),
        ("train.csv --out absent/router.json", "cannot write absent/router.json"),
        ("train.csv --out train.csv", "is one of the input tables"),
        ("train.csv --out router.json --embedder ./absent", "holds no embedder"),
    ],
)
def test_errors_go_to_stderr(arguments, message):
    result = run(*arguments.split(), "--json")
    assert (result.code, result.out) == (1, "")
    assert message in result.err


def test_a_config_is_only_for_an_encoder():
    result = run("train.csv", "--out", "router.json", "--config", "config.toml")
    assert (result.code, "only for --encoder" in result.err) == (2, True)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    result = run("train.csv", "--out", "router.json")
    assert result.code == 1
    assert "pipx inject shunt-router" in result.err


@needs_shared
@pytest.mark.real
def test_apgr_on_mmlu():
    table, test = (DATA / "outcomes" / f"mmlu-{part}.csv" for part in ("train", "test"))
    result = run(table, "--out", "router.json", "--test", test, "--json")
    assert json.loads(result.out)["apgr"] >= 0.63
