"""A stand-in agent: asks its model, and writes the reply to the file that its prompt ends in."""

import json
import os
import sys
from http.client import HTTPConnection

prompt = os.environ["SHUNT_EVAL_PROMPT"]
tools = [{"name": "Edit", "input_schema": {"type": "object"}}]
body = {"model": os.environ["ANTHROPIC_MODEL"], "max_tokens": 2000, "tools": tools}
body["messages"] = [{"role": "user", "content": prompt}]
headers = {"anthropic-version": "2023-06-01", "x-claude-code-session-id": str(os.getpid())}
for _ in range(int(sys.argv[1]) if sys.argv[1:] else 1):
    connection = HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    connection.request("POST", "/v1/messages", json.dumps(body), headers)
    if "error" in (reply := json.load(connection.getresponse())):
        sys.exit(reply["error"]["message"])
with open(prompt.split()[-1], "w") as file:  # noqa: PTH123
    file.write(reply["content"][0]["text"])
