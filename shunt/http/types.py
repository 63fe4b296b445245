"""The types that the HTTP client and server share. Importing this loads no library."""

import ipaddress
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

RawHeaders = Sequence[tuple[bytes, bytes]]
# Names in lower case, values decoded as Latin-1.
Headers = Mapping[str, str]

JSON = (b"content-type", b"application/json")
EVENT_STREAM = (b"content-type", b"text/event-stream")


class Origin(NamedTuple):
    tls: bool
    host: str
    port: int

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        """As in a URL, which leaves out its scheme's default port."""
        return self.host_and_port.removesuffix(":443" if self.tls else ":80")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def decode_headers(headers: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """h11's headers as a mapping. The values of a repeated header are joined into a list."""
    values: dict[str, str] = {}
    for raw_name, raw_value in headers:
        name, value = raw_name.decode(), raw_value.decode("latin-1")
        separator = "; " if name == "cookie" else ", "
        values[name] = values[name] + separator + value if name in values else value
    return values
