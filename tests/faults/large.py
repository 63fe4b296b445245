"""The largest bodies below the limits, in the shapes that cost the most to read."""

import json

from tests.faults.kinds import body_for

BYTES = 32 * 1024 * 1024 - 4096
VALUES = 999_000
_HOLE = "@hole@"


def filled(body, filling):
    return json.dumps(body).encode().replace(json.dumps(_HOLE).encode(), filling)


def _text(unit, start=b""):
    def make(api, model):
        text = b'"%b%b"' % (start, unit * (BYTES // len(unit)))
        return filled(body_for(api, model, _HOLE), text)

    return make


def _list(item, values):
    return b"[%b]" % b",".join([item] * (VALUES // values))


def _history(api, model, items):
    return filled(
        body_for(api, model, **{"input" if api == "responses" else "messages": _HOLE}), items
    )


def _messages(api, model):
    pair = b'{"role":"user","content":"ab"},{"role":"assistant","content":"ab"}'
    return _history(api, model, _list(pair, 6))


def _call(api, name, arguments="{}"):
    if api == "responses":
        return {"type": "function_call", "call_id": name, "name": "f", "arguments": arguments}
    if api == "chat":
        call = {"id": name, "function": {"name": "f", "arguments": arguments}}
        return {"role": "assistant", "tool_calls": [call]}
    return {"role": "assistant", "content": [{"type": "tool_use", "id": name, "name": "f"}]}


def _result(api, name):
    if api == "responses":
        return {"type": "function_call_output", "call_id": name}
    if api == "chat":
        return {"role": "tool", "tool_call_id": name}
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": name}]}


def _results_in_reverse(api, model):
    names = [f"c{number}" for number in range(60_000)]
    items = [*(_call(api, name) for name in names), *(_result(api, n) for n in reversed(names))]
    return _history(api, model, json.dumps(items).encode())


def _values_in_arguments(api, model):
    arguments = (b'{"a":%b}' % _list(b"{}", 1)).decode()
    return _history(
        api, model, json.dumps([_call(api, f"c{n}", arguments) for n in range(11)]).encode()
    )


def _tools(api, model):
    tools = b",".join(b'{"type":"function","name":"t%d"}' % n for n in range(VALUES // 3))
    return filled(body_for(api, model, tools=_HOLE), b"[%b]" % tools)


SHAPES = {
    "text": _text(b"word "),
    # One such character makes Python store the whole string at four bytes a character.
    "wide text": _text(b"word ", "\N{ROCKET}".encode()),
    "escapes": _text(b"\\\\", b"\\ud83d"),
    "lone surrogates": _text(b"\\ud83d"),
    "empty messages": lambda api, model: _history(api, model, _list(b"{}", 2)),
    "numbers": lambda api, model: _history(api, model, _list(b"11", 1)),
    "short messages": _messages,
    "empty blocks": lambda api, model: filled(body_for(api, model, _HOLE), _list(b"{}", 2)),
    "tools": _tools,
    "results in reverse": _results_in_reverse,
    "values in arguments": _values_in_arguments,
}
