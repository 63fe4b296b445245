"""What the daemon holds between requests, and how a new config takes over."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import trio

from shunt.config import paths, truncation
from shunt.config.document import LoadedConfig
from shunt.config.table import RouteTable
from shunt.config_loader import load
from shunt.daemon.accounting import Accounting
from shunt.daemon.capture import Capture
from shunt.daemon.embedders import Embedders
from shunt.daemon.forces import Forces
from shunt.daemon.live_status import live_sessions
from shunt.daemon.log import Log
from shunt.daemon.options import Options
from shunt.daemon.schedule import Schedule
from shunt.daemon.tokens import ClientTokens
from shunt.failure import Failure
from shunt.routing import transitions
from shunt.routing.core import RoutingCore
from shunt.routing.forcing import name_to_force
from shunt.routing.session import SessionKey, SessionStore
from shunt.store.caps import Spending
from shunt.store.sessions import SessionFile
from shunt.store.stores import Store
from shunt.upstream.quota import windows_json
from shunt.upstream.sender import Sender
from shunt.wire.errors import ApiError
from shunt.wire.ids import plain_id
from shunt.wire.jsonio import Json

if TYPE_CHECKING:
    from shunt.daemon.shared_state import SharedState

_POLL_SECONDS = 0.5
# An editor may take several writes to save a file.
_SETTLE_SECONDS = 0.1
# The writing thread competes for the GIL, so it starts only after a reply's first bytes have been
# sent, or just after its last.
_SAVE_SECONDS = 0.02
_SAVE_AFTER_TURN_SECONDS = 0.001


class _FileStamp(NamedTuple):
    inode: int
    modified: int
    size: int


class Gateway:
    def __init__(
        self,
        options: Options,
        log: Log,
        last_good_config: Json | None = None,
        loaded: LoadedConfig | None = None,
    ) -> None:
        """Raises `Failure` if the config cannot be used.

        After a crash it starts from the `last_good_config`, whatever has become of the file.
        With a config that is `loaded` already, no file is read.
        """
        self.log = log
        self.started = time.time()
        self.session_file: SessionFile | None = None
        self.sender = Sender()
        self.embedders = Embedders(log)
        self.reload_error: str | None = None
        self.on_reload: Callable[[], None] = lambda: None
        self._bind_flag = options.bind
        self._path = Path(options.config or paths.default_config())
        self._reloading = trio.Lock()
        self._stamp = self._stamp_now()
        self._built_in = not (options.config or self._stamp)
        text = None
        if last_good_config:
            self._built_in, text = last_good_config["built_in"], last_good_config["text"]
            # With a stamp that no file has, the watcher reloads the file, with its usual checks.
            if self._stamp or not self._built_in:
                self._stamp = _FileStamp(0, 0, -1)
        path = None if self._built_in else self._path
        self.config = loaded or load(path, bind=options.bind, text=text)
        table, spending = self.config.require(secrets=True), Spending()
        self.store = Store(table.store_url)
        self.tokens = ClientTokens(self.store, table)
        self.shared = self._shared_state(table, spending) if self.store.url else None
        self.sessions = self.shared.sessions if self.shared else SessionStore()
        self.forces = self.shared.forces if self.shared else Forces(self.sessions)
        shared_ledger = self.shared.ledger if self.shared else None
        self.accounting = Accounting(self.sessions, spending, shared_ledger, log)
        # Each turn keeps the core that it began with.
        self.core = self._build_core(self.config, None, download=not last_good_config)
        self.capture = Capture(Path(options.capture), log) if options.capture else None

    @property
    def last_good_config(self) -> Json:
        return {"built_in": self._built_in, "text": self.config.text}

    def uptime_seconds(self, now: float) -> float:
        return round(max(now - self.started, 0), 1)

    def config_json(self) -> Json:
        """What another process needs to build the same route table."""
        server = self.core.table.server.model_dump(exclude_unset=True)
        return {"source": self.config.source, "text": self.config.text, "server": server}

    def problems_and_limits(self, now: float) -> Json:
        """The part of the status that the dashboard shows."""
        table = self.core.table
        return {
            "reload_error": self.reload_error,
            "config_warnings": table.warnings + self.tokens.warnings,
            "tokens_error": self.tokens.problem,
            "ledger_error": self.shared.problem if self.shared else self.accounting.ledger_error,
            "store": {
                "shared": bool(self.shared),
                "up": not (self.shared and self.shared.failure),
                "waiting_calls": self.shared.ledger.waiting_calls if self.shared else 0,
            },
            "sessions_error": self.session_file and self.session_file.problem,
            "budget_warning": self.accounting.budget.warning(table.budget, now),
            "health": self.sender.health.report(table.upstreams),
            "accounts": self.sender.quotas.report(now),
        }

    async def live_sessions(self, client: str | None, now: float) -> list[Json]:
        """The `sessions` of the status: one client's, or with None everyone's."""
        if self.shared:
            return live_sessions(await self.shared.latest_states(client, now), client, now)
        return live_sessions(dict(self.sessions.items()), client, now)

    def plan_windows(self, key: SessionKey) -> list[Json]:
        """The windows of the session's subscription, as this daemon last saw them."""
        quota = self.sender.quotas.of(self.sessions.get(str(key)).payment.account, time.time())
        return windows_json(quota.windows if quota else ())

    async def warm_up(self, core: RoutingCore | None = None) -> None:
        await self.tokens.load((core or self.core).table)
        for router in (core or self.core).routers.values():
            await router.warm_up(self.embedders)

    async def open(self, nursery: trio.Nursery) -> None:
        """Take up the saved sessions and the ledger. No other daemon may still be saving them."""
        if shared := self.shared:
            self.accounting.metrics.watch_store(
                lambda: not shared.failure, lambda: shared.ledger.waiting_calls
            )
            await shared.start(nursery)
        else:
            self.session_file = SessionFile(paths.sessions_file(), self.sessions, time.time())
            if problem := self.session_file.problem:
                self.log.line(problem)
            nursery.start_soon(self._keep_saving_sessions)
        nursery.start_soon(self.tokens.keep_refreshing)
        await self._activate(self.config, self.core)
        self._drop_unknown_forces()
        if self.capture:
            self.capture.start_from(self.sessions)

    async def _keep_saving_sessions(self) -> None:
        schedule = Schedule()
        self.sessions.listeners.append(lambda *_: schedule.run_within(_SAVE_SECONDS))
        self.accounting.listeners.append(lambda _: schedule.run_within(_SAVE_AFTER_TURN_SECONDS))
        while self.session_file:
            schedule.begin()
            self.session_file.save()
            with schedule.until_due():
                await trio.sleep_forever()

    async def stop_saving_sessions(self) -> None:
        if self.session_file:
            await trio.to_thread.run_sync(self.session_file.close)

    def resolve_force(self, name: str) -> str:
        """The model or tier that `shunt force` means by this name. Raises `ApiError`."""
        declared = (upstream["name"] for upstream in self.config.tables.get("upstreams", ()))
        # The built-in upstream is Anthropic itself, and a declared one may be a gateway.
        claude_only = "anthropic" not in declared
        return name_to_force(self.core.table, plain_id(name), time.time(), claude_only=claude_only)

    def clear_state_on_stop(self) -> None:
        """A force ends with `stop`, as does all other state that belongs to no one session."""
        # A shared store's forces are not kept in the sessions, so they stay for the team.
        transitions.clear_forces(self.sessions, time.time())
        transitions.clear_shared(self.sessions, time.time())

    def close(self) -> None:
        self.sender.connections.close()
        self.accounting.close()
        if self.shared:
            self.shared.close()
        self.store.close()
        if self.session_file:
            self.session_file.close()
        if self.capture:
            self.capture.close()

    async def reload(self, *, force: bool = False) -> None:
        """Sets `reload_error` if the file cannot be used. `force` skips the half-written check."""
        async with self._reloading:
            self._stamp = self._stamp_now()
            try:
                config, core = await trio.to_thread.run_sync(self._read_again, force)
                await self.warm_up(core)
                await self._activate(config, core)
            except Failure as failure:
                self.reload_error = str(failure)
            except Exception as bug:
                self.log.bug(bug)
                self.reload_error = "shunt failed on this config; see `shunt logs`"
            else:
                self.reload_error = None
                self.on_reload()
            outcome = "was not reloaded; `shunt status` says why" if self.reload_error else "loaded"
            self.log.line(f"{self._path} {outcome}")

    async def watch_config(self) -> None:
        while True:
            await trio.sleep(_POLL_SECONDS)
            if (stamp := self._stamp_now()) != self._stamp:
                await trio.sleep(_SETTLE_SECONDS)
                if self._stamp_now() == stamp != self._stamp:
                    await self.reload()

    def truncation_risk(self) -> str | None:
        """Why the file, as it is now, may be only half written."""
        return truncation.truncation_risk(self.config, load(self._path, bind=self._bind_flag))

    def _shared_state(self, table: RouteTable, spending: Spending) -> "SharedState":
        from shunt.daemon.shared_state import SharedState

        return SharedState(self.store.postgres, table, spending, self.log, self.resolve_force)

    def _drop_unknown_forces(self) -> None:
        """A model that has left the config would otherwise go to the default upstream."""
        for key, state in self.sessions.items():
            try:
                if state.forced:
                    self.resolve_force(state.forced)
            except ApiError as error:
                self.log.line(f"warning: a force has ended: {error}")
                transitions.set_force(self.sessions, key, None, time.time())

    def _read_again(self, force: bool) -> tuple[LoadedConfig, RoutingCore]:
        # Once there has been a file, losing it must not send every turn to Anthropic.
        built_in = self._built_in and not self._stamp
        config = load(None if built_in else self._path, bind=self._bind_flag)
        table = config.require(secrets=True)
        bind, bound = table.server.bind, self.core.table.server.bind
        if not force and (risk := truncation.truncation_risk(self.config, config)):
            raise Failure(truncation.truncation_message(config.source, risk, "reload"))
        if bind != bound:
            raise Failure(
                f"server.bind changed from {bound} to {bind}, which needs `shunt restart`"
            )
        if table.store_url != self.store.url:
            raise Failure("store.url changed, which needs `shunt restart`")
        core = self._build_core(config, self.core, download=False)
        self._built_in = built_in
        return config, core

    def _build_core(
        self, config: LoadedConfig, previous: RoutingCore | None, *, download: bool
    ) -> RoutingCore:
        table = config.require(secrets=True)
        if not config.tables:
            table.warnings.append(f"{config.source} has no settings, so only the defaults apply")
        core = RoutingCore(table, self.sessions, previous)
        names = filter(None, (router.embedder for router in core.routers.values()))
        self.embedders.load(names, download=download)
        return core

    async def _activate(self, config: LoadedConfig, core: RoutingCore) -> None:
        await self.accounting.configure(core.table)
        self.config, self.core = config, core
        self.tokens.configure(core.table)
        core.activate()
        warnings = *core.table.warnings, *self.tokens.warnings, self.tokens.problem
        for warning in filter(None, warnings):
            self.log.line(f"warning: {warning}")

    def _stamp_now(self) -> _FileStamp | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return _FileStamp(found.st_ino, found.st_mtime_ns, found.st_size)
