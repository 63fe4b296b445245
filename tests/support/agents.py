"""A client for each API that keeps every reply in its history and answers each call."""

from shunt.wire.message import Accumulator

_PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}}


class _Agent:
    def __init__(self, daemon, stream):
        self._daemon = daemon
        self._stream = stream
        self._history = []

    def say(self, words):
        self._history.append({"role": "user", "content": words})

    def turn(self):
        body = {"model": "claude-auto", "stream": self._stream} | self._fields()
        response = self._daemon.post(body, self.path, {self.session_header: "s"})
        assert response.status == 200, response.body
        self._keep(response)
        return response


class _Messages(_Agent):
    path, session_header = "/v1/messages", "x-claude-code-session-id"

    def _fields(self):
        return {
            "max_tokens": 4000,
            "thinking": {"type": "adaptive"},
            "tools": [{"name": "Read", "input_schema": _PARAMETERS}],
            "messages": self._history,
        }

    def _keep(self, response):
        message = Accumulator()
        for event in response.events:
            message.feed(event)
        content = (message.message() if self._stream else response.json)["content"]
        self._history.append({"role": "assistant", "content": content})
        calls = [block["id"] for block in content if block["type"] == "tool_use"]
        if calls:
            self.say([{"type": "tool_result", "tool_use_id": c, "content": "text"} for c in calls])


class _Responses(_Agent):
    path, session_header = "/v1/responses", "session-id"

    def _fields(self):
        return {
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "reasoning": {"effort": "high", "summary": "auto"},
            "tools": [{"type": "function", "name": "Read", "parameters": _PARAMETERS}],
            "input": self._history,
        }

    def _keep(self, response):
        items = (response.events[-1]["response"] if self._stream else response.json)["output"]
        calls = [item["call_id"] for item in items if item["type"] == "function_call"]
        self._history += items
        self._history += [
            {"type": "function_call_output", "call_id": call, "output": "text"} for call in calls
        ]


class _Chat(_Agent):
    path, session_header = "/v1/chat/completions", "session-id"

    def _fields(self):
        tool = {"type": "function", "function": {"name": "Read", "parameters": _PARAMETERS}}
        return {"reasoning_effort": "high", "tools": [tool], "messages": self._history}

    def _keep(self, response):
        if self._stream:
            message = _joined(choice["delta"] for e in response.events for choice in e["choices"])
        else:
            message = response.json["choices"][0]["message"]
        self._history.append(message)
        self._history += [
            {"role": "tool", "tool_call_id": call["id"], "content": "text"}
            for call in message.get("tool_calls") or ()
        ]


def _joined(deltas):
    message, calls = {"role": "assistant", "content": ""}, {}
    for delta in deltas:
        message["content"] += delta.get("content") or ""
        if details := delta.get("reasoning_details"):
            message.setdefault("reasoning_details", []).extend(details)
        for piece in delta.get("tool_calls") or ():
            call = calls.setdefault(piece.pop("index"), piece)
            if call is not piece:
                call["function"]["arguments"] += piece["function"]["arguments"]
    return message | ({"tool_calls": list(calls.values())} if calls else {})


AGENTS = {"anthropic": _Messages, "responses": _Responses, "chat": _Chat}
