"""`[[upstreams]]`: the table, and the upstream and URL that it resolves to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from shunt.config.dialects import Accepts, dialect_of
from shunt.config.presets import PRESETS, AuthHeader, preset_at
from shunt.config.problems import Problem, error, suggest
from shunt.config.secrets import Secrets
from shunt.config.section import Name, Section, Text, as_list
from shunt.http.types import Origin, is_loopback
from shunt.wire.api import Kind
from shunt.wire.dialect import Dialect, Effort

AuthMode = Literal["api_key", "passthrough", "none"]
# Whose credential a caller has. "openai" is an API key, and "chatgpt" a subscription's login.
Login = Literal["anthropic", "openai", "chatgpt"]

_TURN_PATHS: dict[Kind, str] = {
    "anthropic": "/messages",
    "responses": "/responses",
    "chat": "/chat/completions",
}
# Paths that need no /v1 added: one with a version, ChatGPT's backend and an Azure deployment.
_API_ROOT = re.compile(r"/v\d+[a-z0-9]*(/|$)|/backend-api/codex$|/openai/deployments/[^/]+$")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_FRAMING_HEADERS = ("content-length", "transfer-encoding", "connection")


class ApiUrl(NamedTuple):
    origin: Origin
    path: str
    query: str


# A placeholder for a URL whose variable is unset. The daemon does not start if a route needs it.
_UNSET_URL = ApiUrl(Origin(True, "unset.invalid", 443), "/", "")

_Variables = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
]


class Auth(Section):
    """The upstream's credential. auth = "MODE" is short for auth = { mode = "MODE" }."""

    mode: AuthMode = "api_key"
    """Send a configured key, the caller's own credential, or nothing."""
    env: _Variables | None = None
    """The variable that holds the key; by default the preset's. A list makes a pool."""
    key: Text | None = Field(default=None, repr=False)
    """The key itself, instead of env. ${VAR} and ${file:PATH} are expanded."""
    header: AuthHeader | None = None
    """How the key is sent; by default what the preset or the kind implies."""


_AuthOrMode = Annotated[
    Auth,
    BeforeValidator(
        lambda value: {"mode": value} if isinstance(value, str) else value,
        json_schema_input_type=Auth | AuthMode,
    ),
]


class UpstreamSection(Section):
    """A provider's endpoint, with its credential."""

    name: Name
    """The name by which other tables refer to it."""
    kind: Kind | None = None
    """The API that it speaks; by default the preset's, or else anthropic."""
    provider: str | None = Field(default=None, json_schema_extra={"enum": list(PRESETS)})
    """A preset: it fills in kind, base_url, the key's variable and what the server accepts."""
    base_url: Text | None = None
    """With or without /v1. ${VAR} and ${file:PATH} are expanded."""
    auth: _AuthOrMode | None = None
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    """Added to each request. ${VAR} and ${file:PATH} are expanded in the values."""
    effort: Effort | None = None
    """The reasoning effort to set on each request."""
    service_tier: Name | None = None
    """The service tier to set on each request."""
    overflow: bool = False
    """It goes last in every chain, and serves only callers whom an earlier upstream would take."""
    accepts: Accepts | None = None
    accepts_by_model: dict[Name, Accepts] = Field(default_factory=dict)
    """Like accepts, for the upstream's model ids that match a glob. These take precedence."""

    def problems(self) -> Iterator[Problem]:
        preset = PRESETS.get(self.provider or "")
        if self.provider is not None and not preset:
            yield error("provider", f"unknown preset; {suggest(self.provider, PRESETS)}")
        elif not (preset or self.base_url or self.name == "anthropic"):
            yield error("base_url", 'is required; add it, or a preset like `provider = "openai"`')
        if auth := self.auth:
            if auth.env and auth.key:
                yield error("auth.key", "excludes `auth.env`; keep one of them")
            elif auth.mode != "api_key" and (auth.env or auth.key):
                yield error("auth.mode", f'"{auth.mode}" sends no key of its own; use "api_key"')
            elif auth.mode == "api_key" and not (auth.env or auth.key or self._preset_variable):
                yield error("auth.env", 'is required; add `env = "MY_KEY"` to name the variable')
        for name in self.headers:
            if not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
                yield error(f"headers.{name}", "is not a header that can be set; remove it")

    @property
    def _preset_variable(self) -> str | None:
        return PRESETS[self.provider].key_variable if self.provider in PRESETS else None

    def resolve(self, secrets: Secrets) -> "Upstream":
        preset = PRESETS.get(self.provider or "", PRESETS["anthropic"])
        kind = self.kind or preset.kind
        url = secrets.expand(self.base_url or preset.base_url, "base_url")
        endpoint = _UNSET_URL
        try:
            endpoint = _UNSET_URL if secrets.problems else parse_endpoint(url, kind, self.provider)
        except ValueError as wrong:
            secrets.problems.append(error("base_url", str(wrong)))
        auth = self.auth or Auth(mode=self._default_mode(endpoint.origin))
        keys: list[str] = []
        if auth.key:
            keys = [secrets.expand(auth.key, "auth.key")]
        elif auth.mode == "api_key":
            variables = auth.env or filter(None, [self._preset_variable])
            keys = [secrets.variable(name, "auth.env") for name in variables]
        default_header = preset.messages_auth if kind == "anthropic" else preset.openai_auth
        everywhere = [("*", self.accepts)] if self.accepts else []
        return Upstream(
            name=self.name,
            kind=kind,
            provider=self.provider or preset_at(endpoint.origin.host),
            endpoint=endpoint,
            auth=auth.mode,
            auth_header=auth.header or default_header,
            keys=tuple(keys),
            headers=tuple(
                (name.lower().encode(), secrets.expand(value, f"headers.{name}").encode())
                for name, value in self.headers.items()
            ),
            effort=self.effort,
            service_tier=self.service_tier,
            accepts=(*everywhere, *self.accepts_by_model.items()),
            overflow=self.overflow,
            login=self._only_login(endpoint.origin) if auth.mode == "passthrough" else None,
        )

    def _only_login(self, origin: Origin) -> Login | None:
        if self.provider == "chatgpt" or PRESETS["chatgpt"].serves(origin.host):
            return "chatgpt"
        # At any other address it is a gateway, which may take both of OpenAI's credentials.
        return "openai" if PRESETS["openai"].serves(origin.host) else None

    def _default_mode(self, origin: Origin) -> AuthMode:
        if self._preset_variable:
            return "api_key"
        if self.provider in PRESETS and PRESETS[self.provider].takes_login:
            return "passthrough"
        # The caller's credential goes to another host only where the config says so.
        is_anthropic = self.name == "anthropic" or PRESETS["anthropic"].serves(origin.host)
        return "passthrough" if is_anthropic else "none"


