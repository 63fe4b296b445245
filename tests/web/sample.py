"""A team's week in the ledger, in which every name that a user can choose holds markup."""

import json
import random
import time

from shunt.reports import known_evals
from shunt.wire.ids import hashed
from tests.support.experiments import LADDER, experiment
from tests.support.ledger import OPUS, SONNET, record, row

DAY = 86400
FIELDS = ("model", "project", "branch", "client", "reason", "tier", "upstream", "experiment", "arm")
MARKUP = {
    field: f"""</title></script>"'><img class=injected src=x onerror=alert(1)>{{{{7*7}}}}{field}"""
    for field in FIELDS
}
MARKED, LOSING = hashed("marked"), hashed("losing")
CONFIG = f"""{LADDER}{experiment()}
[[models]]
id = '''{MARKUP["model"].replace(" ", "/")}'''
[models.router]
type = "random"
targets = ["{SONNET}", "{OPUS}"]

[budget]
daily_usd = 100000
"""


def usual_rows():
    draw, now = random.Random(0), time.time()
    for number in range(60):
        began = now - 2 * 3600 - (number % 9) * DAY
        for turn in range(3):
            on_opus = turn == 2 and number % 4 == 0
            yield row(
                time=began + turn * 60 + number,
                session=hashed(f"s{number}"),
                client=("ann", "bo")[number % 2],
                project=("payments", "shop", None)[number % 3],
                branch="main",
                target=OPUS if on_opus else SONNET,
                tier_name="opus" if on_opus else "sonnet",
                flip=on_opus,
                cost_usd=draw.uniform(0.1, 1) * (1 + number % 2),
                cheap_tier_usd=0.4,
                billing=("subscription", "key")[number % 2],
                task=1,
                housekeeping=False,
                experiment="trial",
                control=bool(number % 2),
                arm=OPUS if number % 2 else "claude-auto",
            )


def marked_rows():
    fields = {name: MARKUP[name] for name in FIELDS if name != "tier"}
    fields |= {"target": MARKUP["model"], "tier_name": MARKUP["tier"], "off_plan": MARKUP["reason"]}
    fields |= {"session": MARKED, "control": False, "task": 1, "cheap_tier_usd": 1}
    return [row(**fields), row(**fields, agent="a"), row(**fields, status=500, outcome="failed")]


def record_eval(path, arms=("cheap", "strong"), tasks=12):
    runs = [
        {"type": "run", "task": f"t{task}", "arm": arm, "fingerprint": f"{arm}{task}"}
        | {
            "status": "solved" if task % (2 + level) else "unsolved",
            "cost_usd": (1 + task) * (1 + level),
        }
        for level, arm in enumerate(arms)
        for task in range(tasks)
    ]
    plan = {"type": "plan", "format": 1, "arms": arms, "baseline": arms[-1]}
    plan |= {"prompts": {"t0": "A secret prompt"}, "fingerprints": [r["fingerprint"] for r in runs]}
    path.write_text("\n".join(map(json.dumps, [plan, *runs])))
    known_evals.remember(path)
    return path


def record_sample(home):
    (home / "config.toml").write_text(CONFIG)
    losing = row(session=LOSING, time=time.time() - DAY, cost_usd=50, cheap_tier_usd=1)
    record(*usual_rows(), *marked_rows(), losing)
    record_eval(home / "tasks.results.jsonl", (MARKUP["arm"], "strong"))
