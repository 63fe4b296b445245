"""What Codex's agents say to each other, as another API gets it."""

import json

import pytest

from shunt.features.conversation import Features
from shunt.wire import jsonio
from shunt.wire.request import Request
from shunt.wire.responses.inbound import ResponsesInbound


def inbound(payload):
    parts = [{"type": "input_text", "text": "Sender: /root/count\n"}, payload]
    items = [
        {"role": "user", "content": "Fix the bug"},
        {"role": "assistant", "content": "I have asked."},
        {"type": "agent_message", "author": "/root/count", "recipient": "/root", "content": parts},
    ]
    return ResponsesInbound(
        Request(jsonio.split_object(json.dumps({"model": "m", "input": items}).encode()))
    )


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ({"type": "input_text", "text": "That is wrong."}, "That is wrong."),
        ({"type": "encrypted_content", "encrypted_content": "Seven files."}, "Seven files."),
        ({"type": "encrypted_content", "encrypted_content": "gAAAAABo-_c="}, "was left out"),
    ],
)
def test_it_becomes_user_text_that_no_person_typed(payload, expected):
    read = inbound(payload)
    last = json.loads(read.request.encode())["messages"][-1]
    text = last["content"][0]["text"]
    assert (last["role"], expected in text, "gAAAA" in text) == ("user", True, False)
    assert Features.of(read).task.prompt == "Fix the bug"
