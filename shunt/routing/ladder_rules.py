"""The ladder's rules: from a session's pin and what is new, to the tier that serves and why."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from shunt.catalog.cache import SessionCache
from shunt.catalog.claude import family_or_id
from shunt.config.routers.ladder import Ladder
from shunt.config.table import RouteTable
from shunt.features import prompts
from shunt.features.text_ends import excerpt_of
from shunt.labels import Source
from shunt.quota import Window
from shunt.routing import ladder_reasons as reasons
from shunt.routing.eligibility import why_ineligible
from shunt.routing.ladder_progress import Changes, Progress
from shunt.routing.payback import payback
from shunt.routing.turn import Turn

# The turns to spend on a tier after a first return to it. Each further return doubles them.
_DWELL_AFTER_RETURN = 4
_MAX_RETURNS = 16
# A longer prompt is taken for a larger task, which is worth writing more into the cache again.
_REWRITTEN_TOKENS_PER_WORD = 40_000

# A tier's place in the ladder, from 0.
Level = Annotated[int, Meta(ge=0)]


class Pin(Struct, frozen=True):
    level: Level
    # The tier that this task's prompt asked for. It serves, and `level` waits for the next task.
    asked: Level | None = None
    # Where it will come down to, once no check is failing and the cache rewrite pays.
    bound_for: Level | None = None
    # Why this task has climbed, or would have but for the ceiling.
    climbed: Source | None = None
    # The turns since it last climbed.
    dwell: int = 0
    # The highest tier that it has climbed to, and how often it has had to climb back to one.
    highest: int = -1
    returns: Annotated[int, Meta(ge=0, le=_MAX_RETURNS)] = 0
    progress: Progress = Progress()

    @property
    def serving(self) -> int:
        return self.level if self.asked is None else self.asked


class Situation(NamedTuple):
    config: Ladder
    table: RouteTable
    turn: Turn
    changes: Changes
    cache: SessionCache

    @property
    def excerpt(self) -> str | None:
        return excerpt_of(self.changes.queued or self.turn.features.task.prompt) or None

    def name_of(self, level: int) -> str:
        return self.config.tiers[level].name

    def scarce_window(self) -> Window | None:
        """Of the subscription's windows that call for conserving, the first to run out."""
        threshold, quota = self.table.quota.conserve_at, self.turn.quota
        if not quota or threshold >= 1:
            return None
        config = self.config
        upper = config.tiers[
            config.start_level + 1 : max(config.ceiling_level, config.plan_level) + 1
        ]
        limited = {
            None,
            *(family_or_id(self.table.resolve(t.target).chain[0].model) for t in upper),
        }
        scarce = [
            window
            for window in quota.windows
            if window.runs_out
            and window.used >= threshold
            and window.only in limited
            # Once one model is out of quota, the others are no scarcer for it.
            and not (window.only and window.spent)
        ]
        return min(scarce, key=lambda window: window.runs_out or 0, default=None)

    def first_fitting(self, level: int) -> int:
        """The tier that really serves this one's turns: the next up, if the turn does not fit."""
        for at, tier in enumerate(self.config.tiers[level:], level):
            if not why_ineligible(self.table.resolve(tier.target), self.turn.needs):
                return at
        return level


class Move(NamedTuple):
    pin: Pin
    source: Source
    reason: str
    excerpt: str | None = None
    # Another `payback_turns` could have changed it.
    weighed_payback: bool = False


def next_move(pin: Pin, progress: Progress, now: Situation) -> Move:
    config, changes, before = now.config, now.changes, pin
    # Only plan mode holds it above the ceiling.
    level = min(pin.level, config.ceiling_level)
    pin = replace(pin, level=level, dwell=pin.dwell + 1, progress=progress)
    if changes.new_task:
        pin = replace(pin, asked=None, bound_for=config.start_level, climbed=None)
    elif changes.plan_ended or ((changes.fixed or changes.compacted) and pin.climbed):
        execute = config.execute_level
        pin = replace(pin, bound_for=config.start_level if execute is None else execute)
    for typed in (changes.prompt, changes.queued):
        if (asked := _level_asked_for(typed, config)) is not None:
            pin = replace(pin, asked=asked)
    move = next(filter(None, (rule(pin, now) for rule in _RULES)))
    if (window := now.scarce_window()) and (conserved := _conserve(move, before, window, now)):
        return conserved
    if move.source is Source.STEADY and move.pin.level != before.serving:
        only = "plan mode" if before.asked is None else "the prompt that asked for it"
        return move._replace(reason=f"The {now.name_of(before.serving)} tier was only for {only}")
    return move


def _conserve(move: Move, before: Pin, window: Window, now: Situation) -> Move | None:
    """The move without its climb. A task that is above `start` already finishes there."""
    start, pin = now.config.start_level, move.pin
    highest = start if now.changes.new_task else max(start, before.level)
    struggles = pin.climbed and pin.bound_for is None and move.source is Source.STEADY
    if pin.level > highest:
        # The climb did not happen, so it must not slow a later way down.
        pin = replace(pin, level=highest, highest=before.highest, returns=before.returns)
    elif not (struggles and pin.level == start < now.config.ceiling_level):
        return None
    if move.source is Source.ASKED:
        return move._replace(pin=pin)
    reason = f"Conserving on {now.name_of(pin.level)}: {window.describe(now.turn.time)}"
    return Move(pin, Source.QUOTA, reason, weighed_payback=move.weighed_payback)


def _asked(pin: Pin, now: Situation) -> Move | None:
    if pin.asked is None:
        return None
    return Move(pin, Source.ASKED, f"The prompt asked for {now.name_of(pin.asked)}", now.excerpt)


