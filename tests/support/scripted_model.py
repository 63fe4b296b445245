"""A script for whole sessions, which reports usage as a provider with a prompt cache does."""

import shlex
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tests.support.fake.prompt_cache import PromptCache, get_effective_effort
from tests.support.upstream import Reply, Request

_TEST = """\
import os, unittest

class Done(unittest.TestCase):
    def test_done(self):
        self.assertTrue(os.path.exists("done.txt"))
"""

Step = Reply | Callable[[Request], Reply]


def calls(tool: str, **arguments: object) -> Reply:
    return Reply("Next.", [(tool, arguments)], thinking=f"Try {tool}.")


def failing_test(folder: Path) -> str:
    """A command whose test fails, with exit code 0, until `folder` has a done.txt."""
    (folder / "test_done.py").write_text(_TEST)
    return f"{shlex.quote(sys.executable)} -m unittest test_done 2>&1 | tail -8"


class ScriptedModel:
    """Answers the main agent's turns with its `steps`. Several upstreams can share one."""

    def __init__(self, *steps: Step) -> None:
        self.steps = deque(steps)
        self.turns: list[Request] = []
        # Stands for a long history, which makes a cache dear to rewrite.
        self.extra_tokens = 0
        self._cache = PromptCache()

    @property
    def served(self) -> list[tuple[str, str | None]]:
        return [(turn.model, get_effective_effort(turn)) for turn in self.turns]

    def __call__(self, request: Request) -> Reply:
        if not request.json.get("tools"):
            return Reply('{"title": "A task"}')
        self.turns.append(request)
        step = self.steps.popleft()
        reply = step if isinstance(step, Reply) else step(request)
        return replace(reply, usage=self._cache.compute_usage(request, self.extra_tokens))
