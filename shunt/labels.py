"""The labels that shunt puts on a turn, in headers, metrics and the ledger."""

from collections.abc import Collection
from enum import StrEnum
from typing import Self

# A session is live for so long after its latest turn.
LIVE_SECONDS = 3600


class TurnKind(StrEnum):
    MAIN = "main"
    SUBAGENT = "subagent"
    # The rest are auxiliary: a client's housekeeping, outside its conversation.
    PROBE = "probe"
    TITLE_GEN = "title_gen"
    COMPACTION = "compaction"
    CLASSIFIER = "classifier"

    @property
    def is_auxiliary(self) -> bool:
        return self not in (TurnKind.MAIN, TurnKind.SUBAGENT)


class Source(StrEnum):
    """The built-in rules that can decide a turn. Any other router may use its own strings."""

    # What it means, for a person.
    words: str

    def __new__(cls, label: str, words: str = "") -> Self:
        source = str.__new__(cls, label)
        source._value_, source.words = label, words
        return source

    # The routing core
    FORCED = "forced", "the model was forced"
    BUDGET = "budget", "a spending cap was reached"
    FIT = "fit", "the chosen model could not take the turn"
    FALLBACK = "fallback", "the chosen model was down or out of quota"
    CONTROL = "control", "the control group of an experiment"
    AUX_PROBE = "aux_probe", "the client's connection test"
    AUX_TITLE_GEN = "aux_title_gen", "a request for a title"
    AUX_COMPACTION = "aux_compaction", "a compaction"
    AUX_CLASSIFIER = "aux_classifier", "a short question from the client"
    # The ladder
    ASKED = "asked", "the prompt asked for this tier"
    PLAN = "plan", "plan mode"
    CORRECTION = "correction", "the last result was wrong"
    STRUGGLE = "struggle", "the agent was struggling"
    EXECUTE = "execute", "the editing has begun"
    RECOVERED = "recovered", "back to the usual tier"
    STEADY = "steady", "no reason to change"
    SIDE_REQUEST = "side_request", "outside the conversation, on its tier"
    QUOTA = "quota", "held down, to make the subscription last"
    # The stage and composite routers
    NO_SIGNAL = "no_signal", "no tool call yet"
    OVERRIDE = "override", "repeated failures or a compaction"
    DIMENSIONS = "dimensions", "the signals were clear"
    FALL_OPEN = "fall_open", "unclear signals, so the default"
    STICKY = "sticky", "too little reason to change"
    CAPABLE_HOLD = "capable_hold", "held after a change upward"
    CACHE_COLD = "cache_cold", "down, as the cache had expired"
    CACHE_PAYBACK = "cache_payback", "down, as the cache rewrite pays"
    # Routers that ask a judge before the turn
    LLM_CLASSIFIER = "llm-classifier", "the judge chose it"
    CLASSIFIER_DEFAULT = "classifier_default", "the default, with no judge asked"
    CLASSIFIER_RETAINED = "classifier_retained", "the judge's earlier choice"
    CLASSIFIER_FAIL_OPEN = "classifier_fail_open", "no verdict, so the default"
    # Routers that hold the reply for a judge
    ESCALATION_WEAK = "escalation_weak", "the weak model's reply stood"
    ESCALATION_LATCH = "escalation_latch", "moved to the strong model"
    ESCALATION_FALLBACK = "escalation_fallback", "the weak model gave no reply"
    ADVISOR_PASS = "advisor_pass", "no review was due"
    ADVISOR_APPROVE = "advisor_approve", "the advisor approved"
    ADVISOR_REDO = "advisor_redo", "the advisor asked for another try"
    ADVISOR_EXHAUSTED = "advisor_exhausted", "no reviews were left"
    ADVISOR_FAIL_OPEN = "advisor_fail_open", "the advisor gave no verdict"
    GATED_ERROR = "gated_error", "the held reply failed"
    # The embedding router
    CLUSTER = "cluster", "the best for similar prompts"
    CLUSTER_RETAINED = "cluster_retained", "the earlier choice still holds"
    CLUSTER_FAIL_OPEN = "cluster_fail_open", "no embedding, so the default"
    # The prefill router
    PREFILL = "prefill", "the best expected score for this prompt"
    PREFILL_RETAINED = "prefill_retained", "the earlier choice still holds"
    PREFILL_FAIL_OPEN = "prefill_fail_open", "no vector from the encoder, so the default"
    # The simple routers and the subagent overlay
    RANDOM = "random", "drawn for this turn"
    RANDOM_SESSION = "random_session", "drawn for this session"
    NOOP = "noop", "answered by shunt"
    SUBAGENT = "subagent", "the model for subagents"
    SUBAGENT_TYPE = "subagent_type", "the model for this type of agent"


# These decide one turn, and leave the session's pin as it is.
UNPINNED_SOURCES = (
    *(Source.FORCED, Source.BUDGET, Source.FIT, Source.FALLBACK),
    *(Source.CONTROL, Source.SIDE_REQUEST),
)


class Billing(StrEnum):
    """Who pays for a call."""

    SUBSCRIPTION = "subscription"
    # The provider's own charge for use beyond a subscription.
    OVERAGE = "overage"
    KEY = "key"
    LOCAL = "local"


def payer(billing: str | None, upstream: str | None) -> str:
    """The same in words, to follow "on"."""
    match billing:
        case Billing.SUBSCRIPTION:
            return "the subscription"
        case Billing.OVERAGE:
            return "the provider's paid overage"
        case Billing.LOCAL:
            return f'the local upstream "{upstream}"'
    return f'the paid key of upstream "{upstream}"'


class Deviation(StrEnum):
    """Why a turn in an experiment was not served as its arm would have served it."""

    FORCED = "forced"
    CAPPED = "capped"
    FALLBACK = "fallback"
    # The main agent asked for another id, as after `/model`.
    OTHER_MODEL = "other_model"


def session_label(project: str | None, branch: str | None, started: str | None) -> str:
    """As much as is known of "payments (main), started 14:02"."""
    place = f"{project} ({branch})" if project and branch else project
    return ", ".join(filter(None, (place, started and f"started {started}")))


def explained(source: str) -> str:
    """The label in brackets, and its plain words. Another package's label has none."""
    words = next((known.words for known in Source if known == source), "")
    return f"[{source}] {words}".rstrip()


def legend(sources: Collection[str | None]) -> list[str]:
    """A line of plain words for each built-in label among these."""
    return [f"{source}: {source.words}" for source in Source if source in sources]
