"""The time that the ladder takes to read texts made to slow it down, as they double in size.

python -m benchmarks.hostile_text
"""

import json
import time

from shunt.config.routers.tools import ToolSemantics
from shunt.features import prompts
from shunt.features.conversation import Features
from shunt.wire import jsonio
from shunt.wire.messages_api import MessagesInbound
from shunt.wire.request import Request

MEGABYTES = (2, 4, 8)
UNITS = (
    *(" ", "\n", "\\", '"', "`", "1 ", "a", "<a-", "$(", "a|", "<<E\n", "ultrathink_", "still "),
    *("<system-reminder>", "<system-reminder>Plan mode </system-reminder>", "FAILED 1 failed, "),
)


def conversation(place: str, text: str) -> list[dict]:
    texts = {"prompt": "Go on", "command": "pytest | tail", "output": "1 failed"} | {place: text}
    call = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": texts["command"]}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": texts["output"]}
    return [
        {"role": "user", "content": texts["prompt"]},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]


def milliseconds(place: str, text: str) -> float:
    body = json.dumps({"messages": conversation(place, text)}).encode()
    features = Features.of(MessagesInbound(Request(jsonio.decode(body, jsonio.Fields))))
    assert features.results == 1
    start = time.process_time()
    prompt = features.task.prompt
    features.read_history()
    features.reports(0, ToolSemantics().categories())
    for read in (prompts.tags_at_ends, prompts.says_ultrathink, prompts.is_correction):
        read(prompt)
    return (time.process_time() - start) * 1000


def main() -> None:
    milliseconds("output", "The first call loads the parser")
    print(f"{'The slowest text, in ms':24}", *(f"{size:5} MB" for size in MEGABYTES))
    for place in ("output", "command", "prompt"):
        slowest = [
            max(milliseconds(place, unit * (size * 10**6 // len(unit))) for unit in UNITS)
            for size in MEGABYTES
        ]
        print(f"{place:24}", *(f"{taken:8.1f}" for taken in slowest))


if __name__ == "__main__":
    main()
