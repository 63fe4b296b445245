"""The tables that say where a model id goes."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from pydantic import Field

from shunt.config.problems import Problem, error, warning
from shunt.config.routers.base import RouterSection
from shunt.config.section import Amount, Name, Names, Positive, Section, Share, Text
from shunt.wire.dialect import Effort
from shunt.wire.ids import plain_id

AuxiliaryKind = Literal["probe", "title_gen", "compaction", "classifier"]

_SUFFIX_FIX = "remove [1m]: shunt strips that suffix before it looks an id up"
_MAX_NAME_CHARS = 100


class ModelLimits(Section):
    """What a model can take, for one that shunt does not know."""

    context_window: Positive | None = None
    """In tokens. A router sends a longer turn to another target."""
    max_output_tokens: Positive | None = None
    """A request for more is lowered to this."""
    vision: bool = True
    """Whether the model reads images."""


class ModelPrice(Section):
    """USD per million tokens, in place of the bundled price."""

    input: Amount
    """For input that is not cached."""
    output: Amount
    """For output."""
    cache_read: Amount | None = None
    """For input read from the cache; by default as input."""
    cache_write: Amount | None = None
    """For input written to the cache; by default as input."""


class Experiment(Section):
    """Serves some sessions with another id, so that `shunt compare` can measure the difference."""

    name: Name
    """What its results are filed under. A new name assigns the sessions again."""
    control: Name
    """The id to compare with: a plain model, or another router."""
    share: Share = 0.2
    """The share of sessions that the control serves."""

    def problems(self) -> Iterator[Problem]:
        if plain_id(self.control) != self.control:
            yield error("control", _SUFFIX_FIX)
        if len(self.name) > _MAX_NAME_CHARS:
            yield error("name", f"is too long; use at most {_MAX_NAME_CHARS} characters")
        if self.share in (0, 1):
            who = "every" if self.share else "no"
            fix = "so nothing can be compared; use a share such as 0.2"
            yield warning("share", f"puts {who} session in the control group, {fix}")


class Entry(Section):
    """A public model id: a plain model, or a router."""

    id: Name
    """The id that clients ask for."""
    display_name: Text | None = None
    """Its name in /v1/models."""
    upstream_model: Annotated[dict[str, Name], Field(min_length=1)] | None = None
    """By upstream name, its id for this model. They fail over in the order of [[upstreams]]."""
    router: RouterSection | None = None
    """Makes this id a router, which picks a target for each turn. Excludes upstream_model."""
    subagents: RouterSection | None = None
    """An overlay that takes the turns which a client delegates to its subagents."""
    experiment: Experiment | None = None
    """Compares this id with a control, on live sessions."""
    limits: ModelLimits = Field(default_factory=ModelLimits)
    price: ModelPrice | None = None

    def router_sections(self) -> dict[str, RouterSection]:
        """Its router and its overlay, by key."""
        both = {"router": self.router, "subagents": self.subagents}
        return {key: section for key, section in both.items() if section}

    def problems(self) -> Iterator[Problem]:
        if self.router and self.upstream_model:
            yield error("upstream_model", "excludes [models.router]; move it to a target's entry")
        if plain_id(self.id) != self.id:
            yield error("id", _SUFFIX_FIX)
        if self.experiment:
            yield from (problem.under("experiment") for problem in self.experiment.problems())


class ExactRoute(Section):
    """Sends one id to an upstream."""

    model: Name
    """The id that clients ask for."""
    provider: Name
    """The name of the upstream."""
    upstream_model: Name | None = None
    """The upstream's id for the model, if that differs."""
    effort: Effort | None = None
    """The reasoning effort to set, in place of the upstream's."""
    service_tier: Name | None = None
    """The service tier to set, in place of the upstream's."""


class PrefixRoute(Section):
    """Sends ids to an upstream by how they start. The longest match wins."""

    prefix: Name
    """The start of the ids."""
    provider: Names
    """The name of the upstream, or several in failover order."""


class Auxiliary(Section):
    """Where a client's housekeeping calls go."""

    target: Name | None = None
    """The model for every kind; by default the router's cheap target."""
    targets: dict[AuxiliaryKind, Name] = Field(default_factory=dict)
    """A model for each kind, in place of target."""
    kinds: list[AuxiliaryKind] = Field(default_factory=lambda: list(get_args(AuxiliaryKind)))
    """The kinds of call to catch."""
    scope: Literal["routers", "all"] = "routers"
    """Catch calls to routers only, or to plain ids too."""

    def target_keys(self) -> dict[str, str]:
        keys = {f"targets.{kind}": target for kind, target in self.targets.items()}
        return {"target": self.target} | keys if self.target else keys

    def target_for(self, kind: AuxiliaryKind, router: RouterSection | None) -> str | None:
        if kind not in self.kinds or not (router or self.scope == "all"):
            return None
        return self.targets.get(kind) or self.target or (router.cheap_target if router else None)
