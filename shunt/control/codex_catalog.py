"""Adding routers to Codex's model list.

For an id that it does not know, Codex falls back to generic instructions, and has no apply_patch.
So a router over models that it knows is listed as a copy of one of them.
"""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from shunt.catalog.claude import DEFAULT_CLIENT_EFFORT
from shunt.control.client import Json
from shunt.control.served_models import ServedModels, main_steps
from shunt.wire.ids import hashed

_TIMEOUT_SECONDS = 15


def known_models(options: Sequence[str] | None, environment: Mapping[str, str]) -> list[Json]:
    """The models that Codex lists under these options. With None, those that it ships with."""
    listing = ["debug", "models"]
    commands = [[*options, *listing]] if options is not None else []
    for arguments in (*commands, [*listing, "--bundled"]):
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            match json.loads(run_codex(arguments, environment).stdout):
                case {"models": [*models]}:
                    return [m for m in models if isinstance(m, dict) and "slug" in m]
    return []


def run_codex(
    arguments: Sequence[str], environment: Mapping[str, str]
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        ["codex", *arguments],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_TIMEOUT_SECONDS,
    )


def uses_only_responses(served: ServedModels, model: str) -> bool:
    """Whether all of its upstreams speak Responses. Otherwise no Codex entry would suit it."""
    return all(s["kind"] == "responses" for r in served.main_routes(model) for s in main_steps(r))


def router_entries(served: ServedModels, known: list[Json]) -> list[Json]:
    by_id = {model["slug"]: model for model in known}
    entries = []
    for router in served.routers:
        routes = served.main_routes(router["id"])
        # The usual target goes first, so that its instructions are those of the copy.
        routes.sort(key=lambda route: route["id"] != router["default_target"])
        names = [step["model"] for route in routes for step in main_steps(route)]
        is_known = names and all(name in by_id for name in names)
        if is_known and router["id"] not in by_id and uses_only_responses(served, router["id"]):
            entries.append(_entry(router, [by_id[name] for name in names], routes))
    return entries


def write(folder: Path, entries: list[Json], known: list[Json]) -> Path:
    """Another Codex may be reading the file, so it is replaced in one step."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / f"codex-models-{hashed(' '.join(entry['slug'] for entry in entries))}.json"
    with NamedTemporaryFile("w", dir=folder, encoding="utf-8", delete=False) as file:
        json.dump({"models": [*known, *entries]}, file)
    os.replace(file.name, path)  # noqa: PTH105
    return path


def _entry(router: Json, targets: list[Json], routes: list[Json]) -> Json:
    # A newer model takes the older form of request too, but not the other way round.
    entry = min(targets, key=lambda target: bool(target.get("use_responses_lite"))) | {
        "slug": router["id"],
        "display_name": router["id"],
        "description": f"{router.get('display_name') or 'Router'}: {', '.join(router['targets'])}",
        "visibility": "list",
        "upgrade": None,
        "availability_nux": None,
    }
    # Codex must compact before the session outgrows any of the targets.
    for key in ("context_window", "max_context_window"):
        windows = [*(t.get(key) for t in targets), *(route["context_window"] for route in routes)]
        entry[key] = min(filter(None, windows), default=None)
    # The daemon takes any other level for the user's selection, which overrides a tier's effort.
    if any(tier["effort"] for tier in router.get("tiers", ())):
        entry["default_reasoning_level"] = DEFAULT_CLIENT_EFFORT
    return entry
