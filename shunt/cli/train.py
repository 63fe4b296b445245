"""`shunt train`: learn a cluster or prefill router from a table of outcomes."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shunt.cli import output
from shunt.cli.options import AsJson, ConfigFile
from shunt.config.extra import DEFAULT_EMBEDDER, missing_extra
from shunt.config.trained import Checkpoint, TrainedModel
from shunt.failure import Failure

if TYPE_CHECKING:
    from shunt.embedding.heads import HeadTrainer
    from shunt.embedding.quality import QualityReport
    from shunt.embedding.training import TrainingResult

    _Result = TrainingResult[TrainedModel] | TrainingResult[Checkpoint]

_BAR_WIDTH = 48


def train(
    outcomes: Annotated[
        Path,
        typer.Argument(
            metavar="OUTCOMES.csv", help="A prompt column, and a score column (0 to 1) per model."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the trained file.")],
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Held-out rows to evaluate the router on.")
    ] = None,
    embedder: Annotated[
        str, typer.Option(metavar="ID", help="A Hugging Face id, or a folder with an ONNX model.")
    ] = DEFAULT_EMBEDDER,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="Train a prefill router, with this model of the config as encoder."
        ),
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Learn which model suits which prompts.

    Writes a cluster router's model_file or, with --encoder, a prefill router's checkpoint. The
    encoder's vectors are kept in FILE.vectors, so a run that was stopped resumes.

    Example: shunt train outcomes.csv --out router.json --test held-out.csv
    """
    if encoder is not None and embedder != DEFAULT_EMBEDDER:
        raise typer.BadParameter("excludes --embedder; give one of them", param_hint="--encoder")
    if config and encoder is None:
        raise typer.BadParameter("is read only for --encoder", param_hint="--config")
    if missing := missing_extra(["sklearn"]):
        raise Failure(missing)
    from shunt.embedding.clusters import ClusterTrainer
    from shunt.embedding.training import train_file

    result: _Result
    if encoder is None:
        result = train_file(outcomes, out, test, ClusterTrainer(embedder), _progress)
    else:
        result = train_file(outcomes, out, test, _head_trainer(encoder, config, out), _progress)
    if as_json:
        output.print_json(_as_json(result, out))
    else:
        output.say(*_summary(result, out))


def _head_trainer(encoder: str, config: Path | None, out: Path) -> "HeadTrainer":
    from shunt.config.checks import unusable_encoder
    from shunt.config.paths import chosen_config
    from shunt.config_loader import load
    from shunt.embedding.heads import HeadTrainer
    from shunt.embedding.vector_cache import VectorCache
    from shunt.upstream.encoder import encode_batch

    path = chosen_config(config)
    table = load(path, router_files=False).require(secrets=True)
    if path and out.exists() and out.samefile(path):
        raise Failure(f"{out} is the config. Give --out another name.")
    if unusable := unusable_encoder(table, encoder):
        raise Failure(f"in {table.source}, {unusable}")
    cache = VectorCache(_vectors_file(out), partial(encode_batch, table, encoder, output.note))
    return HeadTrainer(encoder, cache)


def _vectors_file(out: Path) -> Path:
    return Path(f"{out}.vectors")


def _progress(vectors: Iterable[list[float]], total: int) -> Iterator[list[float]]:
    """A bar with the time left on a terminal, and otherwise a line at each tenth."""
    if sys.stderr.isatty():
        from rich.progress import track

        console = output.console(stderr=True)
        yield from track(vectors, "Embedding", total, console=console, transient=True)
        return
    for done, vector in enumerate(vectors, 1):
        if output.is_a_tenth(done, total):
            output.note(f"Embedded {done:,} of {total:,}")
        yield vector


def _as_json(result: "_Result", out: Path) -> dict[str, Any]:
    trained = result.trained
    if isinstance(trained, Checkpoint):
        penalties = (head.penalty for head in trained.heads)
        own = {
            "encoder": trained.encoder,
            "size": trained.size,
            "penalties": dict(zip(trained.columns, penalties, strict=True)),
        }
    else:
        own = {"embedder": trained.embedder, "clusters": len(trained.clusters)}
    return {
        "out": str(out),
        "rows": result.rows,
        **own,
        "mean_scores": dict(zip(trained.columns, trained.mean_scores, strict=True)),
        **(asdict(result.quality) if result.quality else {}),
    }


def _summary(result: "_Result", out: Path) -> Iterator[str]:
    trained = result.trained
    yield f"Wrote {out}"
    if isinstance(trained, Checkpoint):
        yield f"Kept {_vectors_file(out)} for the next training; routing does not need it"
        yield f"Prompts: {result.rows}   Encoder: {trained.encoder}   Vector size: {trained.size}"
    else:
        yield f"Prompts: {result.rows}   Clusters: {len(trained.clusters)}"
    yield "Mean score in training:"
    for column, mean in zip(trained.columns, trained.mean_scores, strict=True):
        yield f"  {mean:.3f}  {column}"
    if result.quality:
        yield from _curve(result.quality)


def _curve(quality: "QualityReport") -> Iterator[str]:
    yield ""
    yield f"Test quality by share of turns sent to {quality.dearest}"
    yield f"(the rest go to {quality.cheapest})"
    yield ""
    yield "share  router  random  gap recovered: # router, | random"
    # Where the cheap model wins some prompts, a router recovers more than the whole gap.
    scale = _BAR_WIDTH / max(point.gap_recovered for point in quality.curve)
    for point in quality.curve:
        bar = list(("#" * round(point.gap_recovered * scale)).ljust(_BAR_WIDTH + 1))
        bar[round(point.share * scale)] = "|"
        drawn = "".join(bar).rstrip()
        yield f"{point.share:5.0%}  {point.quality:6.3f}  {point.random:6.3f}  {drawn}"
    yield ""
    yield f"APGR {quality.apgr:.3f} (random routing: 0.500)"
