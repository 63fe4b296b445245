"""Requests shaped like Claude Code's, which Sonnet 4.6 cannot take without fitting."""

import json
import random
from collections.abc import Iterator
from itertools import count

MODEL = "claude-auto"
_TOOLS = ("Read", "Grep", "Bash", "Edit", "Write", "Glob", "Agent", "WebFetch", "TodoWrite")
_CODE = (
    'def load(path: str) -> dict[str, list[int]]:\n    """Read it — or {} if "missing"."""\n',
    '    return {name: [int(n) for n in row.split(",")] for name, row in rows(path)}\n',
    "if (user && user.roles.includes('admin')) { audit.log(`grant ${user.id}`); }\n",
    "tests/test_orders.py::test_refund_is_idempotent PASSED                     [ 42%]\n",
)
_COMMANDS = (
    "cd api && uv run pytest -q tests/test_module_{}.py 2>&1 | tail -30",
    "git status --short && grep -rn 'def load' src/module_{}.py",
    "python - <<'END'\nfrom src import module_{}\nprint(dir())\nEND",
)
_PROSE = "Prefer a small change that a reviewer can follow, and run the tests after it. "
_MARKER = {"cache_control": {"type": "ephemeral"}}
_TURNS_PER_PROMPT = 12


def agent_turn(size: int) -> bytes:
    """About `size` bytes: 40 KB of tools and instructions, then 3 KB for each tool call."""
    return next(session_turns(size))


def session_turns(size: int) -> Iterator[bytes]:
    """From a turn of `size` bytes on. Each adds a call, and moves the cache marker to its end."""
    body = {
        "model": MODEL,
        "messages": [],
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1.358;"},
            {"type": "text", "text": _PROSE * 170, **_MARKER},
        ],
        "tools": [_tool(name) for name in _TOOLS],
        "max_tokens": 32000,
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "xhigh"},
        "stream": True,
    }
    written = len(_encode(body))
    for messages in _history():
        body["messages"] += messages
        if (written := written + len(_encode(messages))) >= size:
            last = messages[-1]["content"][-1]
            last |= _MARKER
            yield _encode(body)
            del last["cache_control"]


def _encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _tool(name: str) -> dict:
    properties = {key: {"type": "string", "description": _PROSE} for key in ("path", "text", "why")}
    schema = {"type": "object", "properties": properties, "required": ["path"]}
    return {"name": name, "description": _PROSE * 34, "input_schema": schema}


def _history() -> Iterator[list[dict]]:
    draw = random.Random(0)
    for turn in count():
        opening = []
        if turn % _TURNS_PER_PROMPT == 0:
            opening = [
                {"role": "user", "content": [{"type": "text", "text": _PROSE * 2}]},
                {"role": "system", "content": [{"type": "text", "text": _PROSE * 3}]},
            ]
        name, call_id = draw.choice(_TOOLS[:5]), f"toolu_{turn:024}"
        arguments = {"path": f"src/module_{turn}.py", "text": "".join(draw.choices(_CODE, k=3))}
        if name == "Bash":
            arguments["command"] = draw.choice(_COMMANDS).format(turn)
        reply = [
            {"type": "text", "text": _PROSE * 2},
            {"type": "tool_use", "id": call_id, "name": name, "input": arguments},
        ]
        output = "".join(draw.choices(_CODE, k=1 + int(draw.expovariate(1 / 26))))
        result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        yield [
            *opening,
            {"role": "assistant", "content": reply},
            {"role": "user", "content": [result]},
        ]
