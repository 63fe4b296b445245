"""`shunt train --encoder`, with a scripted encoder."""

import json
import random
from functools import partial
from pathlib import Path

import pytest

from shunt.config import paths
from tests.support.cli import shunt
from tests.support.encoder import PREFILL, embeddings, with_encoder
from tests.support.turns import HAIKU, OPUS, turn
from tests.support.upstream import Raw

ROWS = 60


def hidden_state(text, model=0):
    """Noise, with one huge dimension as real models have, and one that knows a hard prompt."""
    dice = random.Random(f"{model} {text}")
    return [50, 3 * ("Design" in text), *(dice.gauss(0, 1) + model for _ in range(20))]


def encode(request, model=0):
    return embeddings(*(hidden_state(text, model) for text in request.json["input"]))


def write_table(name, numbers):
    rows = (f"Design part {n},0,1\n" if n % 2 else f"Rename part {n},1,1\n" for n in numbers)
    Path(name).write_text("prompt,small,large\n" + "".join(rows))


def train(*more):
    return shunt("train", "train.csv", "--encoder", "encoder", "--out", "heads.json", *more)


def texts_sent(encoder):
    return [text for request in encoder.requests for text in request.json["input"]]


@pytest.fixture(autouse=True)
def encoder(upstreams, home, monkeypatch):
    """The config's router names a checkpoint that does not exist yet."""
    server = upstreams(encode)
    paths.default_config().write_text(with_encoder(PREFILL, server))
    monkeypatch.chdir(home)
    write_table("train.csv", range(ROWS))
    return server


def test_what_it_learns_routes_unseen_prompts(serve, encoder):
    write_table("test.csv", range(100, 120))
    result = train("--test", "test.csv", "--json")
    report = result.json
    assert (report["encoder"], report["size"], report["rows"]) == ("encoder", 22, ROWS)
    assert report["apgr"] == pytest.approx(0.75)
    assert f"Embedded {ROWS} of {ROWS}" in result.err
    assert {request.credential for request in encoder.requests} == {"key-of-bench"}
    daemon = serve()
    routes = [daemon.post(turn(task=task)).route for task in ("Rename it", "Design it")]
    assert routes == [(HAIKU, "prefill"), (OPUS, "prefill")]


def test_repeated_noise_is_not_learned():
    dice = random.Random(0)
    rows = [f"Prompt {n},{dice.randrange(2)},{dice.randrange(2)}\n" for n in range(24)]
    Path("train.csv").write_text("prompt,small,large\n" + "".join(rows))
    once = train("--json").json["penalties"]
    Path("train.csv").write_text("prompt,small,large\n" + "".join(rows * 5))
    assert train("--json").json["penalties"] == once
    assert max(once.values()) > 100


def test_a_run_that_failed_resumes_and_gives_the_same_file(encoder):
    refusal = Raw(400, {"error": {"message": "out of memory, key-of-bench"}})
    encoder.script = lambda request: encode(request) if len(encoder.requests) < 4 else refusal
    failed = train()
    assert (failed.code, Path("heads.json").exists()) == (1, False)
    assert "out of memory, [redacted]" in failed.err
    assert "at prompts 25 to 32 of 60" in failed.err
    saved = len(texts_sent(encoder)) * 3 // 4
    encoder.script, encoder.requests = encode, []
    assert train().code == 0
    assert len(texts_sent(encoder)) == 1 + ROWS - saved
    resumed = Path("heads.json").read_bytes()
    Path("heads.json.vectors").unlink()
    train()
    assert Path("heads.json").read_bytes() == resumed


def test_another_models_vectors_are_not_reused(encoder):
    train()
    encoder.script, encoder.requests = lambda request: encode(request, model=1), []
    train()
    assert len(texts_sent(encoder)) == 1 + ROWS


def test_each_earlier_runs_vectors_are_kept_and_checked(encoder):
    """Three tables with no prompt in common, the second of them under another model."""
    for model, first in ((0, 0), (1, 10), (0, 20)):
        encoder.script = partial(encode, model=model)
        write_table("train.csv", range(first, first + 10))
        train()
    write_table("train.csv", range(30))
    encoder.requests = []
    train()
    numbers = [int(text.split()[-1]) for text in texts_sent(encoder)]
    assert numbers == [9, 19, 29, *range(10, 20)]


def test_no_prompt_is_stored():
    train()
    assert b"part" not in Path("heads.json").read_bytes() + Path("heads.json.vectors").read_bytes()
    assert json.loads(Path("heads.json").read_text())["format_version"] == 1


def test_a_rate_limit_is_waited_out(encoder):
    encoder.script = lambda request: Raw(429) if len(encoder.requests) == 2 else encode(request)
    result = train()
    assert (result.code, "failed with 429" in result.err) == (0, True)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda request: Raw(404), "must answer /v1/embeddings"),
        (lambda request: embeddings([1]), "not give one vector for each text"),
        (lambda request: embeddings(*[[1, 2]] * len(request.json["input"])), "tells apart"),
        (lambda request: embeddings(*([1] * n for n in range(1, 9))), "and then of size 2"),
    ],
)
def test_a_useless_encoder(encoder, script, message):
    encoder.script = script
    result = train()
    assert (result.code, result.out, Path("heads.json").exists()) == (1, "", False)
    assert message in result.err


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--encoder", "absent"], 1, "give it an upstream that answers /v1/embeddings"),
        (["--encoder", "encodr"], 1, 'did you mean "encoder"?'),
        (["--out", "config.toml"], 1, "is the config"),
        (["--encoder", "claude-auto"], 1, "is itself a router"),
        (["--embedder", "other"], 2, "excludes --embedder"),
        (["--config", "absent.toml"], 1, "cannot read the file"),
        (["--out", "absent/heads.json"], 1, "cannot write"),
    ],
)
def test_a_bad_option_costs_no_call(encoder, arguments, code, message):
    result = train(*arguments)
    assert (result.code, encoder.requests) == (code, [])
    assert message in result.err


def test_a_damaged_vectors_file_is_named():
    Path("heads.json.vectors").write_text("not a database\n" * 100)
    assert "heads.json.vectors: file is not a database. Delete it" in train().err
