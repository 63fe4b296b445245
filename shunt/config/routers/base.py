"""The base classes of the routers' config tables."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator

from shunt.catalog.prices import Price
from shunt.config.problems import Problem, error, warning
from shunt.config.section import Positive, Section, Text
from shunt.wire.jsonio import Json

JUDGE_TIMEOUT_MS = 30_000

Trigger = Literal["every_request", "user_turn", "new_session"]
NEXT_VERDICT: dict[Trigger, str] = {
    "every_request": "on any turn",
    "user_turn": "at a human turn",
    "new_session": "in a new session",
}


def _without_placeholder(prompt: str) -> str:
    if "{{RESPONSE_SCHEMA}}" in prompt:
        raise ValueError("remove {{RESPONSE_SCHEMA}}: the schema is sent beside the prompt")
    return prompt


Prompt = Annotated[Text, AfterValidator(_without_placeholder)]


class Tier(NamedTuple):
    """A model at an effort. With no effort, the request's own or the route's is used."""

    name: str
    target: str
    effort: str | None = None


def two_tiers(*, efficient: str, capable: str) -> list[Tier]:
    return [Tier("efficient", efficient), Tier("capable", capable)]


class RouterSection(Section):
    # It goes in [models.subagents], rather than [models.router].
    is_overlay: ClassVar[bool] = False
    # Its turns count in the shunt_stage_router_* metrics.
    has_stage_metrics: ClassVar[bool] = False

    type: str
    """The algorithm."""
    fallback: bool = False
    """Try another target when the chosen one's whole chain is down or out of quota."""

    def target_keys(self) -> dict[str, str]:
        """The ids that it may serve, by the key that names each."""
        return {}

    def judge_keys(self) -> dict[str, str]:
        return {}

    def ordered_tiers(self) -> list[Tier]:
        """Weakest first. Empty for a router that does not rank its targets."""
        # A router from outside this package may give its (capable, efficient) targets this way.
        pair = method() if callable(method := getattr(self, "tiers", None)) else None
        return two_tiers(capable=pair[0], efficient=pair[1]) if pair else []

    @property
    def cheap_tier(self) -> Tier | None:
        """Serves auxiliary turns, and turns over a spending cap."""
        return next(iter(self.ordered_tiers()), None)

    @property
    def start_tier(self) -> Tier | None:
        """Serves routine work."""
        return self.cheap_tier

    @property
    def ceiling_tier(self) -> Tier | None:
        """The strongest that it picks by itself. Savings are measured against it."""
        return next(reversed(self.ordered_tiers()), None)

    def tier_for(self, target: str | None, name: str | None = None) -> Tier | None:
        """The tier of this target that has the name, or else its weakest."""
        tiers = [tier for tier in self.ordered_tiers() if tier.target == target]
        return next((tier for tier in tiers if tier.name == name), tiers[0] if tiers else None)

    def class_of(self, tier_name: str | None) -> str | None:
        """What the field `tier` says of this tier in JSON, metrics and the ledger."""
        return tier_name

    def substitute_tiers(self, tier_name: str | None) -> list[Tier]:
        """Who serves if this tier cannot, best first. A target without a tier has no name."""
        return [self.tier_for(target) or Tier("", target) for target in self.target_ids]

    def fallback_tiers(self, tier_name: str | None, usable: Iterable[Tier]) -> list[Tier]:
        """Which of the `usable` substitutes to try in an outage."""
        return list(islice(usable, 1))

    def default(self) -> tuple[str | None, str]:
        """The target and source of a turn about which nothing is known."""
        raise NotImplementedError

    def details(self) -> Json:
        """Further fields for `GET /routes`."""
        return {}

    def way_down(self) -> str:
        """For `shunt why`: what takes a session off the capable tier, if the router has one."""
        return ""

    def with_files(self, folder: Path) -> tuple[Self, list[Problem]]:
        """This table, having read any files that it names. Their paths are relative to `folder`."""
        return self, []

    def note_prices(self, price_of: Callable[[str], Price | None]) -> None:
        """Called once the config is resolved, with a way to look up any model id's price."""

    def fingerprint(self) -> str:
        """Changes with any setting. Defaults are left out, so that an upgrade keeps the pins."""
        settings = json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        return hashlib.sha256(settings.encode()).hexdigest()[:12]

    @property
    def target_ids(self) -> list[str]:
        return list(dict.fromkeys(self.target_keys().values()))

    @property
    def judge_ids(self) -> list[str]:
        return list(dict.fromkeys(self.judge_keys().values()))

    @property
    def cheap_target(self) -> str | None:
        return tier.target if (tier := self.cheap_tier) else self.default()[0]


class JudgeBounds(RouterSection):
    judge_timeout_ms: Positive = JUDGE_TIMEOUT_MS
    """The longest that one call to a judge may take."""
    judge_max_response_bytes: Positive = 65_536
    """The largest reply to accept from a judge."""
    max_judge_calls: Positive = 8
    """How often a judge may be asked for one session or subagent."""
    gated_max_bytes: Positive = 8 * 1024 * 1024
    """The largest reply to hold back for a judge."""
    gated_idle_ms: Positive = 60_000
    """The longest silence within a held reply."""
    gated_max_duration_ms: Positive = 600_000
    """The longest that a held reply may take in all."""

    def trigger_problems(
        self, trigger: Trigger, hash_fallback: bool, table: str = ""
    ) -> Iterator[Problem]:
        if hash_fallback and trigger != "new_session":
            fix = 'needs `classify_trigger = "new_session"`; set that, or remove this key'
            yield error("message_hash_fallback", fix).under(table)
        if trigger == "every_request" and "max_judge_calls" not in self.model_fields_set:
            yield warning(
                "classify_trigger",
                '"every_request" spends the default max_judge_calls of 8 at once, and every turn '
                'from the ninth fails open; raise max_judge_calls, or use "user_turn"',
            ).under(table)
