"""What a router may know about one request."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from shunt.catalog.cache import BlockPosition
from shunt.catalog.markers import last_marked
from shunt.catalog.needs import Needs, RequestNeeds
from shunt.config.entries import AuxiliaryKind
from shunt.config.routers.base import Tier
from shunt.config.table import Route, RouteTable
from shunt.features.conversation import Features
from shunt.features.opening import SIDE_INSTRUCTIONS, TITLE_INSTRUCTIONS, start_of_instructions
from shunt.features.workspace import is_opencode
from shunt.quota import Quota
from shunt.routing.effort import EffortPlan
from shunt.routing.session import SessionKey
from shunt.wire import jsonio
from shunt.wire.api import Inbound
from shunt.wire.efforts import RequestedEfforts
from shunt.wire.ids import EFFORT_HEADER, hashed, plain_id
from shunt.wire.json_values import object_at, string_at
from shunt.wire.jsonio import Fields, Json
from shunt.wire.request import Request

FORCE_HEADER = "x-shunt-force-model"
SESSION_HEADERS = ("x-session-id", "x-session-affinity")
# opencode gives a subagent a session of its own, and names the one that started it here.
PARENT_HEADER = "x-parent-session-id"
_CLAUDE_CODE_VERSION = re.compile(r"claude-cli/(\d{1,6})\.(\d{1,6})\.(\d{1,6})")


@dataclass(frozen=True)
class Turn:
    model: str
    # Unix time.
    time: float
    features: Features
    messages: Sequence[Json]
    needs: Needs
    session: str | None = None
    agent: str | None = None
    # As the client states it. For Claude Code, it is "custom" for any agent that the user defined.
    agent_type: str | None = None
    # The name of such an agent's type, from its parent's call.
    agent_name: str | None = None
    # It is a subagent's turn.
    delegated: bool = False
    # It is the first turn after a compaction.
    compacted: bool = False
    # The kinds of housekeeping call that it looks like, most specific first.
    auxiliary: Sequence[AuxiliaryKind] = ()
    token_count: bool = False
    # It is outside the conversation, so it is routed with no judge and changes no pin.
    passive: bool = False
    # It came to /v1/route. Nothing is sent, so no budget may be charged.
    preview: bool = False
    forced: str | None = None
    over_budget: bool = False
    # The id that serves in place of `model`, for a session in an experiment's control group.
    control: str | None = None
    # What is left of the subscription that would pay for it. None if there is none, or no reading.
    quota: Quota | None = None
    # The name of the repository or folder that the client works in, and its branch. Users' text.
    project: str | None = None
    branch: str | None = None
    # The block with its last cache marker.
    marked: BlockPosition | None = None
    # None in a replayed log.
    request: Request | None = None
    # The name of the client whose token it came with.
    client: str | None = None
    # Empty for any other program.
    claude_code_version: tuple[int, ...] = ()
    efforts: RequestedEfforts = RequestedEfforts()
    # The effort that the user selected before the client started, from `EFFORT_HEADER`.
    selected_effort: str | None = None
    # Set by the routing core, from `efforts` and the session's state.
    effort_plan: EffortPlan = EffortPlan()

    @cached_property
    def session_key(self) -> str | None:
        """The key of the main agent's state. None with no session id, as nothing is kept then."""
        return self.session and str(SessionKey(self.session, self.client))

    @cached_property
    def agent_key(self) -> str | None:
        """The key of its own agent's state, whether the main one or a subagent."""
        return self.session and str(SessionKey(self.session, self.client, self.agent))

    def route_to(self, tier: Tier, table: RouteTable) -> Route:
        """At the tier's effort, unless the user has selected one."""
        overrides_tier = self.effort_plan.state.overrides_tier
        return table.resolve(tier.target, None if overrides_tier else tier.effort)

    @property
    def digest(self) -> Features:
        """The earlier name of `features`, which routers outside this package use."""
        return self.features


def read_turn(
    inbound: Inbound,
    headers: Mapping[str, str],
    time: float,
    *,
    token_count: bool = False,
    body: Fields | None = None,
    client: str | None = None,
) -> Turn:
    """The turn of a request. Header names are in lower case, and `body` is as it arrived."""
    request = inbound.request
    features = Features.of(inbound, has_exit_codes=not is_opencode(headers))
    session, agent = stated_ids(type(inbound), headers, body or request.fields)
    is_side_request = not request.tools and start_of_instructions(request).startswith(
        SIDE_INSTRUCTIONS
    )
    request_class = headers.get("x-claude-code-request-class")
    version = _CLAUDE_CODE_VERSION.match(headers.get("user-agent", ""))
    return Turn(
        model=plain_id(request.get("model")),
        time=time,
        features=features,
        messages=request.messages,
        needs=RequestNeeds(request),
        session=hashed(session),
        agent=hashed(agent),
        agent_type=headers.get("x-claude-code-agent-type"),
        delegated=request_class in ("subagent", "workflow") if request_class else bool(agent),
        compacted="x-claude-code-context-compacted" in headers,
        auxiliary=() if token_count else list(_auxiliary_kinds(request, request_class, features)),
        token_count=token_count,
        passive=token_count or request_class == "auxiliary" or is_side_request,
        forced=plain_id(headers.get(FORCE_HEADER, "")) or None,
        marked=last_marked(request),
        request=request,
        client=client,
        claude_code_version=tuple(map(int, version.groups())) if version else (),
        efforts=inbound.read_efforts(),
        selected_effort=headers.get(EFFORT_HEADER),
    )


def stated_ids(
    api: type[Inbound], headers: Mapping[str, str], body: Fields
) -> tuple[str | None, str | None]:
    """The raw session id and agent id. Those of Claude Code and Codex come first."""
    session, agent = api.identify(headers)
    if session:
        return session, agent
    if not (own := next(filter(None, map(headers.get, SESSION_HEADERS)), None)):
        return jsonio.decode_or(body.get("prompt_cache_key"), str, None), agent
    parent = headers.get(PARENT_HEADER)
    return (parent, own) if parent and parent != own else (own, agent)


def _auxiliary_kinds(
    request: Request, request_class: str | None, features: Features
) -> Iterator[AuxiliaryKind]:
    limit = request.get("max_tokens", int)
    toolless = not (request.tools or request.get("tools"))
    if limit is not None and 1 <= limit <= 4:
        yield "probe"
    if toolless and _asks_for_title(request, request_class):
        yield "title_gen"
    if request_class == "compaction":
        yield "compaction"
    if toolless and limit is not None and 1 <= limit <= 256 and features.messages <= 3:
        yield "classifier"


def _asks_for_title(request: Request, request_class: str | None) -> bool:
    if start_of_instructions(request).startswith(TITLE_INSTRUCTIONS):
        return True
    # Claude Code names a session when a plan is approved. Other callers ask for names too.
    keys = ("title", "name") if request_class == "auxiliary" else ("title",)
    for config in (request.get("output_config"), {"format": request.get("output_format")}):
        match config:
            case {"format": {"schema": {"properties": dict(fields)}}} if len(fields) == 1:
                return any(string_at(object_at(fields, key), "type") == "string" for key in keys)
    return False
