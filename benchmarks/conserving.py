"""Count the turns that a metered subscription serves on a heavy day, with and without conserving.

    python -m benchmarks.conserving FOLDER_OF_CLAUDE_CODE_LOGS

The day's requests go through a real daemon with the built-in config, on a clock that follows the
logs. A plan's size is not published, so several are tried, each a share of what the day needs.
"""

import json
import os
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from shunt.config.document import built_in_text
from shunt.replay.recorded import TurnEvent
from shunt.replay.transcripts import Transcripts
from tests.support.daemon import Daemon
from tests.support.fake.prompt_cache import get_effective_effort
from tests.support.metered_plan import WEEK, MeteredPlan, login
from tests.support.turns import TOOLS
from tests.support.upstream import Reply, Request, Upstream, Usage

DAYS = 3
SHARES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
# In the weekly case, the day begins this far into the week, with this much of it used.
WEEK_ELAPSED, WEEK_USED = 4 / 7, 0.8
CACHE_SECONDS = 300
_AMPLE_USD = 1e6


class LoggedTurn(NamedTuple):
    time: float
    session: str | None
    agent: str | None
    prompt_tokens: int
    output_tokens: int
    # Compressed, as each holds its whole history.
    body: bytes


class Result(NamedTuple):
    # Before the first refusal.
    served: int
    # What the day used, and the most that one five-hour window did.
    usd: float
    peak_usd: float


class CachingModel:
    """Reports each turn's logged size, less what a prompt cache for each tier would hold."""

    def __init__(self) -> None:
        self.turn: LoggedTurn
        self._cached: dict[object, tuple[int, float]] = {}

    def __call__(self, request: Request) -> Reply:
        turn = self.turn
        key = turn.session, turn.agent, request.model, get_effective_effort(request)
        tokens, expires = self._cached.get(key, (0, 0))
        read = tokens if turn.time < expires and tokens <= turn.prompt_tokens else 0
        self._cached[key] = turn.prompt_tokens, turn.time + CACHE_SECONDS
        return Reply("ok", usage=Usage(0, turn.output_tokens, read, turn.prompt_tokens - read))


def heaviest_days(folder: Path, count: int) -> dict[date, list[LoggedTurn]]:
    """By number of turns, in UTC."""
    transcripts, days = Transcripts([folder], lambda _: None), defaultdict(list)
    for source in transcripts.sources:
        for turns in transcripts.read(source, lambda _, events: list(_logged_turns(events))):
            for turn in turns:
                days[datetime.fromtimestamp(turn.time, UTC).date()].append(turn)
    heaviest = sorted(days, key=lambda day: -len(days[day]))[:count]
    return {day: sorted(days[day], key=lambda turn: turn.time) for day in heaviest}


def play(
    turns: Sequence[LoggedTurn],
    *,
    conserve: bool,
    five_hour_usd: float = _AMPLE_USD,
    left_of_week_usd: float | None = None,
) -> Result:
    model, start = CachingModel(), time.time()
    weekly_usd = left_of_week_usd / (1 - WEEK_USED) if left_of_week_usd else _AMPLE_USD
    plan = MeteredPlan(model, five_hour_usd, weekly_usd)
    account = plan.accounts["token"]
    used_before = WEEK_USED if left_of_week_usd else 0
    account.weekly.set(used_before, WEEK * (1 - WEEK_ELAPSED))
    model.turn, served, peak = turns[0], 0, 0.0
    with (
        tempfile.TemporaryDirectory() as home,
        Upstream(plan, strict=False) as upstream,
        patch.dict(os.environ, _environment(home, upstream.url)),
        patch("time.time", lambda: start + model.turn.time - turns[0].time),
    ):
        daemon = Daemon(built_in_text() + ("" if conserve else "\n[quota]\nconserve_at = 1\n"))
        try:
            for model.turn in turns:
                body, ids = zlib.decompress(model.turn.body), model.turn._asdict()
                reply = daemon.post(
                    body, headers=login("token"), session=ids["session"], agent=ids["agent"]
                )
                if account.refused:
                    break
                if reply.status != 200:
                    raise RuntimeError(f"a turn failed: {reply.body[:300]!r}")
                served += 1
                upstream.requests.clear()
                peak = max(peak, account.five_hour.used * five_hour_usd)
        finally:
            daemon.stop()
    return Result(served, (account.weekly.used - used_before) * weekly_usd, peak)


def _environment(home: str, url: str) -> dict[str, str]:
    moved = {f"SHUNT_{name}_BASE_URL": url for name in ("ANTHROPIC", "OPENAI", "CHATGPT")}
    return {"SHUNT_HOME": home, "SHUNT_CONFIG": "", **moved}


def _logged_turns(events: Iterator[TurnEvent]) -> Iterator[LoggedTurn]:
    for phase, logged in events:
        if phase == "decide" and (usage := logged.usage):
            turn = logged.turn
            body = {"model": "claude-auto", "max_tokens": 32000, "tools": TOOLS}
            packed = zlib.compress(json.dumps(body | {"messages": [*turn.messages]}).encode(), 1)
            yield LoggedTurn(
                turn.time, turn.session, turn.agent, usage.prompt, usage.output, packed
            )


def main() -> None:
    print(f"| Day | Turns | Limit | {' | '.join(f'{share:.0%}' for share in SHARES)} |")
    print("|---" * (3 + len(SHARES)) + "|")
    for day, turns in heaviest_days(Path(sys.argv[1]), DAYS).items():
        need = play(turns, conserve=False)
        for limit, key, usd in (
            ("5h", "five_hour_usd", need.peak_usd),
            ("7d", "left_of_week_usd", need.usd),
        ):
            cells = []
            for share in SHARES:
                off, on = (play(turns, conserve=c, **{key: usd * share}) for c in (False, True))
                cells.append(f"{off.served} → {on.served}")
            row = f"| {day} | {len(turns)} | {limit}, ${usd:.2f} | {' | '.join(cells)} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
