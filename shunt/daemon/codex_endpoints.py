"""Codex's requests other than turns: its model list, web search and image generation."""

from shunt.config.table import RouteTable
from shunt.config.upstreams import Login, Upstream
from shunt.daemon.auth import Caller
from shunt.daemon.budget import BudgetGuard
from shunt.daemon.passthrough import RelayedRequest
from shunt.http.byte_budget import Reservation
from shunt.http.exchange import Exchange
from shunt.upstream.logins import login_of
from shunt.wire import jsonio
from shunt.wire.errors import ApiError
from shunt.wire.request import Request

SEARCH_PATH = "/v1/alpha/search"
_IMAGE_PATHS = ("/v1/images/generations", "/v1/images/edits")


def find_login_upstream(table: RouteTable, exchange: Exchange) -> Upstream | None:
    """The upstream for a model list or an image, which use only the caller's own credential.

    An image's cost is not in the ledger, so it must not be charged to a key of the config's.
    """
    # Only Codex adds its version. Any other program is asking for the config's models.
    is_model_list = exchange.path == "/v1/models" and "client_version=" in exchange.query
    if not (is_model_list or exchange.path in _IMAGE_PATHS):
        return None
    login = login_of("responses", exchange.headers)
    if is_model_list and login != "chatgpt":
        return None
    upstreams = table.upstreams_in_use()
    # An API key could be that of a gateway, which OpenAI must not receive.
    if login == "openai" and any(map(_is_passthrough_gateway, upstreams)):
        return None
    return next((u for u in upstreams if not u.uses_own_key and _can_serve_login(u, login)), None)


async def prepare_search(
    exchange: Exchange, caller: Caller, reservation: Reservation, budget_guard: BudgetGuard
) -> RelayedRequest:
    """A search for the session's start model, whose id replaces a router's. Raises `ApiError`."""
    table = caller.table
    caller.require_token_or_login("responses")
    body = await exchange.read_body(table.server.limits.max_request_bytes, reservation)
    request = Request(jsonio.split_object(body))
    if not (model := request.get("model", str)):
        raise ApiError(400, "`model` must be a string that holds a model's id")
    route = table.resolve_for_codex(model) or table.resolve_start_model(model)
    login = login_of("responses", caller.headers)
    step = next((step for step in route.chain if _can_serve_login(step.upstream, login)), None)
    if not step:
        raise ApiError(404, f'"{model[:100]}" has no OpenAI upstream for this caller to search on')
    caller.authorise(model, [route])
    if step.upstream.uses_own_key and table.budget.has_cap:
        await budget_guard.admit(table.budget, caller.name)
    headers = {name: value for name, value in caller.headers.items() if name != "content-encoding"}
    return RelayedRequest(step.upstream, headers, [request.replace(model=step.model).encode()])


def _can_serve_login(upstream: Upstream, login: Login) -> bool:
    """Whether it is OpenAI's service, and has its own key or issued the caller's credential."""
    if upstream.auth != "passthrough":
        return upstream.provider == "openai"
    return login != "anthropic" and login == (upstream.login or upstream.provider)


def _is_passthrough_gateway(upstream: Upstream) -> bool:
    is_vendor = upstream.kind == "anthropic" or upstream.login or upstream.provider == "openai"
    return upstream.auth == "passthrough" and not is_vendor