@dataclass(frozen=True)
class Upstream:
    name: str
    kind: Kind
    provider: str | None
    endpoint: ApiUrl = field(repr=False)
    auth: AuthMode
    auth_header: AuthHeader
    keys: tuple[str, ...] = field(repr=False)
    headers: tuple[tuple[bytes, bytes], ...] = field(repr=False)
    effort: str | None
    service_tier: str | None
    # The config's overrides, each with a glob of model ids. Later ones take precedence.
    accepts: tuple[tuple[str, Accepts], ...] = field(default=(), hash=False)
    # Set if this is the only kind of caller's credential that may pass through to it.
    login: Login | None = None
    # The config names it without declaring it.
    built_in: bool = False
    overflow: bool = False

    def dialect(self, model: str) -> Dialect:
        """What this upstream accepts for the model, given by the upstream's own id."""
        dialect = dialect_of(self.provider, self.kind, model)
        for pattern, accepts in self.accepts:
            if fnmatchcase(model, pattern):
                dialect = accepts.applied_to(dialect)
        return dialect

    @property
    def origin(self) -> Origin:
        return self.endpoint.origin

    @property
    def embeddings_path(self) -> str:
        return self.endpoint.path.removesuffix(_TURN_PATHS[self.kind]) + "/embeddings"

    # Cached, since each price lookup reads it and parsing the address is the slowest part.
    @cached_property
    def is_local(self) -> bool:
        if self.provider in PRESETS:
            return PRESETS[self.provider].is_local
        return is_loopback(self.origin.host)

    @property
    def uses_own_key(self) -> bool:
        """Whether it may get a credential from the config, as a key or in one of its `headers`."""
        return self.auth != "passthrough" or bool(self.headers)

    def accepts_caller(self, client: Kind) -> bool:
        """False if the caller's credential would pass through to another vendor's API."""
        return self.auth != "passthrough" or (client == "anthropic") == (self.kind == "anthropic")

    def accepts_login(self, login: Login) -> bool:
        """False if this credential would pass through to a service that did not issue it."""
        if self.auth != "passthrough":
            return True
        if self.login:
            return login == self.login
        return login == "anthropic" or self.kind != "anthropic"

    @property
    def is_built_in_for_codex(self) -> bool:
        return self.built_in and self.kind != "anthropic"


def parse_endpoint(base_url: str, kind: Kind, provider: str | None = None) -> ApiUrl:
    """The URL for turns, from a `base_url` in any of the forms that providers document.

    Raises `ValueError`, whose text leaves the URL out, since that may hold a secret.
    """
    base_url = base_url.strip()
    try:
        url = urlsplit(base_url if "://" in base_url else f"//{base_url}")
        host, port = url.hostname or "", url.port
        host.encode("idna")
    except ValueError:
        host = ""
    if not host or url.scheme not in ("http", "https", "") or not re.fullmatch("[!-~]+", base_url):
        raise ValueError('is not an HTTP URL; write one like "https://api.example.com/v1"')
    if url.username is not None:
        raise ValueError("holds a user name; put credentials in `auth` or `headers`")
    tls = url.scheme == "https" if url.scheme else not is_loopback(host)
    root = url.path.rstrip("/")
    if given := next((path for path in _TURN_PATHS.values() if root.endswith(path)), None):
        root = root.removesuffix(given)
    elif kind == "anthropic":
        root = _vendor_root(root, host, kind, provider).removesuffix("/v1") + "/v1"
    # Azure's dated API has its version in the query.
    elif not (root.endswith("/openai") and "api-version=" in url.query):
        root = _vendor_root(root, host, kind, provider)
        root += "" if _API_ROOT.search(root) else "/v1"
    origin = Origin(tls, host, port or (443 if tls else 80))
    return ApiUrl(origin, root + _TURN_PATHS[kind], url.query)


def _vendor_root(root: str, host: str, kind: Kind, provider: str | None) -> str:
    """The vendor's own path for this API, unless `root` is a custom path."""
    preset = PRESETS.get(provider or preset_at(host) or "")
    # Any other host is a proxy, with paths of its own.
    if not preset or not (preset.serves(host) or preset.url_variable):
        return root
    if root not in ("", preset.openai_root):
        return root
    return preset.messages_root if kind == "anthropic" else preset.openai_root
