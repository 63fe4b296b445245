"""A small project with tasks, an eval file for it, and a provider that keeps a bill."""

import re
from collections import Counter

import tomlkit

from shunt.config import paths
from tests.support.cli import shunt
from tests.support.repository import Repository
from tests.support.turns import OPUS, SONNET, entry, keyed
from tests.support.upstream import Reply, Usage

AUTO, STRONG, WEAK = "claude-auto", "strong", "weak"
# Dollars for a million tokens of input, output and cache reads.
PRICES = {
    OPUS: (10, 50, 1),
    SONNET: (4, 20, 0.4),
    "gpt-5.5": (8, 40, 0.8),
    "gpt-5-mini": (1, 8, 0.1),
}
USAGE = Usage(1000, 200, 5000)


def cost_of(model):
    tokens = USAGE.input, USAGE.output, USAGE.cache_read
    return sum(count * price for count, price in zip(tokens, PRICES[model], strict=True)) / 1e6


class Provider:
    """Each arm has a key of its own, so the bill is split without shunt's help."""

    def __init__(self, server, kind="anthropic", strong=OPUS, weak=SONNET):
        self.server, self.strong, self.bill = server, strong, Counter()
        self.script = lambda request: Reply("right" if request.model == strong else "wrong")
        server.script = self._answer
        models = {STRONG: (STRONG, strong), WEAK: (WEAK, weak)}
        models |= {"auto-strong": (AUTO, strong), "auto-weak": (AUTO, weak)}
        self.config = "".join(keyed(arm, server, kind, key=arm) for arm in (AUTO, STRONG, WEAK))
        for name, (upstream, model) in models.items():
            price = "price = {{ input = {}, output = {}, cache_read = {} }}\n".format(
                *PRICES[model]
            )
            self.config += entry(name, **{upstream: model}) + price
        self.config += f"""
[[models]]
id = "{AUTO}"
[models.router]
type = "ladder"
tiers = [{{ name = "low", target = "auto-weak" }}, {{ name = "high", target = "auto-strong" }}]
"""
        self.configure()

    def configure(self, more=""):
        paths.default_config().write_text(self.config + more)

    def _answer(self, request):
        if isinstance(answer := self.script(request), Reply) and request.api != "count_tokens":
            self.bill[request.credential] += (
                cost_of(request.model) if request.model in PRICES else 0
            )
            return Reply(answer.text, answer.calls, usage=USAGE)
        return answer


def task_of(request):
    return int(re.search(rb"Put the right word into answer(\d+)", request.body)[1])


class Project:
    """Each task is solved by putting "right" into its file. The history has the solutions."""

    def __init__(self, folder, tasks):
        self.repository = Repository(folder / "checkout")
        self.file = folder / "shunt-eval.toml"
        self.tasks = []
        start = self.repository.commit("Begin", {"README": "A project\n"})
        for number in range(tasks):
            answer, test = f"answer{number}", f"tests/test_{number}.sh"
            prompt = f"Put the right word into {answer}"
            fix = self.repository.commit(
                f"Solve {number}", {answer: "right\n", test: f"grep right {answer}\n"}
            )
            check_files = {"commit": fix, "paths": [test]}
            task = {
                "id": f"task-{number}",
                "commit": start,
                "prompt": prompt,
                "check": f"sh {test}",
            }
            self.tasks.append(task | {"check_files": check_files})
            start = fix

    def write(self, **settings):
        defaults = {"repo": "checkout", "arms": [STRONG, WEAK], "tasks": self.tasks}
        self.file.write_text(tomlkit.dumps(defaults | settings))

    def run(self, *options, max_usd=100):
        return shunt("eval", "run", self.file, "--yes", "--json", "--max-usd", max_usd, *options)


def by_arm(result, field):
    return {arm["arm"]: arm[field] for arm in result.json["arms"]}
