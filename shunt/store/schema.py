"""The ledger's tables: `calls`, the running `totals` that keep reports fast, and `refusals`.

`migrations` creates them, and must add any column that is added here.
"""

from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

from shunt.labels import TurnKind

if TYPE_CHECKING:
    from shunt.wire.usage import Usage

SpanType = Literal["turn", "router.auxiliary_inference", "router.judge", "router.discarded"]
# A call is `broken` if it failed after its reply was accepted, and `failed` if before.
CallOutcome = Literal["ok", "cancelled", "failed", "broken"]


class LedgerRow(NamedTuple):
    """One upstream call, in the table `calls`. It holds no prompt and no reply."""

    # Unix time at which the turn arrived.
    time: float
    session: str | None
    agent: str | None
    client: str | None
    span_type: SpanType
    kind: str
    # The id that was asked for.
    model: str
    target: str | None
    upstream: str | None
    tier: str | None
    # The routing rule that chose the target. None if the id is not a router.
    source: str | None
    flip: bool
    # A JSON object.
    signals: str | None
    reason: str | None
    # How the whole call ended, which after a 2xx can still be an error. None if no answer came.
    status: int | None
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_5m_tokens: int
    cache_write_1h_tokens: int
    # None where a price is unknown.
    cost_usd: float | None
    # What the capable model alone would have cost: 0 for a judge or a discarded reply.
    baseline_usd: float | None
    first_byte_ms: float | None
    total_ms: float
    # None in a row of format 1.
    outcome: CallOutcome | None = None
    # Whether any token count is an estimate.
    estimated: bool = False
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    web_searches: int = 0
    # A ladder's own name for the tier; for another router, the same as `tier`.
    tier_name: str | None = None
    # What the cheap tier alone would have cost, estimated as the baseline is.
    cheap_tier_usd: float | None = None
    experiment: str | None = None
    # The id of the entry that has the experiment, or that of its control.
    arm: str | None = None
    control: bool | None = None
    # A `Deviation`, for a turn that was not served as its arm would have served it.
    deviation: str | None = None
    # The number of the main agent's task under way, counting from 1 in each session.
    task: int | None = None
    # The call is the client's own, such as a title request, whatever its `kind`.
    housekeeping: bool | None = None
    # The task's prompt corrects the task before, or follows its interruption.
    corrects_previous: bool | None = None
    interrupts_previous: bool | None = None
    # Whether the task's last check so far failed. None if it has none, or outside an experiment.
    check_failing: bool | None = None
    # The names of the client's repository or folder, and of its branch.
    project: str | None = None
    branch: str | None = None
    # A `Billing`. None in a row from before format 5.
    billing: str | None = None
    # Why a caller with a subscription was served otherwise, or as overage.
    off_plan: str | None = None
    # The effort in force in the request that was sent. None if it set none, and before format 8.
    effort: str | None = None

    @property
    def tier_label(self) -> str | None:
        """The tier by its own name, where it has one."""
        return self.tier_name or self.tier

    @property
    def cached_tokens(self) -> int:
        """Those read from the prompt cache or written to it."""
        return self.cache_read_tokens + self.cache_write_5m_tokens + self.cache_write_1h_tokens

    @property
    def was_accepted(self) -> bool:
        """Whether a reply began, even if it broke off."""
        return self.outcome == "broken" or 200 <= (self.status or 0) < 300


class TokenColumns(TypedDict):
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_5m_tokens: int
    cache_write_1h_tokens: int


class SessionProject(NamedTuple):
    """For the calls that a session made before its client named the project, such as a title."""

    project: str
    branch: str | None
    session: str
    since: float
    client: str | None = None


class RefusalRow(NamedTuple):
    """A turn in an experiment that a spending cap refused, in the table `refusals`."""

    time: float
    session: str | None
    experiment: str
    arm: str
    control: bool
    task: int | None
    client: str | None = None


# Both stores give these back as 0 or 1.
BOOLEAN_COLUMNS = (
    *("flip", "estimated", "control", "housekeeping"),
    *("corrects_previous", "interrupts_previous", "check_failing"),
)
# A turn that the client got a reply to, or the start of one.
SERVED_TURN = "span_type = 'turn' AND (status BETWEEN 200 AND 299 OR outcome = 'broken')"

