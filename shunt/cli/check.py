"""`shunt check` and `shunt routes`: where a config sends each id, and what is wrong with it."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shunt import amounts
from shunt.cli import layout, output
from shunt.cli.options import AsJson, ConfigFile
from shunt.config import paths
from shunt.config.problems import Problem, ProblemLocator
from shunt.failure import NotRunning
from shunt.labels import explained
from shunt.reports.routes_text import credential_of, price_text, settings_of
from shunt.wire.json_type import Json

if TYPE_CHECKING:
    from shunt.config.document import LoadedConfig


_LABELS = {"error": "error", "warning": "warning", "unset": "note"}
_ANNOTATIONS = {"error": "error", "warning": "warning", "unset": "notice"}
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})
_NOTHING_DESCRIBED: Json = {"routes": [], "routers": [], "experiments": []}
_LABEL_WIDTH = 14
_MAX_TEXT_WIDTH = 40


def check(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Default: the file that `start` reads.")
    ] = None,
    as_json: AsJson = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    style: Annotated[
        Literal["text", "github"],
        typer.Option("--format", help="With github, annotate each problem in a pull request."),
    ] = "text",
    config: ConfigFile = None,
) -> None:
    """Validate a config offline, and show where each model id goes.

    Example: shunt check config.toml --strict
    """
    from shunt.config.describe import describe
    from shunt.config_loader import load
    from shunt.control.active_store import missing_for_store

    if as_json and style == "github":
        raise typer.BadParameter("cannot be combined with --json", param_hint="--format")
    if file and config:
        raise typer.BadParameter("name the file only once", param_hint="--config")
    path = paths.chosen_config(file or config)
    loaded = load(path)
    ok = not (loaded.at("error") or (strict and loaded.at("warning")))
    described = describe(loaded.table) if loaded.table else _NOTHING_DESCRIBED
    if loaded.table and loaded.table.projects:
        described = described | {"projects": [each.model_dump() for each in loaded.table.projects]}
    if as_json:
        output.print_json({"ok": ok, "config": loaded.source, **_by_level(loaded), **described})
    elif style == "github":
        output.say(*_github_annotations(loaded, path), _result_line(loaded, ok))
    else:
        if loaded.table:
            output.say(*description_lines(described), "")
        output.note(*(line for problem in loaded.problems for line in _problem_lines(problem)))
        # It is no fault of the file, which may be for another machine.
        if missing := missing_for_store(loaded.table):
            output.note(*layout.wrapped(missing, "note: ", "  "))
        (output.say if ok else output.note)(_result_line(loaded, ok))
    if not ok:
        raise typer.Exit(1)


def routes(as_json: AsJson = False) -> None:
    """Show where each model id goes.

    Asks the running daemon, or reads the default config if none is running.

    Example: shunt routes --json
    """
    from shunt.cli.daemon_choice import note_local_only
    from shunt.control import client

    note_local_only()
    try:
        described = client.call("routes")
        origin = "in the running daemon"
    except NotRunning:
        from shunt.config.describe import describe
        from shunt.config_loader import load

        loaded = load(paths.chosen_config(None))
        described = {"config": loaded.source, **describe(loaded.require(secrets=False))}
        origin = "shunt is not running"
    if as_json:
        output.print_json(described)
    else:
        output.say(*description_lines(described), "", f"From {described['config']} ({origin})")


def _by_level(loaded: "LoadedConfig") -> Json:
    return {
        f"{label}s": [{"path": p.path, "message": p.message} for p in loaded.at(level)]
        for level, label in _LABELS.items()
    }


def _problem_lines(problem: Problem) -> Iterator[str]:
    sentence, *tables_to_add = str(problem).split("\n")
    yield from layout.wrapped(sentence, f"{_LABELS[problem.level]}: ", "  ")
    yield from (f"  {line}" for line in tables_to_add)


def _github_annotations(loaded: "LoadedConfig", path: Path | None) -> Iterator[str]:
    locator = ProblemLocator(loaded.text)
    # GitHub matches the file by its path in the repository.
    name = os.path.relpath(path, os.environ.get("GITHUB_WORKSPACE")) if path else loaded.source
    for problem in loaded.problems:
        place = f"file={name.translate(_PROPERTY_ESCAPES)},line={locator.line_of(problem)}"
        yield f"::{_ANNOTATIONS[problem.level]} {place}::{str(problem).translate(_MESSAGE_ESCAPES)}"


def _result_line(loaded: "LoadedConfig", ok: bool) -> str:
    counts = {level: len(loaded.at(level)) for level in ("error", "warning")}
    found = [amounts.counted(count, level) for level, count in counts.items() if count]
    return ", ".join([f"{'OK' if ok else 'Failed'}: {loaded.source}", *found])


def description_lines(described: Json) -> Iterator[str]:
    """The JSON from `config.describe`, as text."""
    for router in described["routers"]:
        yield from _router_lines(router)
        yield ""
    # An older daemon does not list them.
    for experiment in described.get("experiments", []):
        yield f"Experiment {experiment['name']}"
        share = experiment["share"]
        for label, key, part in (("tests", "id", 1 - share), ("control", "control", share)):
            yield from _field(label, [experiment[key], f"{part * 100:.4g}% of sessions"])
        yield ""
    if projects := described.get("projects"):
        yield "Projects"
        rows = [(project["path"], f"-> {', '.join(project['model'])}") for project in projects]
        yield from (f"  {line}" for line in layout.columns(rows))
        yield ""
    codex_routes = described.get("codex_routes", [])
    for title, routes in (("Routes", described["routes"]), ("Codex routes", codex_routes)):
        if routes:
            yield f"{title} (list prices per million tokens, in/out)"
            yield from _route_lines(routes)
            yield ""
    yield "Prompts go to"
    steps = (step for route in described["routes"] + codex_routes for step in route["chain"])
    for step in {step["upstream"]: step for step in steps}.values():
        about = f"upstream {step['upstream']}, {credential_of(step)}"
        yield from layout.wrapped(f"{step['host']} ({about})", "  ", "    ")


def _router_lines(router: Json) -> Iterator[str]:
    overlay = router["subagents"]
    # For an entry with only [models.subagents], the router's fields would repeat that table.
    if not (overlay and overlay.items() <= router.items()):
        yield f"Router {router['id']}: {router['algorithm']}"
        yield from _section_lines(router)
    if auxiliary := router["auxiliary"]:
        yield from _field("auxiliary", [f"{kind}={model}" for kind, model in auxiliary.items()])
    if overlay:
        yield f"Subagents of {router['id']}: {overlay['algorithm']}"
        yield from _section_lines(overlay)


def _section_lines(section: Json) -> Iterator[str]:
    if tiers := section.get("tiers"):
        rows = [(t["name"], t["target"], f"at {t['effort']}" if t["effort"] else "") for t in tiers]
        for level, line in enumerate(layout.columns(rows)):
            yield ("" if level else "  tiers").ljust(_LABEL_WIDTH) + line
    else:
        yield from _field("targets", section["targets"])
    yield from _field("judges", section["judges"])
    if section["default_target"]:
        why = explained(section["default_source"])
        yield from _field("default", [f"{section['default_target']} {why}"])
    yield from _field("settings", [f"{k}={_setting_value(v)}" for k, v in settings_of(section)])


def _setting_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_setting_value, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if value.split() == [value] and not value.startswith("{"):
        return value
    return f'"{layout.shortened(" ".join(value.split()), _MAX_TEXT_WIDTH)}"'


def _route_lines(routes: list[Json]) -> Iterator[str]:
    names = max((len(r["id"]) for r in routes if len(r["id"]) < layout.width() // 3), default=0)
    for route in routes:
        name = route["id"]
        if len(name) > names:
            yield f"  {name}"
            name = ""
        first, *fallbacks = (_step_text(step, route["id"]) for step in route["chain"])
        if price := route["price"]:
            first += f" ({price_text(price)})"
        yield from layout.wrapped(first, f"  {name:{names}}  -> ")
        for fallback in fallbacks:
            yield from layout.wrapped(fallback, f"  {'':{names}}  or ")


def _step_text(step: Json, model: str) -> str:
    parts = [step["upstream"] + (f" as {step['model']}" if step["model"] != model else "")]
    parts += [f"{key}={step[key]}" for key in ("effort", "service_tier") if step[key]]
    return ", ".join(parts)


def _field(label: str, items: list[str]) -> list[str]:
    return layout.wrapped(", ".join(items), f"  {label}".ljust(_LABEL_WIDTH))
