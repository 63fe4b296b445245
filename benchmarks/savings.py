"""The figures of docs/savings.md: python benchmarks/savings.py FOLDER

Each subfolder of FOLDER is one source of Claude Code logs, and is also reported alone.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from shunt.catalog import prices
from shunt.catalog.cache import CacheId, fixed_lifetime
from shunt.catalog.prices import list_price
from shunt.config.table import RouteTable
from shunt.config_loader import load
from shunt.replay.recorded import TurnEvent
from shunt.replay.simulator import CacheModel
from shunt.replay.timeline import Replay
from shunt.replay.totals import CostSum, ReplayTotals
from shunt.replay.transcripts import Transcripts

RULES = ("signals", "cache_aware")
CONFIG = """
[[models]]
id = "auto"
[models.router]
type = "stage_router"
capable_target = "claude-opus-5-5"
efficient_target = "claude-sonnet-5-5"
deescalate = "{}"
"""


def table_for(rule: str) -> RouteTable:
    with TemporaryDirectory() as folder:
        path = Path(folder, "config.toml")
        path.write_text(CONFIG.format(rule))
        return load(path).require(secrets=False)


def results_of(folder: Path, handler):
    library = Transcripts([folder], lambda warning: print(warning, file=sys.stderr))
    for source in library.sources:
        yield from library.read(source, handler)


def routed(folder: Path, rule: str) -> ReplayTotals:
    return sum(
        (file.totals for file in results_of(folder, Replay(table_for(rule)))), ReplayTotals()
    )


def modelled_on_recorded_models(path: Path, events: Iterator[TurnEvent]) -> CostSum:
    meter, cost = CacheModel(), CostSum()
    for phase, recorded_turn in events:
        if phase == "end" and recorded_turn.usage and not recorded_turn.estimated:
            model = recorded_turn.served_by or ""
            usage = meter.bill(
                recorded_turn,
                recorded_turn.usage,
                CacheId(model, fixed_lifetime(model)),
                read_only=False,
            )
            price_of = partial(list_price, provider=None, at=recorded_turn.turn.time)
            cost.charge(model, price_of(model), prices.cost(usage, price_of(model), price_of))
    return cost


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |")


def head(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def main(root: Path) -> None:
    folders = {path.name: path for path in sorted(root.iterdir()) if path.is_dir()} | {"All": root}
    results = {name: [routed(path, rule) for rule in RULES] for name, path in folders.items()}

    head("Source", "Turns", "Recorded", "Modelled", "Error")
    for name, path in folders.items():
        totals = results[name][0]
        recorded = totals.recorded.known
        modelled = sum(results_of(path, modelled_on_recorded_models), CostSum()).known
        error = f"{modelled / recorded - 1:+.1%}"
        row(name, f"{totals.turns:,}", f"${recorded:.2f}", f"${modelled:.2f}", error)

    head("Policy", "Cost", "Saved", "Flips", "Troubled turns on capable")
    capable, efficient = results["All"][0].capable_only, results["All"][0].efficient_only
    row("Capable only", f"${capable.known:.2f}", "0%", 0, "100%")
    saved = 1 - efficient.known / capable.known
    row("Efficient only", f"${efficient.known:.2f}", f"{saved:.1%}", 0, "0%")
    for rule, totals in zip(RULES, results["All"], strict=True):
        figures = f"{totals.saved(capable):.1%}", totals.flips, f"{totals.coverage:.1%}"
        row(f"`{rule}`", f"${totals.routed.known:.2f}", *figures)

    head("Source", "Troubled turns", *(f"`{rule}`: saved, on capable" for rule in RULES))
    for name, both in results.items():
        cells = [f"{t.saved(t.capable_only):.0%}, {t.coverage or 0:.0%}" for t in both]
        row(name, both[0].troubled, *cells)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
