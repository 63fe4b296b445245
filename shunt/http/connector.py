"""Opening a connection to an upstream: TCP, a proxy's tunnel if one is set, and TLS."""

import socket
from base64 import b64encode
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass

import h11
import trio

from shunt.http import tls
from shunt.http.connection import HttpConnection
from shunt.http.types import Origin

# The first two are one setting, as Linux and macOS name it.
_KEEPALIVE_OPTIONS = {
    "TCP_KEEPIDLE": 30,
    "TCP_KEEPALIVE": 30,
    "TCP_KEEPINTVL": 10,
    "TCP_KEEPCNT": 3,
}


class Connector:
    def __init__(self) -> None:
        self._one_at_a_time = trio.CapacityLimiter(1)

    async def connect(self, origin: Origin) -> HttpConnection:
        """Raises one of `CONNECTION_ERRORS`."""
        proxy = _proxy_for(origin)
        first = _origin_of(proxy) if proxy else origin
        transport = await trio.open_tcp_stream(first.host, first.port)
        try:
            _enable_keepalive(transport)
            stream = await self._start_tls(transport, first)
            if proxy:
                await _tunnel(HttpConnection(h11.CLIENT, transport, stream), proxy, origin)
                stream = await self._start_tls(stream, origin)
        except BaseException:
            transport.socket.close()
            raise
        return HttpConnection(h11.CLIENT, transport, stream)

    async def _start_tls(self, stream: trio.abc.Stream, origin: Origin) -> trio.abc.Stream:
        if not origin.tls:
            return stream

        def wrap() -> trio.SSLStream[trio.abc.Stream]:
            return trio.SSLStream(
                stream, tls.client_context(), server_hostname=origin.host, https_compatible=True
            )

        # truststore reads the system's certificates from disk for each connection.
        secured = await trio.to_thread.run_sync(wrap, limiter=self._one_at_a_time)
        await secured.do_handshake()
        return secured


def _enable_keepalive(transport: trio.SocketStream) -> None:
    """A connection that died while a laptop slept then fails within a minute."""
    transport.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE_OPTIONS.items():
        if option := getattr(socket, name, None):
            transport.setsockopt(socket.IPPROTO_TCP, option, value)


def _proxy_for(origin: Origin) -> SplitResult | None:
    url = getproxies_environment().get("https") if origin.tls else None
    if not url or proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    try:
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme in ("http", "https") and _origin_of(proxy).host:
            return proxy
    except ValueError:
        pass
    raise OSError("HTTPS_PROXY is not an http:// or https:// URL")


def _origin_of(proxy: SplitResult) -> Origin:
    secure = proxy.scheme == "https"
    return Origin(secure, proxy.hostname or "", proxy.port or (443 if secure else 80))


async def _tunnel(connection: HttpConnection, proxy: SplitResult, origin: Origin) -> None:
    target = origin.host_and_port
    headers = [("host", target)]
    if proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        headers.append(("proxy-authorization", f"Basic {b64encode(login.encode()).decode()}"))
    await connection.send(h11.Request(method="CONNECT", target=target, headers=headers))
    await connection.send(h11.EndOfMessage())
    answer = await connection.next_event()
    if not (isinstance(answer, h11.Response) and answer.status_code < 300):
        raise OSError(f"the proxy refused the tunnel with {getattr(answer, 'status_code', '')}")
