"""A Chat Completions reply, read as Messages."""

from dataclasses import dataclass

from shunt.wire import provider_errors
from shunt.wire.api import Destination
from shunt.wire.bridge.reader import PendingBlock, ReplyBuilder, ReplyReader
from shunt.wire.json_values import arguments_text, count_at, object_at, objects_in, string_at
from shunt.wire.jsonio import Json
from shunt.wire.reasoning_state import pack_state
from shunt.wire.request import blocks_of
from shunt.wire.usage import CHAT_COUNTS, tier_usage, usage_from_openai

# The fields for reasoning text that servers also accept back in a request.
REASONING_FIELDS = ("reasoning_content", "reasoning")

_STOP_REASONS = {"length": "max_tokens", "model_length": "max_tokens", "content_filter": "refusal"}
_FAILED = ("error", "insufficient_system_resource")
_DETAIL_TEXTS = ("text", "summary")


@dataclass(eq=False)
class _PartialCall:
    """A call's pieces. Its block cannot start before its name is known."""

    index: int
    id: str = ""
    name: str = ""
    unwritten: str = ""
    pending: PendingBlock | None = None

    def is_repeated_by(self, call_id: str, arguments: str) -> bool:
        """Whether a piece repeats this complete call, which must not run twice."""
        if not (call_id and call_id == self.id and self.pending):
            return False
        return self.pending.is_whole_call and arguments == self.pending.text

    def is_followed_by(self, call_id: str, arguments: str) -> bool:
        """Whether a piece that names a tool starts another call."""
        if call_id and self.id and call_id != self.id:
            return True
        is_whole = bool(self.pending and self.pending.is_whole_call)
        return is_whole and arguments.lstrip().startswith("{")


class ChatReader(ReplyReader):
    def __init__(self, dest: Destination, reply: ReplyBuilder | None = None) -> None:
        super().__init__(dest, reply)
        self._finish_reason = ""
        self._stopped_at = ""
        self._thinking: PendingBlock | None = None
        # What must be sent back with the reasoning: the `field` that the text came in, OpenRouter's
        # `details`, and Gemini's `extras`, keyed by the position of their call.
        self._state: Json = {}
        self._calls: list[_PartialCall] = []

    def _read_event(self, event: Json) -> None:
        choices = (each for each in objects_in(event.get("choices")) if not count_at(each, "index"))
        choice = next(choices, None)
        self._read_usage(event, choice or {})
        if provider_errors.is_error(event):
            self._fail(event, event)
        elif choice is not None:
            self._read_choice(event, choice)

    def _read_usage(self, event: Json, choice: Json) -> None:
        # Moonshot puts it in the choice, and Groq in a field of its own.
        for holder in (choice, object_at(event, "x_groq"), event):
            if usage := object_at(holder, "usage"):
                self._reply.add_usage(usage_from_openai(usage, CHAT_COUNTS))
        self._reply.add_usage(tier_usage(event))

    def _read_whole(self, body: Json) -> None:
        self._read_event(body)
        if not self._reply.ended:
            self._read_end(announced=True)

    def _read_end(self, announced: bool) -> None:
        # The finish reason is not the end: usage follows it, and so can an error.
        if not (self._reply.begun and (announced or self._finish_reason)):
            return
        for call in self._calls:
            self._open_call(call)
        self._end_thinking()
        self._reply.finish(_STOP_REASONS.get(self._finish_reason), self._stopped_at)

    def _read_choice(self, event: Json, choice: Json) -> None:
        self._begin(event)
        delta = object_at(choice, "delta") or object_at(choice, "message")
        self._read_reasoning(delta)
        for part in blocks_of(delta.get("content")):
            for reasoning in blocks_of(part.get("thinking")):
                self._add_thinking(string_at(reasoning, "text"))
            self._add_text(string_at(part, "text"))
        if refusal := string_at(delta, "refusal"):
            self._reply.refused = True
            self._add_text(refusal)
        for position, piece in enumerate(objects_in(delta.get("tool_calls"))):
            self._read_call(piece, position)
        self._finish_reason = string_at(choice, "finish_reason") or self._finish_reason
        # vLLM reports which stop sequence matched.
        self._stopped_at = string_at(choice, "stop_reason") or self._stopped_at
        if choice.get("error") or self._finish_reason in _FAILED:
            self._fail(event, {"error": choice.get("error")})

    def _read_reasoning(self, delta: Json) -> None:
        details = objects_in(delta.get("reasoning_details"))
        for detail in details:
            _add_detail(self._state.setdefault("details", []), detail)
        # A server that uses several of these fields puts the same text in each.
        for name in REASONING_FIELDS:
            if text := string_at(delta, name):
                self._state["field"] = name
                self._add_thinking(text)
                return
        for detail in details:
            self._add_thinking(string_at(detail, "text") or string_at(detail, "summary"))

    def _add_thinking(self, text: str) -> None:
        if text:
            self._thinking = self._thinking or self._reply.open_thinking()
            self._reply.write(self._thinking, text)

    def _add_text(self, text: str) -> None:
        if text:
            self._end_thinking()
            self._reply.add_text(text)

    def _end_thinking(self) -> None:
        # State without text gets a block only if calls depend on it, because clients treat the last
        # block of a reply without calls as the answer.
        if self._thinking or (self._state and self._calls):
            block = self._thinking or self._reply.open_thinking()
            self._reply.close(block, pack_state(self._dest.account_id, self._state))
            self._thinking, self._state = None, {}

    def _read_call(self, piece: Json, position: int) -> None:
        index = count_at(piece, "index") if "index" in piece else position
        call_id = string_at(piece, "id")
        function = object_at(piece, "function") or object_at(piece, "custom")
        name = string_at(function, "name")
        arguments = arguments_text(function.get("arguments"))
        call = self._call_at(index, call_id)
        if call and name and call.is_repeated_by(call_id, arguments):
            return
        if call is None or (name and call.is_followed_by(call_id, arguments)):
            call = _PartialCall(index)
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        if extra := object_at(piece, "extra_content"):
            self._state.setdefault("extras", {})[str(self._calls.index(call))] = extra
        call.unwritten += arguments
        if call.name:
            self._open_call(call)

    def _call_at(self, index: int, call_id: str) -> _PartialCall | None:
        """Match by index and by id, since servers may repeat or omit either."""
        candidates = [call for call in self._calls if call.index == index]
        named = [call for call in candidates if call_id and call.id == call_id]
        return next(reversed(named or candidates), None)

    def _open_call(self, call: _PartialCall) -> None:
        if call.pending is None:
            self._end_thinking()
            call.pending = self._reply.open_call(call.id, call.name)
        self._reply.write(call.pending, call.unwritten)
        call.unwritten = ""


def _add_detail(details: list[Json], piece: Json) -> None:
    """Join the fragments of one detail: its signature is good only for the whole text."""
    last = details[-1] if details else None
    same = last and all(last.get(name) == piece.get(name) for name in ("type", "index"))
    if last is None or not same or "data" in piece:
        details.append(dict(piece))
        return
    for name, value in piece.items():
        if name in _DETAIL_TEXTS:
            last[name] = string_at(last, name) + string_at(piece, name)
        elif value:
            last[name] = value
