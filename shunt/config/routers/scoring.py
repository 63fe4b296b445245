"""What the cluster and prefill routers' tables share."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec

from shunt.catalog.prices import Price
from shunt.config.paths import expanded
from shunt.config.routers.base import RouterSection
from shunt.config.section import Amount
from shunt.config.trained import Checkpoint, Trained, TrainedModel, parse


class ScoringSection(RouterSection):
    """A router that scores each target for the user's latest prompt."""

    cost_weight: Amount = 0.1
    """The gain in expected score that the costliest target needs over the cheapest."""
    classify_trigger: Literal["user_turn", "new_session"] = "user_turn"
    """Decide at each human turn, or once for a session."""
    switch_margin: Amount = 0.05
    """The lead that another target needs to take a session over."""

    @property
    def trained(self) -> TrainedModel | Checkpoint | None:
        """What its file from `shunt train` holds, once `with_files` has read that."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        return f"{super().fingerprint()}{zlib.crc32(msgspec.json.encode(self.trained)):08x}"


def costs_of(prices: Mapping[str, Price | None], means: Mapping[str, float]) -> Mapping[str, float]:
    """By target. If any price is unknown, the mean scores in training stand in for all of them."""
    costs = {target: price.blended for target, price in prices.items() if price}
    return costs if len(costs) == len(prices) else means


def read_trained(folder: Path, name: str, shape: type[Trained]) -> Trained:
    """Raises `ValueError`, with the cause for a config error."""
    try:
        return parse((folder / expanded(name)).read_bytes(), shape)
    except (OSError, ValueError) as failure:
        raise ValueError(f"cannot use {name}: {getattr(failure, 'strerror', failure)}") from None