def _plan(pin: Pin, now: Situation) -> Move | None:
    if not pin.progress.planning:
        return None
    pin = replace(pin, level=max(pin.level, now.config.plan_level), bound_for=None)
    return Move(pin, Source.PLAN, "The client is in plan mode", now.excerpt)


def _correction(pin: Pin, now: Situation) -> Move | None:
    task, failing = now.turn.features.task, now.changes.left_failing
    # A session's first prompt has no result to correct.
    prompt = now.changes.prompt if task.replies_before or task.summarised else ""
    typed = filter(None, (prompt, now.changes.queued))
    if any(prompts.is_correction(text, now.config.corrections) for text in typed):
        reason = "The prompt says that the last result was wrong"
    elif prompt and task.after_interruption and failing and failing.check:
        reason = (
            f"The last task was interrupted while {reasons.check_name(failing.check)} was failing"
        )
    else:
        return None
    # With no session, this rule applies on all of the task's turns, so it adds the later climbs.
    steps = 1 if now.turn.session else 1 + len(now.changes.crossings)
    return _climb(Move(pin, Source.CORRECTION, reason, now.excerpt), steps, now)


def _struggle(pin: Pin, now: Situation) -> Move | None:
    if not (crossings := now.changes.crossings):
        return None
    # With no session, no earlier turn has recorded that `execute` took over.
    if not now.turn.session and (executing := _execute(pin, now)):
        pin = executing.pin
    reason, excerpt = reasons.of_struggle(crossings[-1]), now.changes.last_failed_command
    return _climb(Move(pin, Source.STRUGGLE, reason, excerpt or now.excerpt), len(crossings), now)


def _execute(pin: Pin, now: Situation) -> Move | None:
    if (level := now.config.execute_level) is None or pin.climbed or not pin.progress.edited:
        return None
    pin = replace(pin, level=level, bound_for=None)
    return Move(pin, Source.EXECUTE, "The task's first edit has succeeded")


def _back_up_to_start(pin: Pin, now: Situation) -> Move | None:
    """Only `execute` can have left the session below `start`."""
    config, turn = now.config, now.turn
    if not (now.changes.new_task and pin.level < config.start_level):
        return None
    cache_key = turn.route_to(config.start_tier, now.table).cache.key
    rewritten = now.cache.next_turn(cache_key, turn.time).cache_write
    if prompts.word_count(turn.features.task.prompt) <= rewritten // _REWRITTEN_TOKENS_PER_WORD:
        return Move(pin, Source.STEADY, "The prompt asks too little to be worth a cache rewrite")
    pin = replace(pin, level=config.start_level)
    return Move(pin, Source.RECOVERED, "A new task begins", now.excerpt)


def _come_down(pin: Pin, now: Situation) -> Move | None:
    if pin.bound_for is None or pin.bound_for >= pin.level or pin.progress.struggle.failing:
        return None
    tiers, is_free = now.config.ordered_tiers(), now.changes.compacted
    upper, level = tiers[pin.level], now.first_fitting(pin.bound_for)
    if level >= pin.level:
        return Move(pin, Source.STEADY, f"Staying on {upper.name}: the turn fits no lower tier")
    dwell = _DWELL_AFTER_RETURN << (pin.returns - 1) if pin.returns else 0
    within = now.config.payback_turns / (1 + pin.returns)
    cost = payback(now.cache, now.table, upper, tiers[level], within, now.turn)
    # The dwell time protects the upper tier's cache, so it ends when that cache expires.
    if pin.dwell < dwell and not is_free and cost.source is not Source.CACHE_COLD:
        obstacle = f"it has had to climb back, and has served {pin.dwell} of {dwell} turns there"
    elif cost.source or is_free:
        down = replace(pin, level=level, climbed=None)
        return Move(
            down, Source.RECOVERED, reasons.of_descent(now.changes, cost), weighed_payback=True
        )
    else:
        obstacle = cost.reason
    return Move(pin, Source.STEADY, f"Staying on {upper.name}: {obstacle}", weighed_payback=True)


def _steady(pin: Pin, now: Situation) -> Move:
    struggle = pin.progress.struggle
    if pin.climbed or pin.level > now.config.start_level:
        reason = f"Staying on {now.name_of(pin.level)}: {reasons.of_staying(struggle, pin.climbed)}"
        return Move(pin, Source.STEADY, reason)
    return Move(pin, Source.STEADY, reasons.of_routine(struggle))


# The first that gives a move decides.
_RULES: tuple[Callable[[Pin, Situation], Move | None], ...] = (
    _asked,
    _plan,
    _correction,
    _struggle,
    _execute,
    _back_up_to_start,
    _come_down,
    _steady,
)


def _level_asked_for(typed: str, config: Ladder) -> int | None:
    for name in prompts.tags_at_ends(typed):
        if (level := config.level_of(name)) is not None:
            return level
    return config.plan_level if prompts.says_ultrathink(typed) else None


def _climb(move: Move, steps: int, now: Situation) -> Move:
    pin = replace(move.pin, bound_for=None, climbed=move.source)
    level = min(now.first_fitting(pin.level) + steps, now.config.ceiling_level)
    if level == pin.level:
        return Move(pin, move.source, f"{move.reason}; {now.name_of(level)} is the ceiling")
    returns = min(pin.returns + (level <= pin.highest), _MAX_RETURNS)
    up = replace(pin, level=level, dwell=0, highest=max(level, pin.highest), returns=returns)
    return move._replace(pin=up)
