"""`[store]`: where a team's daemons keep what they share."""

import re
from urllib.parse import parse_qsl, unquote, urlencode

from shunt.config.problems import error
from shunt.config.secrets import Secrets
from shunt.config.section import Section

_PATH = "store.url"
# Stricter than libpq, which would take part of a badly quoted password for a host, and quote that.
_URL = re.compile(
    r"postgres(?:ql)?://(?:[^:@/?\s]*(?::(?P<password>[^@/\s]*))?@)?"
    r"(?:(?:\[[0-9a-fA-F:.]+\]|[^:@/?,\s]*)(?::[0-9]+)?(?:,(?=[^,/?])|(?=[/?]|$)))+"
    r"(?:/[^@?\s]*)?(?:\?(?P<query>(?:[a-z_]+=[^@&=\s]*(?:&|$))*))?"
)
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})|%00")


class StoreSection(Section):
    """A PostgreSQL database for the ledger, sessions, spending, forces and client tokens."""

    url: str | None = None
    """postgresql://USER:PASSWORD@HOST/DATABASE, best as ${VARIABLE}. By default, local files."""

    def resolve(self, secrets: Secrets) -> str | None:
        """Empty if it is set but cannot be used, which `secrets` then has a problem for."""
        if self.url is None:
            return None
        url = secrets.expand(self.url, _PATH)
        if not secrets.problems and (not _URL.fullmatch(url) or _BAD_ESCAPE.search(url)):
            form = "must read postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
            escapes = "in a password, write @ as %40, / as %2F, & as %26 and % as %25"
            secrets.problems.append(error(_PATH, f"{form}; {escapes}"))
        return "" if secrets.problems else url


def without_passwords(url: str) -> str:
    """Enough to tell one database from another."""
    address, _, query = re.sub(r"(//[^:@/]*):[^@/]*@", r"\1@", url, count=1).partition("?")
    kept = [(key, value) for key, value in parse_qsl(query) if "password" not in key]
    return f"{address}?{urlencode(kept)}"


def passwords_in(url: str) -> set[str]:
    """Each one both as it is written and percent-decoded."""
    if not (parts := _URL.fullmatch(url)):
        return set()
    pairs = parse_qsl(parts["query"] or "")
    written = {parts["password"], *(value for key, value in pairs if "password" in key)}
    return {form for each in written if each for form in (each, unquote(each))}
