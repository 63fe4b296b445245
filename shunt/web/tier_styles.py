"""Each tier's colour and pattern, which is the same on every page and for every period."""

from collections.abc import Collection, Iterable, Iterator

from shunt.config.table import RouteTable

# The style sheet has t0 to t6. The first four are for a ladder's tiers, from weak to strong.
_STYLES = 7
_BELOW_START, _START, _CEILING, _ABOVE_CEILING, _BETWEEN = range(5)


class TierStyles:
    def __init__(self, table: RouteTable | None, used: Collection[str]) -> None:
        preferred: dict[str, int] = {}
        for name, number in _preferred_styles(table):
            preferred.setdefault(name, number)
        self._order = list(dict.fromkeys([*preferred, *sorted(used)]))
        self._numbers: dict[str, int] = {}
        styled = sorted(self._order, key=lambda name: name not in used)[:_STYLES]
        for name in sorted(styled, key=self._order.index):
            choices = (preferred.get(name, _START), *range(_STYLES))
            self._numbers[name] = next(n for n in choices if n not in self._numbers.values())

    def style(self, tier: str | None) -> str:
        """The name of a CSS class."""
        if tier is None:
            return "t-none"
        return f"t{self._numbers[tier]}" if tier in self._numbers else "t-other"

    def ordered(self, tiers: Iterable[str | None]) -> list[str | None]:
        """Without repeats, and weakest first. Calls with no tier come before all."""
        rank: dict[str | None, int] = {name: place for place, name in enumerate(self._order)}
        return sorted(set(tiers), key=lambda tier: rank.get(tier, -1))


def _preferred_styles(table: RouteTable | None) -> Iterator[tuple[str, int]]:
    """Each tier of the config, with the style that suits its place."""
    for entry in table.entries.values() if table else ():
        if not (entry.router and (tiers := entry.router.ordered_tiers())):
            continue
        start = tiers.index(entry.router.start_tier or tiers[0])
        ceiling = tiers.index(entry.router.ceiling_tier or tiers[-1])
        for level, tier in enumerate(tiers):
            if level <= start:
                yield tier.name, _START if level == start else _BELOW_START
            elif level >= ceiling:
                yield tier.name, _CEILING if level == ceiling else _ABOVE_CEILING
            else:
                yield tier.name, _BETWEEN
