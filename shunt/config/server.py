"""The daemon's own tables: `[server]`, `[ledger]`, `[budget]` and `[quota]`."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from shunt.config.section import Amount, Name, Positive, Section, schema_pattern
from shunt.wire.jsonio import Json

_BIND = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9_.-]+)):([0-9]{1,5})")


def _host_and_port(bind: str) -> tuple[str, int]:
    found = _BIND.fullmatch(bind)
    if not found or int(found[3]) > 65535:
        raise ValueError('must be HOST:PORT with a port up to 65535, such as "127.0.0.1:3001"')
    return found[1] or found[2], int(found[3])


def _valid_bind(bind: str) -> str:
    _host_and_port(bind)
    return bind


_Bind = Annotated[str, AfterValidator(_valid_bind), schema_pattern(f"^{_BIND.pattern}$")]


class Limits(Section):
    """Limits on what a client may send."""

    max_request_bytes: Positive = 32 * 1024 * 1024
    """A request body that is larger, once decompressed, gets 413."""
    max_bytes_in_flight: Positive = 160 * 1024 * 1024
    """Bodies over 256 KiB may take this much memory at once. Others wait for room."""


class Timeouts(Section):
    """How long to wait for an upstream."""

    upstream_ttfb_ms: Positive = 120_000
    """The longest wait for the headers of a streamed reply."""
    upstream_idle_ms: Positive = 600_000
    """The longest silence within a reply."""


class ClientAuth(Section):
    """Requires a client token for any turn that could use more than the caller's credential."""

    header: Name = "x-shunt-token"
    """The header that carries the token. A bearer token or x-api-key works too."""
    tokens_env: Name = "SHUNT_CLIENT_TOKENS"
    """A variable with tokens besides those of `shunt token add`, as name:token,name:token."""
    allow: dict[Name, list[Name]] = Field(default_factory=dict)
    """By client name, the model ids or globs that the client may use."""
    max_concurrent_per_client: Positive | None = None
    """A client's turns beyond this many at once get 503. By default there is no such limit."""


class CodexRoute(Section):
    """Where one id goes on /v1/responses."""

    model: Name
    """The id that the client asks for."""
    provider: Name | None = None
    """The upstream that serves it; by default the endpoint's."""
    upstream_model: Name | None = None
    """The upstream's id for the model, if that differs."""


class CodexEndpoint(Section):
    """Gives /v1/responses its own routes. Routers do not apply to it then."""

    provider: Name
    """The upstream for ids that no route matches."""
    routes: list[CodexRoute] = Field(default_factory=list)


class Server(Section):
    """The daemon itself. Variables such as SHUNT_SERVER__BIND override these keys."""

    bind: _Bind = "127.0.0.1:3001"
    """HOST:PORT to listen on. Port 0 takes a free one."""
    default_provider: Name = "anthropic"
    """The upstream for ids that nothing else matches."""
    max_concurrent_requests: Positive = 1024
    """Requests beyond this many at once get 503."""
    sse_keepalive_seconds: Annotated[float, Field(gt=0)] = 15
    """How long a stream may be silent before shunt sends a ping."""
    stop_delay_seconds: Annotated[float, Field(ge=0, lt=30)] = 0
    """How long a stopping daemon goes on taking requests while /ready gives 503."""
    allowed_hosts: list[Name] = Field(default_factory=list)
    """Additional Host names to accept, behind a proxy or in a container."""
    limits: Limits = Field(default_factory=Limits)
    timeouts: Timeouts = Field(default_factory=Timeouts)
    auth: ClientAuth | None = None
    codex_endpoint: CodexEndpoint | None = None

    @property
    def address(self) -> tuple[str, int]:
        return _host_and_port(self.bind)

    def allows(self, client: str | None, model: str) -> bool:
        """False only for a client whose `allow` list lacks the model."""
        if not self.auth or (allowed := self.auth.allow.get(client or "")) is None:
            return True
        return any(model == glob or fnmatchcase(model, glob) for glob in allowed)


def server_overrides(environment: Mapping[str, str]) -> Json:
    """The keys that `SHUNT_SERVER__*` variables set, as a nested table. Raises `ValueError`."""
    variables = {k.lower(): v for k, v in environment.items() if k.startswith("SHUNT_SERVER__")}
    if not variables:
        return {}
    # Slow to import, and seldom needed.
    from pydantic_settings import BaseSettings, EnvSettingsSource

    class Variables(BaseSettings):
        server: Server

    source = EnvSettingsSource(Variables, env_prefix="SHUNT_", env_nested_delimiter="__")
    source.env_vars = variables
    return dict(source().get("server", {}))


def merged(table: Any, overrides: Any) -> Any:
    if isinstance(table, dict) and isinstance(overrides, dict):
        return table | {key: merged(table.get(key), value) for key, value in overrides.items()}
    return overrides


class LedgerSection(Section):
    """The local record of each upstream call's tokens and cost."""

    enabled: bool = True
    """Whether calls are recorded."""
    retention_days: Positive | None = None
    """Rows older than this are deleted. By default all are kept."""
    record_projects: bool = True
    """Whether each call's project and branch are recorded."""


# Mildest first.
CapAction = Literal["warn", "downgrade", "refuse"]


class Caps(Section):
    """Spending caps for one client of [server.auth], by its name."""

    daily_usd: Amount | None = None
    """The cap for a local calendar day."""
    monthly_usd: Amount | None = None
    """The cap for a local calendar month."""
    action: CapAction = "warn"
    """When a cap is reached: warn, serve each router's cheap target, or answer 429."""


class Budget(Caps):
    """Spending caps, over all clients."""

    count: Literal["all", "paid"] = "all"
    """With "paid", no cap counts or holds back a call that a subscription covers."""
    clients: dict[Name, Caps] = Field(default_factory=dict)

    @property
    def has_cap(self) -> bool:
        every = (self, *self.clients.values())
        return any(caps.daily_usd is not None or caps.monthly_usd is not None for caps in every)


class QuotaSection(Section):
    """When ladders start to conserve a subscription's quota."""

    conserve_at: Annotated[float, Field(ge=0, le=1)] = 0.85
    """Ladders stop climbing once this share of a window that will run out is used. 1 is never."""