# Each column that reports group by, and the length in seconds of its totals' time slots.
# Every time zone's midnight falls on a quarter hour, so such slots also give local days.
SLOT_SECONDS = {
    "client": 900,
    "target": 86400,
    "session": 86400,
    "source": 86400,
    "span_type": 86400,
    "upstream": 86400,
    "tier": 900,
    "billing": 86400,
    "project": 86400,
    "branch": 86400,
}

# A call that failed before it used a token costs nothing, whatever the price.
_BILLED = "(coalesce(@status, 0) BETWEEN 200 AND 299 OR @input_tokens + @output_tokens > 0)"
# What one call adds to each total. `@` stands for the row.
_MEASURES = {
    "calls": "1",
    "flips": "@flip",
    "input_tokens": "@input_tokens",
    "output_tokens": "@output_tokens",
    "cache_read_tokens": "@cache_read_tokens",
    "cache_write_tokens": "@cache_write_5m_tokens + @cache_write_1h_tokens",
    "known_cost": "coalesce(@cost_usd, 0)",
    "known_baseline": "coalesce(@baseline_usd, 0)",
    "known_saving": "coalesce(@baseline_usd - @cost_usd, 0)",
    "unknown_costs": f"CAST(@cost_usd IS NULL AND {_BILLED} AS INTEGER)",
    "unknown_baselines": f"CAST(@baseline_usd IS NULL AND {_BILLED} AS INTEGER)",
    # A call that was not routed saved nothing, even if its price is unknown.
    "unknown_savings": f"CAST(@baseline_usd - @cost_usd IS NULL AND {_BILLED} AND (@target IS NULL "
    "OR @model != @target OR @source IS NOT NULL OR @span_type != 'turn') AS INTEGER)",
    "estimated_calls": "@estimated",
    "estimated_cost": "@estimated * coalesce(@cost_usd, 0)",
    "known_cheap_tier": "coalesce(@cheap_tier_usd, 0)",
    # Counts the known ones, so that totals from before format 4 are right at 0.
    "cheap_tier_calls": "CAST(@cheap_tier_usd IS NOT NULL AS INTEGER)",
    "subscription_cost": "CASE @billing WHEN 'subscription' THEN coalesce(@cost_usd, 0) ELSE 0 END",
}
MEASURES = tuple(_MEASURES)

COLUMNS = ", ".join(LedgerRow._fields)
INSERT = f"INSERT INTO calls ({COLUMNS}) VALUES ({', '.join('?' * len(LedgerRow._fields))})"
INSERT_REFUSAL = f"INSERT INTO refusals VALUES ({', '.join('?' * len(RefusalRow._fields))})"
SET_PROJECT = (
    "UPDATE calls SET project = ?, branch = ? WHERE session = ? AND time >= ? "
    "AND coalesce(client, '') = coalesce(?, '') AND project IS NULL"
)


def token_columns(usage: "Usage") -> TokenColumns:
    return TokenColumns(
        input_tokens=usage.total("input"),
        output_tokens=usage.total("output"),
        cache_read_tokens=usage.total("cache_read"),
        cache_write_5m_tokens=usage.total("cache_write_5m"),
        cache_write_1h_tokens=usage.total("cache_write_1h"),
    )


def span_type_of(kind: TurnKind) -> SpanType:
    """For the call that answers a turn, as opposed to a router's own."""
    return "router.auxiliary_inference" if kind.is_auxiliary else "turn"


def measures_of(row: str) -> list[str]:
    """SQL for each of `MEASURES`, over the table or trigger row of that name."""
    return [f"({sql.replace('@', f'{row}.')})" for sql in _MEASURES.values()]


def measure_of(row: str, name: str) -> str:
    return measures_of(row)[MEASURES.index(name)]


def key_of(row: str, dimension: str) -> str:
    """SQL for the key of a row's totals. A tier goes by its own name, where it has one."""
    first = f"{row}.tier_name, " * (dimension == "tier")
    return f"coalesce({first}{row}.{dimension}, '')"


def equals(column: str, value: object) -> str:
    """SQL for a match with the parameter of the same name, which an index can serve."""
    return f"{column} IS NULL" if value is None else f"{column} = :{column}"
