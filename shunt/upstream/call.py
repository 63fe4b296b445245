"""What is to be sent, and the record of each try at sending it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from shunt.catalog.cache import BlockPosition
from shunt.config.server import Timeouts
from shunt.config.table import Route, Step
from shunt.http.client import TimedOut
from shunt.http.types import Headers, RawHeaders
from shunt.labels import Billing
from shunt.quota import Window
from shunt.routing.effort import EffortPlan
from shunt.store.schema import CallOutcome
from shunt.wire.agent_calls import AgentCallListener
from shunt.wire.api import Inbound
from shunt.wire.errors import ApiError
from shunt.wire.jsonio import Json
from shunt.wire.relay import Relay


@dataclass(frozen=True)
class UpstreamCall:
    inbound: Inbound
    route: Route
    timeouts: Timeouts
    headers: Headers = field(default_factory=dict, repr=False)
    query: str = ""
    # The session's hash.
    session: str | None = None
    # The pooled key to start with: an `account_id`, by upstream name.
    accounts: Mapping[str, str] = field(default_factory=dict)
    token_count: bool = False
    effort_plan: EffortPlan = EffortPlan()
    is_from_claude_code: bool = False
    # A router's own call, to a judge or an encoder.
    judge: bool = False
    # For an encoder: the texts to send to the embeddings endpoint, in place of the request.
    to_encode: Sequence[str] = ()
    # The reply's content is wanted as a message, and not only as the client's bytes.
    held: bool = False
    note: str | None = None
    appended: Sequence[Json] = ()
    return_to: BlockPosition | None = None
    # Bounds on the reply, in place of the usual ones.
    max_reply_bytes: int | None = None
    idle_seconds: float | None = None
    # The turn has another target, whose answer may be used if this chain fails.
    has_fallback: bool = False
    # Another tier will serve if a limit for this model alone is reached, so the chain ends there.
    has_other_tier: bool = False
    # Called when a stream is kept from its client, to see whether it opens with an error.
    on_waiting: Callable[[], None] | None = None
    # Called for each call in the reply that starts a subagent.
    on_agent_call: AgentCallListener | None = None

    @property
    def streams(self) -> bool:
        return not self.token_count and self.inbound.request.get("stream") is True


@dataclass(frozen=True)
class Candidate:
    """One step of a chain, with one credential."""

    step: Step
    key: str | None = field(default=None, repr=False)
    # The caller's own account; None unless its credential passes through.
    caller: str | None = field(default=None, repr=False)

    @cached_property
    def account_id(self) -> str:
        """A hash of the upstream's host and the credential, which is safe to show and to store."""
        account = f"{self.step.upstream.origin.authority} {self.key or self.caller or ''}"
        return hashlib.sha256(account.encode()).hexdigest()[:10]


@dataclass
class Attempt:
    """One upstream call, filled in as it goes, so that a cancelled one can be accounted for."""

    call: UpstreamCall
    candidate: Candidate
    billing: Billing
    # The times are trio's.
    started: float
    answered: float | None = None
    ended: float | None = None
    # The whole request has left.
    sent: bool = False
    status: int | None = None
    headers: RawHeaders = ()
    # Its reply is the one that the caller gets.
    accepted: bool = False
    # The status that stands for a missing answer, or for a failure after a 2xx; and why.
    failure: int | None = None
    reason: str | None = None
    timed_out: bool = False
    too_large: bool = False
    # The upstream refused a conversation that is too long for the model.
    overflowed: bool = False
    # The upstream does not have the model, or denies it to this account.
    model_unavailable: bool = False
    # The subscription's limit for which the upstream refused it.
    limit: Window | None = None
    # Why it was not served by the caller's subscription, if there is one.
    off_plan: str | None = None
    dropped: Sequence[str] = ()
    # The effort in force in the request that was sent.
    effort: str | None = None
    relay: Relay | None = None

    @property
    def route(self) -> Route:
        return self.call.route

    @property
    def step(self) -> Step:
        return self.candidate.step

    @property
    def seconds(self) -> float:
        """How long it took; 0 until it has ended."""
        return (self.ended or self.started) - self.started

    @property
    def got_2xx(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def final_status(self) -> int | None:
        """How the whole call ended, as an HTTP status; None if no answer came."""
        return self.failure or self.status if self.got_2xx else self.status

    @property
    def outcome(self) -> CallOutcome:
        if self.failure or (self.status and not self.got_2xx):
            return "broken" if self.accepted else "failed"
        return "ok" if self.relay and (self.relay.finished or self.relay.over) else "cancelled"

    @property
    def cause(self) -> str:
        """Why it failed, worded to follow the upstream's name. It quotes no reply."""
        return self.reason or (
            f"answered {self.status}" if self.status and not self.got_2xx else "gave no answer"
        )

    @property
    def problem(self) -> str | None:
        """The same as a sentence, unless the status says it all."""
        return self.reason and self.describe(self.reason)

    @property
    def has_content(self) -> bool:
        return bool(self.relay and self.relay.has_content)

    @property
    def is_billed(self) -> bool:
        """Whether the model began to work, as far as can be told. Vendors bill no refused call."""
        if self.has_content or self.outcome in ("ok", "cancelled"):
            return self.sent
        is_stream = b"event-stream" in dict(self.headers).get(b"content-type", b"")
        return bool(self.relay and (self.relay.began or is_stream) and not self.relay.error)

    def describe(self, words: str) -> str:
        return f'upstream "{self.step.upstream.name}" ({self.step.model[:100]}) {words}'

    def mark_sent(self) -> None:
        self.sent = True

    def fail(self, error: ApiError) -> None:
        self.failure, self.reason = error.status, error.message
        self.timed_out = isinstance(error, TimedOut)
