"""A config with an experiment, and sessions that fall in each of its arms."""

from itertools import count, islice

from shunt.config import paths
from shunt.config_loader import load
from shunt.routing.experiments import assign
from shunt.wire.ids import hashed
from tests.support.turns import HAIKU, OPUS, SONNET

LADDER = f"""
[[models]]
id = "claude-auto"
[models.router]
type = "ladder"
tiers = [
  {{ name = "haiku", target = "{HAIKU}" }},
  {{ name = "sonnet", target = "{SONNET}" }},
  {{ name = "opus", target = "{OPUS}", effort = "high" }},
]
start = "sonnet"
"""


def experiment(control=OPUS, share=0.5, name="trial"):
    return f'[models.experiment]\nname = "{name}"\ncontrol = "{control}"\nshare = {share}\n'


def sessions_in(*, control, number=1):
    """Session ids in that arm of the experiment on claude-auto, in the default config file."""
    table = load(paths.default_config()).table
    ids = (f"session-{index}" for index in count())
    chosen = (id for id in ids if assign(table, "claude-auto", hashed(id)).is_control == control)
    return list(islice(chosen, number))
