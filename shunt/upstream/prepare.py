"""Writing a call for one upstream, in its API and for its model, with a relay for the reply."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from shunt.catalog import adapt_request, history, other_models
from shunt.catalog.markers import with_return_marker
from shunt.catalog.needs import RequestNeeds
from shunt.config.table import Step
from shunt.http.types import RawHeaders
from shunt.upstream import headers
from shunt.upstream.call import Candidate, UpstreamCall
from shunt.wire import edits, embeddings
from shunt.wire.api import Destination, OpenAiInbound, Outbound
from shunt.wire.apis import TRANSLATORS
from shunt.wire.efforts import MessageEfforts, get_top_level_effort
from shunt.wire.errors import ApiError
from shunt.wire.ids import plain_id
from shunt.wire.messages_api import MessagesInbound, MessagesReader
from shunt.wire.relay import Relay
from shunt.wire.request import Pieces, Request, text_block
from shunt.wire.thinking import HideThinking, TagThinking, ThinkingFilter

ANTHROPIC_VERSION = "2023-06-01"
# Claude Code's default `max_tokens`, which another vendor's model with an unknown limit may refuse.
_CLAUDE_OUTPUT_LIMIT = 128_000


@dataclass(frozen=True)
class PreparedRequest:
    target: str
    headers: RawHeaders
    body: Pieces
    relay: Relay
    dropped: Sequence[str]
    effort: str | None


def prepare(call: UpstreamCall, candidate: Candidate) -> PreparedRequest:
    """Raises `ApiError` if this upstream cannot serve the request."""
    inbound, step = call.inbound, candidate.step
    upstream = step.upstream
    native = upstream.kind == inbound.kind
    sent = _caller_headers(call, step, native)
    dest = _destination(call, candidate)
    restore: Callable[[bytes], bytes] | None = None
    thinking: ThinkingFilter | None = None
    path = upstream.endpoint.path + ("/count_tokens" if call.token_count else "")
    if call.to_encode:
        path, outbound = (
            upstream.embeddings_path,
            embeddings.write_request(step.model, call.to_encode),
        )
    elif upstream.kind == "anthropic":
        outbound = _as_messages(call, step, dest, sent)
        if _binds_thinking(step) and _is_extended(call):
            thinking = HideThinking()
        elif not step.is_claude:
            thinking = TagThinking(dest.account_id)
        elif isinstance(inbound, MessagesInbound):
            restore = inbound.restore
    elif native:
        own = cast("OpenAiInbound", inbound)
        note = [{"role": "system", "content": [text_block(call.note)]}] if call.note else []
        outbound = own.relay(dest, [*call.appended, *note])
        restore = partial(own.restore, dest=dest)
    else:
        outbound = _translated(call, step, dest)
    query = "&".join(filter(None, (upstream.endpoint.query, call.query if native else "")))
    relay = Relay(
        outbound.reader,
        inbound.writer(int(time.time())),
        restore=restore,
        thinking=thinking,
        keep_content=call.held or not call.streams,
        on_agent_call=call.on_agent_call,
    )
    return PreparedRequest(
        f"{path}?{query}" if query else path,
        headers.for_upstream(sent, upstream, candidate.key, candidate.caller is not None),
        outbound.body,
        relay,
        [*(() if native else inbound.dropped), *outbound.dropped],
        outbound.effort,
    )


def _caller_headers(call: UpstreamCall, step: Step, native: bool) -> dict[str, str]:
    foreign = () if native else ("anthropic-", "openai-")
    sent = {name: value for name, value in call.headers.items() if not name.startswith(foreign)}
    sent.pop("content-encoding", None)
    # It names the model that Codex asked for, which need not be the one that serves.
    if call.inbound.request.get("model", str) != step.model:
        sent.pop("x-codex-routing-hint", None)
    return sent | {"content-type": "application/json", "accept-encoding": "identity"}


def _destination(call: UpstreamCall, candidate: Candidate) -> Destination:
    step = candidate.step
    dialect = call.route.dialect(step)
    if not (step.is_claude or dialect.max_output_tokens) and _has_claude_output_limit(call):
        dialect = replace(dialect, max_output_tokens=adapt_request.DEFAULT_MAX_TOKENS)
    plan = call.effort_plan
    # A tier's effort yields to the user's update. A route's or an upstream's does not.
    retains_updates = plan.must_retain_updates or (plan.retained_level and step.is_tier_effort)
    shares_window = dialect.shared_window and not step.is_claude
    return Destination(
        model=step.model,
        dialect=dialect,
        account_id=candidate.account_id,
        cache_key=call.session,
        effort=None if retains_updates else step.effort,
        initial_effort=step.effort or plan.removed_level,
        removed_update_count=plan.removed_count,
        service_tier=step.service_tier,
        tokens_left=_tokens_left(call, step) if shares_window else None,
    )


def _has_claude_output_limit(call: UpstreamCall) -> bool:
    max_tokens = call.inbound.request.get("max_tokens", int)
    return call.is_from_claude_code and bool(max_tokens == _CLAUDE_OUTPUT_LIMIT)


def _tokens_left(call: UpstreamCall, step: Step) -> int | None:
    # A window that the config does not set is known only for the chain's first model.
    route = call.route
    is_configured = route.entry and route.entry.limits.context_window
    window = route.context_window if is_configured or step is route.chain[0] else None
    return window and window - RequestNeeds(call.inbound.request).most_tokens


def _translated(call: UpstreamCall, step: Step, dest: Destination) -> Outbound:
    if tool := RequestNeeds(call.inbound.request).provider_tool:
        raise ApiError(400, f'needs the tool "{tool[:60]}", which only Anthropic can run')
    request = _with_additions(call, step, dest)
    # A gateway that serves Claude under another API still refuses whatever Claude does.
    if facts := step.facts:
        request = adapt_request.adapt(request, facts)
    return TRANSLATORS[step.upstream.kind](request, dest)


def _with_additions(call: UpstreamCall, step: Step, dest: Destination) -> Request:
    """The request as Messages, with what shunt adds for this turn alone."""
    if step.upstream.kind != call.inbound.kind:
        call.inbound.check_translatable()
    request = call.inbound.request
    keeps_markers = step.upstream.kind == "anthropic" or dest.dialect.cache_control
    if call.return_to and step.is_claude and keeps_markers:
        request = with_return_marker(request, call.return_to)
    request = edits.with_messages(request, call.appended)
    if call.note:
        add = edits.with_closing_text if _binds_thinking(step) else edits.with_system_text
        request = add(request, call.note)
    return request


def _as_messages(
    call: UpstreamCall, step: Step, dest: Destination, sent: dict[str, str]
) -> Outbound:
    """Also sets the headers in `sent` that go with the body."""
    request = _with_additions(call, step, dest)
    asked = request.get("model", str) or ""
    translated = call.inbound.kind != "anthropic"
    if asked != step.model:
        request = request.replace(model=step.model)
    if translated:
        sent["anthropic-version"] = ANTHROPIC_VERSION
        if "max_tokens" not in request.fields:
            request = request.replace(max_tokens=adapt_request.DEFAULT_MAX_TOKENS)
    if step.service_tier and not call.token_count:
        request = request.replace(service_tier=step.service_tier)
    request = adapt_request.limit_max_tokens(request, dest.dialect.max_output_tokens)
    request = history.repair(request, None if step.is_claude else dest.account_id)
    # After the repair, whose cached summary covers only a history with no edit near its start.
    request, retained_effort = _apply_effort(request, dest, translated=translated)
    if not step.is_claude:
        request = other_models.adapt(edits.without_attribution(request), dest)
    if (facts := step.facts) and (translated or step.effort or plain_id(asked) != step.model):
        request = adapt_request.adapt(request, facts, sent.get("anthropic-version", ""))
        given = sent.get("anthropic-beta", "").replace(",", " ").split()
        if (betas := adapt_request.adapt_betas(given, request, facts)) != given:
            sent["anthropic-beta"] = ",".join(betas)
            if not betas:
                del sent["anthropic-beta"]
    # A model that lacks the retained level has had it adapted, at the top level.
    is_in_force = not facts or retained_effort in facts.efforts
    effort = (retained_effort if is_in_force else None) or get_top_level_effort(request)
    return Outbound(request.pieces(), MessagesReader(renames=not step.is_claude), effort=effort)


def _apply_effort(
    request: Request, dest: Destination, *, translated: bool
) -> tuple[Request, str | None]:
    """The request with the efforts of `dest`, and the level of its last retained update."""
    if translated:
        # Translation has already moved the last update to the top level.
        return adapt_request.with_effort(request, dest.effort) if dest.effort else request, None
    updates = request.history.summary(MessageEfforts)
    removed_count = len(updates.indexes) if dest.effort else dest.removed_update_count
    request = adapt_request.remove_effort_updates(request, updates.indexes[:removed_count])
    if top_level := dest.effort or dest.initial_effort:
        request = adapt_request.with_effort(request, top_level)
    return request, updates.levels[-1] if removed_count < len(updates.levels) else None


def _is_extended(call: UpstreamCall) -> bool:
    """Whether the model reads messages that the client's next turn will lack."""
    return bool(call.note or call.appended) or adapt_request.ends_in_prefill(call.inbound.request)


def _binds_thinking(step: Step) -> bool:
    return bool(step.facts and step.facts.binds_thinking)
