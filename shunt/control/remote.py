"""Talking to the daemon at `$SHUNT_URL`. The status line imports this, so it loads no library."""

import json
import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from shunt.config import paths
from shunt.control import client
from shunt.control.client import Json
from shunt.failure import Failure, UnknownAction
from shunt.http.types import is_loopback

TOKEN_VARIABLE = "SHUNT_TOKEN"
DAEMON = "the daemon at $SHUNT_URL"
# Longer than the daemon itself lets a query wait and run.
QUERY_SECONDS = 130

_MAX_ANSWER_BYTES = 256 * 1024 * 1024
_MAX_MESSAGE_CHARS = 500
_NO_ROUTE = "shunt has no route"
_NOT_SHUNT = "$SHUNT_URL is not the address of a shunt daemon"
# What reading or showing a value of the wrong shape raises.
_WRONG_SHAPE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def url() -> str:
    """Empty if there is none."""
    return paths.remote_url().rstrip("/")


def token() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip()


def uses_tls() -> bool:
    return url().lower().startswith("https:")


def is_in_use() -> bool:
    """Whether `stats`, `status` and the like ask that daemon, and not this machine.

    With no token it would refuse them, so they then use this machine's daemon or ledger, if any.
    """
    return bool(url() and (token() or not (client.find() or paths.ledger_file().exists())))


def is_another_daemon() -> bool:
    """Whether `$SHUNT_URL` is set, to anything but the address of the user's own running daemon."""
    return bool(url()) and url() != (client.find() or {}).get("url")


def cleartext_warning() -> str | None:
    """A warning, if `$SHUNT_URL` is plain HTTP to another machine."""
    with suppress(ValueError):
        parts = urlsplit(url())
        if parts.scheme == "http" and parts.hostname and not is_loopback(parts.hostname):
            return (
                f"$SHUNT_URL sends ${TOKEN_VARIABLE}, your login and your prompts to "
                f"{parts.hostname} over plain HTTP; use https"
            )
    return None


def tables() -> Json:
    """The body of its `GET /routes`. Raises `Failure`."""
    _, answer = _request("GET", "/routes", None, {}, 10)
    if "upstream_hosts" not in answer:
        raise Failure(_error_message(answer))
    return answer


def call(
    route: str, arguments: Json | None = None, timeout: float = 10, *, session: str | None = None
) -> Json:
    """Use one of the routes in `shunt.daemon.team`. Raises `Failure`.

    A proxy that hashes on sessions sends the request where the turns of this `session` id go.
    """
    headers = {"content-type": "application/json"}
    if session and _fits_a_header(session):
        headers["x-claude-code-session-id"] = session
    body = json.dumps(arguments or {})
    status, answer = _request("POST", f"/team/{route}", body, headers, timeout)
    if status == 404 and _error_message(answer).startswith(_NO_ROUTE):
        fix = "upgrade it, or unset $SHUNT_URL to ask this machine"
        raise UnknownAction(f"{DAEMON} is too old for this command; {fix}")
    if status != 200 or not answer:
        raise Failure(_error_message(answer))
    return answer


@contextmanager
def checking_answers() -> Iterator[None]:
    """Turns an answer of the wrong shape into a `Failure`. Any server may be at that address."""
    try:
        yield
    except _WRONG_SHAPE:
        fix = "check the address, and compare versions with `shunt doctor`"
        raise Failure(f"{DAEMON} gave an answer that this shunt cannot read; {fix}") from None


def _request(
    method: str, path: str, body: str | None, headers: Mapping[str, str], timeout: float
) -> tuple[int, Json]:
    """The answer is empty unless it is a JSON object."""
    if not _fits_a_header(token()):
        raise Failure(f"${TOKEN_VARIABLE} must be one line of printable ASCII")
    if token():
        headers = {**headers, "authorization": f"Bearer {token()}"}
    try:
        with closing(_connection(timeout)) as connection:
            connection.request(method, urlsplit(url()).path + path, body, headers)
            with connection.getresponse() as response:
                status, data = response.status, response.read(_MAX_ANSWER_BYTES)
                if response.length:
                    raise Failure(f"{DAEMON} broke off its answer, or sent too long a one")
    except ssl.SSLError as error:
        from shunt.http import tls

        fix = "; for a private certificate authority, set SSL_CERT_FILE to its certificate"
        untrusted = isinstance(error, ssl.SSLCertVerificationError)
        raise Failure(f"{DAEMON} {tls.explain(error)}{fix if untrusted else ''}") from None
    except OSError as error:
        raise Failure(f"{DAEMON} cannot be reached: {error}") from None
    except (HTTPException, ValueError):
        raise Failure(_NOT_SHUNT) from None
    if status == 401:
        raise Failure(f"{DAEMON} needs a valid token in ${TOKEN_VARIABLE}")
    if 300 <= status < 400:
        raise Failure("$SHUNT_URL redirects, which shunt does not follow; give the final address")
    with suppress(ValueError, RecursionError):
        if isinstance(answer := json.loads(data), dict):
            _require_right_path(method, answer)
            return status, answer
    if status >= 500:
        raise Failure(f"{DAEMON} cannot be reached: its proxy answered {status}")
    return status, {}


def _require_right_path(method: str, answer: Json) -> None:
    """A proxy may strip the URL's path. If that reaches the daemon, no route can match."""
    path = urlsplit(url()).path
    if path and _error_message(answer).startswith(f"{_NO_ROUTE} {method} {path}/"):
        raise Failure("$SHUNT_URL has a path that the daemon does not serve; leave that out")


def _connection(timeout: float) -> HTTPConnection:
    parts = urlsplit(url())
    # A password would be looked up as part of the host's name.
    if "@" in parts.netloc:
        raise Failure(f"$SHUNT_URL cannot have a user or password; ${TOKEN_VARIABLE} has the token")
    if parts.scheme == "http":
        return HTTPConnection(parts.netloc, timeout=timeout)
    if parts.scheme != "https":
        raise Failure("$SHUNT_URL must start with http:// or https://")
    from shunt.http import tls

    return HTTPSConnection(parts.netloc, timeout=timeout, context=tls.client_context())


def _error_message(answer: Json) -> str:
    match answer:
        case {"type": "error", "error": {"message": str(message)}}:
            shown = message.replace(token(), f"${TOKEN_VARIABLE}") if token() else message
            return " ".join(shown[:_MAX_MESSAGE_CHARS].split())
    return _NOT_SHUNT


def _fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()
