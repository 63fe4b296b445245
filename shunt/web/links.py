"""Where pages link to: addresses on the daemon, or places within one file."""

from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from shunt.reports.period import DEFAULT_PERIOD

ROOT = "/ui"


@dataclass(frozen=True)
class ServedLinks:
    # As `--since` takes it.
    period: str = DEFAULT_PERIOD

    def page(self, name: str, **query: object) -> str:
        path = ROOT if name == "overview" else f"{ROOT}/{name}"
        given = {key: value for key, value in ({"since": self.period} | query).items() if value}
        if given.get("since") == DEFAULT_PERIOD:
            del given["since"]
        return f"{path}?{urlencode(given)}" if given else path

    def session(self, session: str | None, **query: object) -> str | None:
        return self.page(f"sessions/{quote(session, safe='')}", **query) if session else None


@dataclass(frozen=True)
class FileLinks:
    # The sessions that have a page in the file.
    sessions: Collection[str] = ()

    def page(self, name: str, **_: object) -> str:
        return f"#{name}"

    def session(self, session: str | None, **_: object) -> str | None:
        return (
            f"#session-{quote(session, safe='')}" if session and session in self.sessions else None
        )
