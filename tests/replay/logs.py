"""Writers of small transcripts, and ways to read a replay's JSON."""

import json
from datetime import UTC, datetime

from tests.routing.driver import CAPABLE, START
from tests.support.cli import shunt


def stamp(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


def jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def save(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(jsonl(lines))
    return path


def replayed(*arguments, **options):
    result = shunt("replay", "--json", *arguments, **options)
    assert result.code == 0, result.err
    return result.json


def column(document, key, session=0):
    return [turn[key] for turn in document["sessions"][session]["turns"]]


class ClaudeLog:
    """`fields` go on every line, such as `isSidechain`."""

    def __init__(self, name="one", model=CAPABLE, **fields):
        self.name, self.model, self.fields = name, model, {"sessionId": name, **fields}
        self.lines, self.seconds, self.last = [], 0, None

    def add(self, kind, **fields):
        uuid = f"{self.name}-{len(self.lines)}"
        links = {"uuid": uuid, "parentUuid": self.last, "timestamp": stamp(self.seconds)}
        self.lines.append({"type": kind, **links, **self.fields, **fields})
        self.last = uuid
        return self

    def user(self, content="Fix it.", **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def reply(self, content="Done.", id=None, read=0, written=1000, output=100, **message):
        usage = {
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": output,
        }
        id = id or f"msg-{self.name}-{len(self.lines)}"
        message = {"id": id, "model": self.model, "content": content, "usage": usage, **message}
        return self.add("assistant", message=message)

    def calls(self, calls, **reply):
        for call in calls.split():
            id = f"toolu-{len(self.lines)}"
            self.reply([{"type": "tool_use", "id": id, "name": call.rstrip("!")}], **reply)
            self.user([{"type": "tool_result", "tool_use_id": id, "is_error": "!" in call}])
        return self

    def save(self, path):
        return save(path, self.lines)


class CodexLog:
    def __init__(self, **meta):
        self.lines, self.seconds, self.total = [], 0, 0
        self.add("session_meta", id="0190-b", **meta).add("turn_context", model="gpt-5.5")

    def add(self, kind, **payload):
        self.lines.append({"timestamp": stamp(self.seconds), "type": kind, "payload": payload})
        return self

    def say(self, role):
        content = [{"type": "input_text", "text": "Words."}]
        return self.add("response_item", type="message", role=role, content=content)

    def count(self, input=10_000, cached=0, output=100):
        self.total += input
        last = {"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output}
        info = {"total_token_usage": {"input_tokens": self.total}, "last_token_usage": last}
        return self.add("event_msg", type="token_count", info=info)

    def run(self, exit_code):
        id = f"call-{len(self.lines)}"
        output = f"Process exited with code {exit_code}\nOutput:\nExit code: 7"
        self.add("response_item", type="reasoning")
        self.add("response_item", type="function_call", name="exec_command", call_id=id)
        return self.add("response_item", type="function_call_output", call_id=id, output=output)
