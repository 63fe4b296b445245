"""Configs with a judge, and its verdicts."""

import json

from tests.support.turns import OPUS, SONNET, STAGE, entry, keyed
from tests.support.upstream import Reply

ROUTER = '[[models]]\nid = "claude-auto"\n[models.router]\n'
TARGETS = f'classifier_target = "judge"\nstrong_target = "{OPUS}"\nweak_target = "{SONNET}"\n'

CAPABILITY = (
    f'{ROUTER}type = "llm_classifier"\nmode = "capability"\n{TARGETS}base_threshold = 0.5\n'
)
ESCALATION = f'{ROUTER}type = "llm_classifier"\nmode = "escalation"\n{TARGETS}'
ADVISOR = f'{ROUTER}type = "advisor"\nexecutor_target = "{SONNET}"\nadvisor_target = "judge"\n'
JUDGED_STAGE = STAGE + 'classifier = { target = "judge" }\n'
COMPOSITE = f"""{ROUTER}type = "composite"
classifier = {{ target = "judge", base_threshold = 0.5, classify_trigger = "user_turn" }}
stage = {{ capable_target = "{OPUS}", efficient_target = "{SONNET}", capable_hold_turns = 1 }}
"""
GROUPS = f"""type = "llm_classifier"
mode = "custom"
default_target = "easy"
prompt = "Sort the task."
response_schema = '''{{"type": "object", "required": ["pick"], "properties": {{"pick": {{
  "type": "object", "required": ["group"],
  "properties": {{
    "group": {{"enum": ["easy", "hard"]}}, "why": {{"type": "string", "maxLength": 9}}
  }}
}}}}}}'''
policy = {{ type = "target_selector", selector = "/pick/group" }}
models.judge = ["judge"]
models.any = ["{OPUS}", "{SONNET}"]
models.hard = ["{OPUS}"]
models.easy = ["{SONNET}"]
"""
CUSTOM = ROUTER + GROUPS


def with_judge(config, server, kind="anthropic", model="claude-haiku-4-5"):
    return config + keyed("bench", server, kind) + entry("judge", bench=model)


def chance(p_solve, boundary="supported"):
    return Reply(json.dumps({"crux": "x", "capability_boundary": boundary, "p_solve": p_solve}))


def escalate(wanted):
    return Reply(json.dumps({"escalate": wanted, "reason": "x"}))
