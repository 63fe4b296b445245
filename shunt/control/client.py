"""Finding the running daemon, and talking to it."""

import json
from http.client import HTTPConnection, HTTPException

from shunt.daemon.state_files import is_running, last_published
from shunt.failure import Failure, NotRunning, UnknownAction
from shunt.wire.json_type import Json as Json


def find() -> Json | None:
    """What the daemon has published about itself, while it serves."""
    published = last_published()
    return published if published and is_running() and not published.get("stopping") else None


def call(action: str, arguments: Json | None = None, timeout: float = 10) -> Json:
    """Have the daemon do one of the things in `shunt.daemon.admin`. Raises `NotRunning`."""
    if not (daemon := find()):
        raise NotRunning((last_published() or {}).get("gave_up"))
    connection = HTTPConnection(daemon["host"], daemon["port"], timeout=timeout)
    try:
        headers = {"x-shunt-secret": daemon["secret"]}
        connection.request("POST", f"/_shunt/{action}", json.dumps(arguments or {}), headers)
        response = connection.getresponse()
        answer: Json = json.loads(response.read())
    except (OSError, HTTPException, ValueError) as error:
        if not is_running():
            raise NotRunning from None
        raise Failure(f"the daemon (pid {daemon['pid']}) does not answer: {error}") from None
    finally:
        connection.close()
    if response.status != 200:
        raise (UnknownAction if response.status == 404 else Failure)(answer["error"]["message"])
    return answer
