"""Anthropic's Messages API, which needs no translation."""

from collections.abc import Mapping
from typing import ClassVar

from shunt.wire import jsonio, sse
from shunt.wire.api import WHOLE_HISTORY, Kind
from shunt.wire.efforts import RequestedEfforts, read_message_efforts
from shunt.wire.errors import ApiError
from shunt.wire.ids import unique_reply_id
from shunt.wire.json_values import object_at
from shunt.wire.jsonio import Fields, Json
from shunt.wire.message import error_event
from shunt.wire.request import Request


class MessagesReader:
    def __init__(self, renames: bool = False) -> None:
        """With `renames`, the reply gets a unique id in place of the upstream's."""
        self._renames = renames

    def feed(self, data: bytes) -> list[Json]:
        event = jsonio.decode_or(data, Json, {})
        if event.get("type") == "message_start":
            self._rename(object_at(event, "message"))
        return [event] if isinstance(event.get("type"), str) else []

    def end(self) -> list[Json]:
        return []

    def whole(self, body: bytes) -> Json:
        message: Json = jsonio.decode(body, Json)
        self._rename(message)
        return message

    def _rename(self, message: Json) -> None:
        if self._renames and "content" in message:
            message["id"] = f"msg_{unique_reply_id(message.get('id'))}"


class MessagesWriter:
    def __init__(self, model: str) -> None:
        self._model = model

    def feed(self, event: Json) -> bytes:
        match event:
            case {"type": "message_start", "message": dict(message)}:
                event = event | {"message": message | {"model": self._model}}
        return sse.event(event)

    def whole(self, message: Json) -> bytes:
        return jsonio.encode(message | {"model": self._model})


class MessagesInbound:
    kind: ClassVar[Kind] = "anthropic"

    def __init__(self, body: Request) -> None:
        self.request = body
        self.continues = (self.request.get("thread", Json) or {}).get("type") == "continue"
        self.dropped: list[str] = []

    @staticmethod
    def identify(headers: Mapping[str, str]) -> tuple[str | None, str | None]:
        return headers.get("x-claude-code-session-id"), headers.get("x-claude-code-agent-id")

    @staticmethod
    def error_body(status: int, message: str) -> bytes:
        return jsonio.encode(error_event(status, message))

    def read_efforts(self) -> RequestedEfforts:
        return read_message_efforts(self.request)

    def check_translatable(self) -> None:
        if self.continues:
            raise ApiError(400, WHOLE_HISTORY)

    def release(self) -> None:
        self.request.release()

    def writer(self, created: int = 0) -> MessagesWriter:
        return MessagesWriter(self.request.get("model"))

    def ping(self) -> bytes:
        return sse.event({"type": "ping"})

    def restore(self, data: bytes) -> bytes:
        """Put the requested model id back into a reply or SSE payload. Nothing else changes."""
        if b'"model"' not in data:
            return data
        model = self.request.fields["model"]
        fields = jsonio.decode_or(data, Fields, {})
        match jsonio.decode_or(fields.get("type"), str, None):
            case "message_start" if "message" in fields:
                message = fields["message"] = jsonio.decode_or(fields["message"], Fields, {})
            case "message" | None:
                message = fields
            case _:
                return data
        if message.get("model", model) == model:
            return data
        message["model"] = model
        return jsonio.encode(fields)
