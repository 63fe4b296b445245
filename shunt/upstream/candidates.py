"""The upstreams and credentials that may serve a call."""

from collections.abc import Iterator

from shunt.config.table import Route, Step
from shunt.upstream import headers
from shunt.upstream.call import Candidate, UpstreamCall
from shunt.upstream.logins import login_of
from shunt.wire.errors import ApiError

_LOGINS = {"openai": "OpenAI API key", "chatgpt": "ChatGPT login"}


def candidates_for(call: UpstreamCall) -> Iterator[Candidate]:
    """In the order of the chain. A pool starts at the session's key, which holds its cache."""
    usable = _usable_steps(call)
    chain = usable[:1] if call.token_count else usable
    own = next((s.upstream.origin for s in chain if s.upstream.auth == "passthrough"), None)
    for step in chain:
        upstream = step.upstream
        if pool := [Candidate(step, key) for key in upstream.keys]:
            first = int(call.session or "0", 16) % len(pool)
            if kept := call.accounts.get(upstream.name):
                first = next((i for i, each in enumerate(pool) if each.account_id == kept), first)
            yield from pool[first:] + pool[:first]
        elif upstream.auth == "passthrough" and upstream.origin == own:
            yield Candidate(step, caller=headers.account_of(call.headers))
        else:
            yield Candidate(step)


def _usable_steps(call: UpstreamCall) -> list[Step]:
    api = call.inbound.kind
    login = login_of(api, call.headers)
    steps = [step for step in call.route.chain if step.upstream.accepts_caller(api)]
    steps = [step for step in steps if step.upstream.accepts_login(login)]
    # An overflow serves only a client whose login one of the main steps accepts.
    if not any(step in call.route.main_steps for step in steps):
        return []
    # If a step takes the ChatGPT login, the "openai" preset must not get it, whatever its URL.
    if any(step.upstream.login == "chatgpt" for step in steps):
        for_keys = ("openai", "passthrough")
        return [s for s in steps if (s.upstream.provider, s.upstream.auth) != for_keys]
    return steps


def wrong_vendor(route: Route) -> ApiError:
    name = route.chain[0].upstream.name
    if logins := [_LOGINS[step.upstream.login] for step in route.chain if step.upstream.login]:
        return ApiError(
            400,
            f'"{route.id[:100]}" goes to the upstream "{name}", and needs the caller\'s '
            f"{' or '.join(dict.fromkeys(logins))}; this client's credential is for another "
            "vendor or service. Choose another model, or declare an upstream with its own key",
        )
    return ApiError(
        400,
        f'"{route.id[:100]}" goes to the upstream "{name}", which passes on the caller\'s '
        "credential, and this client's is for another vendor. Give that upstream its own key: "
        '`auth = { mode = "api_key", env = "MY_KEY" }`',
    )
