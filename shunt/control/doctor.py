"""The checks of `shunt doctor`: config, secrets, daemon, client settings and upstreams."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import trio

from shunt import __version__
from shunt.config import paths
from shunt.config.describe import describe
from shunt.config.document import LoadedConfig
from shunt.config.upstreams import Upstream
from shunt.config_loader import load
from shunt.control import claude, claude_settings, client, client_versions, proxy, remote
from shunt.control.active_config import daemon_table
from shunt.control.active_store import missing_for_store
from shunt.control.client import Json
from shunt.control.discovery import DaemonInfo
from shunt.failure import Failure, NotRunning, UnknownAction
from shunt.http.client import as_api_error
from shunt.http.connector import Connector
from shunt.reports.status import problems
from shunt.wire.errors import ApiError

_CONNECT_SECONDS = 5

_Level = Literal["ok", "warning", "error"]


class Finding(NamedTuple):
    level: _Level
    subject: str
    # For a warning or an error, it includes the fix.
    message: str


def run_checks(config: Path | None) -> Iterator[Finding]:
    """Those of a member if `$SHUNT_URL` names another daemon, unless a `config` is given."""
    if not config and (remote.is_in_use() or remote.is_another_daemon()):
        return _check_remote()
    return _check_local(config)


def _check_remote() -> Iterator[Finding]:
    try:
        with remote.checking_answers():
            daemon = DaemonInfo(remote.url(), remote.tables())
            yield Finding("ok", "daemon", f"answers at {daemon.url}")
            if remote.uses_tls():
                yield Finding("ok", "tls", "the certificate is trusted")
            yield from _check_membership(daemon)
            yield from _check_client(daemon)
    except Failure as failure:
        yield Finding("error", "daemon", str(failure))


def _check_membership(daemon: DaemonInfo) -> Iterator[Finding]:
    unusable = "so `why`, `stats` and the like cannot ask it"
    if not daemon.tables.get("token_header"):
        yield Finding("warning", "token", f"the daemon has no [server.auth], {unusable}")
        return
    try:
        status = remote.call("status")
    except UnknownAction:
        yield Finding("ok", "token", "is accepted")
        yield Finding("warning", "daemon", f"is of an older version, {unusable}; upgrade it")
        return
    role = "an admin, who sees every client" if status["admin"] else "a member"
    yield Finding("ok", "token", f'is that of "{status["client"]}", {role}')
    if status["version"] != __version__:
        versions = f"is version {status['version']}, and this command {__version__}"
        yield Finding("warning", "daemon", f"{versions}; upgrade the older one")
    yield from (Finding("warning", "daemon", problem) for problem in problems(status))
    yield from _check_force(status)


def _check_local(config: Path | None) -> Iterator[Finding]:
    running = client.find()
    started_with = running and running["options"]["config"]
    loaded = load(paths.chosen_config(config or (Path(started_with) if started_with else None)))
    yield from _check_config(loaded)
    table = loaded.table
    try:
        yield from _check_daemon(client.call("status"), loaded)
        # After a rejected reload, the daemon's config differs from the file.
        table = table if config else daemon_table() or table
    except Failure as failure:
        fix = "" if isinstance(failure, NotRunning) else "; end that process, then `shunt start`"
        yield Finding("error", "daemon", f"{failure}{fix}")
    if table:
        url = running["url"] if running else f"http://{table.server.bind}"
        yield from _check_client(DaemonInfo(url, describe(table)))
        # Someone without Codex need not be able to reach OpenAI.
        has_codex = shutil.which("codex")
        used = [u for u in table.upstreams_in_use() if has_codex or not u.is_built_in_for_codex]
        yield from trio.run(_check_upstreams, used)


def _check_config(loaded: LoadedConfig) -> Iterator[Finding]:
    yield Finding("ok" if loaded.table else "error", "config", loaded.source)
    for problem in loaded.at("error", "warning"):
        yield Finding("error" if problem.level == "error" else "warning", "config", str(problem))
    if missing := missing_for_store(loaded.table):
        yield Finding("error", "store", missing)
    unset = loaded.at("unset")
    yield from (Finding("error", "secrets", str(problem)) for problem in unset)
    if loaded.table and not unset:
        yield Finding("ok", "secrets", "none is missing")


def _check_client(daemon: DaemonInfo) -> list[Finding]:
    sound = Finding("ok", "client", "no setting takes Claude Code around shunt")
    return [*(list(_client_problems(daemon)) or [sound]), *_check_client_versions()]


def _check_client_versions() -> Iterator[Finding]:
    for name in client_versions.PACKAGES:
        if version := client_versions.read_version(name):
            unmet = list(client_versions.describe_unmet_requirements(name, version))
            yield from (Finding("warning", "client", message) for message in unmet)
            if not unmet:
                yield Finding("ok", "client", f"`{name}` {version} supports shunt's settings")


def _client_problems(daemon: DaemonInfo) -> Iterator[Finding]:
    yield from (Finding("error", "client", conflict) for conflict in claude.conflicts(daemon, {}))
    variables = claude_settings.merge_variables(claude_settings.read_layers({}))
    if not proxy.is_exempt(daemon.url, variables):
        cause = f"{proxy.variable_set(variables)} sends requests for shunt to a proxy"
        fix = f"add {proxy.host_of(daemon.url)} to NO_PROXY"
        message = f"{cause}, except under `shunt claude` and `shunt codex`; {fix}"
        yield Finding("warning", "client", message)
    warnings = (
        claude.gateway_warning(daemon),
        claude.get_saved_model_warning(daemon),
        remote.cleartext_warning(),
    )
    yield from (Finding("warning", "client", warning) for warning in warnings if warning)


def _check_daemon(status: Json, loaded: LoadedConfig) -> Iterator[Finding]:
    yield Finding("ok", "daemon", f"serves {status['url']}")
    if status["version"] != __version__:
        yield Finding("warning", "daemon", f"is version {status['version']}; run `shunt restart`")
    if status["reload_error"]:
        yield Finding("error", "daemon", f"runs on an older config: {status['reload_error']}")
    elif status["config"] != loaded.source:
        fix = "`shunt restart --config FILE` changes that"
        yield Finding("warning", "daemon", f"runs on {status['config']}; {fix}")
    # The daemon may have variables, such as the client tokens, that this shell lacks.
    shown = {str(problem) for problem in loaded.problems}
    for warning in status["config_warnings"]:
        if warning not in shown:
            yield Finding("warning", "daemon", warning)
    if status["ledger_error"]:
        yield Finding("error", "ledger", status["ledger_error"])
    if status.get("tokens_error"):
        yield Finding("warning", "tokens", status["tokens_error"])
    yield from _check_force(status)


def _check_force(status: Json) -> Iterator[Finding]:
    if status["forced"]["all"]:
        fix = "`shunt force --clear` ends that"
        yield Finding("warning", "daemon", f"forces {status['forced']['all']}; {fix}")


async def _check_upstreams(upstreams: list[Upstream]) -> list[Finding]:
    """Only connects: no request is made, and no key is sent."""
    connector = Connector()
    findings: dict[str, Finding] = {}

    async def connect(upstream: Upstream) -> None:
        where = f'"{upstream.name}" at {upstream.origin.authority}'
        problem = f"gave no answer in {_CONNECT_SECONDS} s"
        try:
            with as_api_error(), trio.move_on_after(_CONNECT_SECONDS):
                (await connector.connect(upstream.origin)).close()
                findings[upstream.name] = Finding("ok", "upstream", f"{where} accepts connections")
                return
        except ApiError as error:
            problem = error.message
        fix = "start its server" if upstream.is_local else "check the network and HTTPS_PROXY"
        if "certificate" in problem:
            fix = "set SSL_CERT_FILE to its certificate authority's certificate"
        message = f"{where} {problem}; {fix}, or correct its base_url"
        # A user of Codex needs only one of the two.
        level: _Level = "warning" if upstream.is_built_in_for_codex else "error"
        findings[upstream.name] = Finding(level, "upstream", message)

    async with trio.open_nursery() as nursery:
        for upstream in upstreams:
            nursery.start_soon(connect, upstream)
    return [findings[upstream.name] for upstream in upstreams]
