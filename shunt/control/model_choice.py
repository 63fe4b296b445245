"""Which model a launcher starts its client on, and why."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from shunt.control import projects
from shunt.control.served_models import ServedModels
from shunt.failure import Failure

_VENDORS_ID = re.compile(r"claude-[a-z]+(?:-\d+)+\Z|gpt-\d")


class NamedModel(NamedTuple):
    model: str
    # Words that follow the id in a message, such as "from --model".
    origin: str


class ModelRequests(NamedTuple):
    """What the command line and the client's own files ask for, in order of precedence."""

    folder: Path
    flag: NamedModel | None = None
    # The id that a resumed session last asked for.
    resumed: str | None = None
    settings: Iterable[NamedModel] = ()
    # The user will pick a session from the client's list, too late for shunt to learn its model.
    picks_session: bool = False


class ChosenModel(NamedTuple):
    # None keeps the client's default model.
    model: str | None
    origin: str
    # No flag, session, setting or project named it.
    is_default: bool = False

    def __str__(self) -> str:
        return f"{self.model or 'the default model'}, {self.origin}"


def choose(served: ServedModels, asked: ModelRequests) -> ChosenModel:
    """Raises `Failure` if the model that the user has named cannot serve the client."""
    if flag := asked.flag:
        if not served.serves(flag.model):
            raise Failure(_cannot_serve(served, [flag.model], flag.origin, "name another"))
        return ChosenModel(flag.model, flag.origin)
    resumed = asked.resumed or ""
    # A session with one of the vendor's own ids may have been made without shunt.
    if (served.is_router(resumed) or not _VENDORS_ID.match(resumed)) and _can_use(served, resumed):
        return ChosenModel(resumed, "as in the resumed session")
    project = projects.current(asked.folder)
    if setting := next((s for s in asked.settings if _can_use(served, s.model)), None):
        if project and setting.model not in project.model:
            return ChosenModel(setting.model, f"{setting.origin}, over [[projects]]")
        return ChosenModel(setting.model, setting.origin)
    if project:
        origin = f"from [[projects]] for {project.path}"
        if model := next((m for m in project.model if _can_use(served, m)), None):
            return ChosenModel(model, origin)
        # Any other model could send this project's prompts where its table says they must not go.
        fix = 'list a model for each client, as in `model = ["A", "B"]`, or pass --model'
        raise Failure(_cannot_serve(served, project.model, origin, fix))
    model = served.default()
    kind = "router" if model and served.is_router(model) else "id"
    why = f"the first {kind} for" if model else "as no router can serve"
    return ChosenModel(model, f"{why} {served.client}", is_default=True)


def short_path(path: Path) -> str:
    """A settings file's path, as short as it can be from here."""
    return min(str(path), os.path.relpath(path), key=len)


def _can_use(served: ServedModels, model: str) -> bool:
    return served.has(model) and served.serves(model)


def _cannot_serve(served: ServedModels, models: list[str], origin: str, fix: str) -> str:
    cause = "its credential would pass through to another vendor"
    if not any(map(served.has, models)):
        cause = "the daemon's config has no such id"
    usable = ", ".join(router["id"] for router in served.routers)
    names = " and ".join(f'"{model[:100]}"' for model in models)
    hint = f" Routers for {served.client}: {usable}" if usable else ""
    return f"{names}, {origin}, cannot serve {served.client}: {cause}; {fix}.{hint}"
