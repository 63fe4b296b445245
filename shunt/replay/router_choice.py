"""Which router a transcript is replayed on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shunt.config.projects import Project, project_at
from shunt.config.table import RouteTable, clients_of
from shunt.failure import Failure
from shunt.replay.recorded import ClientInfo
from shunt.wire.ids import plain_id


def chosen_router(table: RouteTable, model: str | None) -> str:
    """`model` if it routes; for None, the config's first router."""
    routers = [entry.id for entry in table.routers]
    if model is None and routers:
        return routers[0]
    if model and (entry := table.entries.get(plain_id(model))) and entry.router_sections():
        return entry.id
    if not routers:
        raise Failure(f"{table.source} has no router; `shunt init` writes a config with one")
    raise Failure(f'"{model}" is not a router in {table.source}\nIts routers: {", ".join(routers)}')


def router_for(
    table: RouteTable, client_info: ClientInfo, among: Sequence[str] | None = None
) -> str:
    """The first id that its client could use: of its project, else of the config's routers.

    With `among`, only those count. If the client could use none, it is the first router.
    """
    project = _project_of(client_info.folder, table.projects)
    own = [m for m in map(plain_id, project.model if project else ()) if not among or m in among]
    if model := next((m for m in own if _can_use(table, client_info, m)), None):
        return model
    routers = among or [entry.id for entry in table.routers]
    if not (usable := [model for model in routers if _can_use(table, client_info, model)]):
        return chosen_router(table, among[0] if among else None)
    return _for_codex(table, usable) if client_info.api == "responses" else usable[0]


def _for_codex(table: RouteTable, routers: list[str]) -> str:
    """Prefer a router on OpenAI's models to one that starts on Claude.

    With a key for Anthropic, Claude Code's router could serve Codex too. The launcher applies the
    same rule to `GET /routes`, in `ServedModels.default`.
    """
    if not any(route.chain[0].is_claude for route in table.main_routes(routers[0])):
        return routers[0]
    own = (m for m in routers if any(r.is_built_in_for_codex for r in table.main_routes(m)))
    return next(own, routers[0])


def _can_use(table: RouteTable, client_info: ClientInfo, model: str) -> bool:
    return not client_info.api or client_info.api in clients_of(table.main_routes(model))


def _project_of(folder: str | None, projects: list[Project]) -> Project | None:
    if not (projects and folder and (path := Path(folder)).is_absolute()):
        return None
    with suppress(ValueError):
        if on_disk := project_at([path], projects):
            return on_disk
    # The project's folder may be gone, or be on another machine.
    around = (project for project in projects if path.is_relative_to(project.folder))
    return max(around, key=lambda project: len(project.folder.parts), default=None)
