"""What upstreams do wrong, as answers for a script."""

from tests.support.fake.apis import whole
from tests.support.fake.exchange import encode
from tests.support.upstream import Raw, Reply, frames

REPLY = Reply("Some words of an answer", thinking="A thought")
PAGE = "<html><body><h1>Sign in to use this network</h1></body></html>"
HTML = {"content-type": "text/html"}


def reply_to(request):
    """The content type and the body of a sound reply."""
    if request.json.get("stream"):
        return b"text/event-stream", b"".join(frames(request, REPLY))
    return b"application/json", encode(whole(request, REPLY).body)


def on_the_wire(request, framing="chunked", lie=0):
    kind, body = reply_to(request)
    head = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\n" % kind
    if framing == "chunked":
        return head + b"transfer-encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    if framing == "length":
        head += b"content-length: %d\r\n" % (len(body) * (1 + lie))
    return head + b"\r\n" + body


def stopping_at(share, then="cut", framing="chunked"):
    def answer(handler):
        sent = on_the_wire(handler.received, framing)
        handler.wfile.write(sent[: int(len(sent) * share)])
        getattr(handler, then)()

    return answer


def lying_by(share):
    def answer(handler):
        handler.wfile.write(on_the_wire(handler.received, "length", share))
        handler.cut()

    return answer


def byte_by_byte(handler):
    for byte in on_the_wire(handler.received):
        handler.wfile.write(bytes([byte]))


def half_a_head(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-ty")
    handler.cut()


def not_http(handler):
    handler.wfile.write(b"SSH-2.0-OpenSSH_9.2\r\n\r\n")
    handler.hang()


def bad_chunk(handler):
    handler.start_stream(headers={"content-type": reply_to(handler.received)[0].decode()})
    handler.wfile.write(b"not a size\r\n")
    handler.hang()


# Each of these leaves the client without a reply: before any header, and after a 200.
UNANSWERED = {
    "reset": stopping_at(0, "reset"),
    "closed": stopping_at(0),
    "half a head": half_a_head,
    "not HTTP": not_http,
    "HTML": Raw(200, PAGE, HTML),
}
BROKEN_OFF = {
    "reset": stopping_at(0.4, "reset"),
    "cut": stopping_at(0.4),
    "cut, with no framing": stopping_at(0.4, framing="none"),
    "declared too short": lying_by(-0.7),
    "a bad chunk": bad_chunk,
}
