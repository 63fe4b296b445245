"""Which headers cross the gateway, and which credential goes with a request."""

from shunt.config.upstreams import Upstream
from shunt.http.types import Headers, RawHeaders

_HOP_BY_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *("proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("content-length", "expect", "host"),
}
# How the beta flag that goes with a Claude login begins.
OAUTH_BETA = "oauth-"
LOGIN_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie")
_CREDENTIALS = {*LOGIN_HEADERS, "chatgpt-account-id", "openai-organization", "openai-project"}


def for_upstream(caller: Headers, upstream: Upstream, key: str | None, passes: bool) -> RawHeaders:
    """The caller's headers, with its own credential only if that `passes`."""
    dropped = _for_one_hop(caller.get("connection", "")) | (set() if passes else _CREDENTIALS)
    sent = {b"host": upstream.origin.authority.encode("idna")} | {
        name.encode(): value.encode("latin-1")
        for name, value in caller.items()
        if name not in dropped and not name.startswith("x-shunt-")
    }
    # The flag says that the credential is a login, but the login is not being sent.
    if not passes and OAUTH_BETA in caller.get("anthropic-beta", ""):
        betas = caller["anthropic-beta"].replace(",", " ").split()
        sent.pop(b"anthropic-beta", None)
        if others := ",".join(beta for beta in betas if not beta.startswith(OAUTH_BETA)):
            sent[b"anthropic-beta"] = others.encode("latin-1")
    if key and upstream.auth_header == "bearer":
        sent[b"authorization"] = b"Bearer " + key.encode()
    elif key:
        sent[upstream.auth_header.replace("_", "-").encode()] = key.encode()
    return list((sent | dict(upstream.headers)).items())


def for_client(received: RawHeaders, *also_dropped: str, model: str | None = None) -> RawHeaders:
    """`model` is the one that the upstream was asked for."""
    connection = b",".join(value for name, value in received if name == b"connection")
    dropped = _for_one_hop(connection.decode("latin-1")).union(also_dropped)
    # If this is not the id that it asked for, Codex tells its user that their account is flagged.
    if model is None or (b"openai-model", model.encode()) in received:
        dropped.add("openai-model")
    return [
        (name, value)
        for name, value in received
        if name.decode() not in dropped and not name.startswith((b"x-shunt-", b"x-gateway-"))
    ]


def account_of(caller: Headers) -> str:
    """What tells one caller's login from another's. A ChatGPT token changes; its account stays."""
    names = ("chatgpt-account-id", "authorization", "x-api-key")
    return next(filter(None, map(caller.get, names)), "")


def _for_one_hop(connection: str) -> set[str]:
    return _HOP_BY_HOP.union(name.strip() for name in connection.lower().split(","))
