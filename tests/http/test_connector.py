"""What a proxy is asked for."""

import pytest

from shunt.http.connector import Connector
from shunt.http.types import Origin
from tests.support.upstream import Handler


@pytest.mark.parametrize("port", [443, 80, 8443])
async def test_a_tunnel_always_names_its_port(upstreams, monkeypatch, port):
    asked = []

    def refuse(handler):
        asked.append(handler.path)
        handler.wfile.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")

    monkeypatch.setattr(Handler, "do_CONNECT", refuse, raising=False)
    monkeypatch.setenv("https_proxy", upstreams().url)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(OSError, match="refused the tunnel with 403"):
        await Connector().connect(Origin(True, "provider.invalid", port))
    assert asked == [f"provider.invalid:{port}"]
