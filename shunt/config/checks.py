"""The rules that span several tables of a config."""

import difflib
import os
import time
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import get_args

from shunt.catalog import claude
from shunt.config.document import Document
from shunt.config.entries import Entry, Experiment
from shunt.config.problems import Problem, error, suggest, warning
from shunt.config.projects import Project
from shunt.config.routers.base import RouterSection, Tier
from shunt.config.routers.ladder import Ladder
from shunt.config.routers.prefill import Prefill
from shunt.config.routers.tools import ToolSemantics
from shunt.config.section import Section
from shunt.config.table import BOTH_VENDORS, Route, RouteTable, clients_of
from shunt.config.upstreams import Upstream
from shunt.http.types import is_loopback
from shunt.wire.dialect import Effort
from shunt.wire.ids import plain_id

# About what Claude Code's first request holds, with some room for a reply.
_FIRST_TURN_TOKENS = 16_000
_EVERY_ADDRESS = ("0.0.0.0", "::")


def across_tables(document: Document, table: RouteTable) -> Iterator[Problem]:
    in_use = table.upstreams_in_use()
    for name, listed in document.with_built_in_upstreams().items():
        if name in document.upstreams or table.upstreams[name] in in_use:
            yield from map(listed.locate, _upstream(table, table.upstreams[name]))
    keyed = [upstream.name for upstream in in_use if upstream.keys or upstream.headers]
    if keyed and not (is_loopback(table.server.address[0]) or table.server.auth):
        yield error(
            "server.bind",
            f'anyone who reaches {table.server.bind} could spend the key of "{keyed[0]}"; '
            "add [server.auth], or bind to 127.0.0.1",
        )
    # A target that several routers share gets its warnings only once.
    described: set[str] = set()
    for entry in document.entries.values():
        yield from map(entry.locate, _entry(table, entry.section, described))
    for entry in document.entries.values():
        if experiment := entry.section.experiment:
            problems = _experiment(table, entry.section, experiment, described)
            yield from (entry.locate(problem.under("experiment")) for problem in problems)
    for problem in _targets(table, table.auxiliary.target_keys(), described):
        yield problem.under("auxiliary")
    yield from _budget(table)
    yield from _unreachable_routes(document)
    yield from _projects(document, table)
    for kind in table.auxiliary.targets:
        if kind not in table.auxiliary.kinds:
            yield warning(f"auxiliary.targets.{kind}", "has no effect; add it to `kinds`")


def clients_without_tokens(table: RouteTable, known: Collection[str]) -> Iterator[Problem]:
    """`known` are all the clients that have a token, if there are any to compare with."""
    if not ((auth := table.server.auth) and (names := sorted(known))):
        return
    limits = {"server.auth.allow": list(auth.allow), "budget.clients": list(table.budget.clients)}
    for path, listed in limits.items():
        for name in (name for name in listed if name not in known):
            alike = [other for other in names if other.lower() == name.lower()]
            near = alike or difflib.get_close_matches(name, names, n=1)
            fix = f'did you mean "{near[0]}"?' if near else "`shunt token list` shows who has one"
            cause = f'no token is for "{name}", so this limits nobody'
            yield warning(f"{path}.{name}", f"{cause}; {fix}")


def _points_at(upstream: Upstream, host: str, port: int) -> bool:
    """Whether `upstream` is the server that listens on this address."""
    names = {host.lower(), upstream.origin.host}
    this_machine = {"localhost", "127.0.0.1", "::1", *_EVERY_ADDRESS}
    return upstream.origin.port == port and (len(names) == 1 or names <= this_machine)


def unusable_encoder(table: RouteTable, encoder: str) -> str | None:
    """Why this id cannot be a prefill router's encoder, with the fix."""
    if table.is_router(encoder):
        return f'"{encoder}" is itself a router; name a plain model as the encoder'
    if any(step.upstream.auth == "passthrough" for step in table.resolve(encoder).chain):
        if encoder not in table.entries and difflib.get_close_matches(encoder, table.entries):
            return f'"{encoder}" is not an id of this config; {suggest(encoder, table.entries)}'
        return (
            f'"{encoder}" has a passthrough upstream, and no caller\'s credential goes to an '
            "encoder; give it an upstream that answers /v1/embeddings, such as:\n"
            '  [[upstreams]]\n  name = "llamacpp"\n  provider = "llamacpp"\n'
            f'  [[models]]\n  id = "{encoder}"\n  upstream_model = {{ llamacpp = "local" }}\n'
            "  price = { input = 0, output = 0 }"
        )
    return None


def falls_through(route: Route) -> bool:
    """Whether it goes to Anthropic, which has no such model, because no entry says where else."""
    first, declared = route.chain[0], route.entry and route.entry.upstream_model
    return first.upstream.name == "anthropic" and not (declared or claude.is_claude(first.model))


def _upstream(table: RouteTable, upstream: Upstream) -> Iterator[Problem]:
    origin = upstream.origin
    if _points_at(upstream, *table.server.address):
        yield error("base_url", "points at shunt's own address; name the provider's instead")
    if not (origin.tls or is_loopback(origin.host) or upstream.auth == "none"):
        yield warning("base_url", f"sends a credential to {origin.host} over plain HTTP; use https")


def _entry(table: RouteTable, entry: Entry, described: set[str]) -> Iterator[Problem]:
    for key, section in entry.router_sections().items():
        found = [*_targets(table, section.target_keys(), described), *_judges(table, section)]
        found += [*_tool_patterns(section), *_tiers(table, section)]
        yield from (problem.under(key) for problem in found)
    if (window := entry.limits.context_window) and window < _FIRST_TURN_TOKENS:
        fix = f"no agent's first turn fits in {window} tokens; give the model 32768 or more"
        yield warning("limits.context_window", fix)
    if not entry.router:
        return
    routes = table.main_routes(entry.id)
    if not clients_of(routes) and (codex := [r for r in routes if r.is_built_in_for_codex]):
        name = next(s.upstream.name for s in reversed(codex[0].chain) if s.upstream.built_in)
        yield error(
            "router",
            f'no client has a login for all of its targets: "{codex[0].id}" goes to the built-in '
            f'upstream "{name}", which takes only the credential of Codex. For a key of its own, '
            'add:\n  [[upstreams]]\n  name = "openai"\n  provider = "openai"',
        )
    # The rest is about Claude Code.
    if clients_of(routes) == {"responses"}:
        return
    if not entry.id.startswith(("claude", "anthropic")):
        fix = f'Claude Code\'s /model list may hide this id; name it "claude-{entry.id}"'
        yield warning("id", fix)
    checker = table.auxiliary_target("classifier", entry.id)
    # A project may have been given this router to keep its prompts from Anthropic.
    is_deliberate = any(entry.id in project.model for project in table.projects) and not any(
        route.chain[0].is_claude for route in routes
    )
    steps = table.resolve(checker).main_steps if checker and not is_deliberate else ()
    if not all(step.is_claude for step in steps):
        yield warning(
            "router",
            f'classifier calls can be safety checks, and go to "{checker}", another vendor\'s '
            'model; set `classifier = "<a Claude model>"` in [auxiliary.targets]',
        )


def _experiment(
    table: RouteTable, entry: Entry, experiment: Experiment, described: set[str]
) -> Iterator[Problem]:
    name, control = experiment.name, experiment.control
    if (other := table.experiments[name]) is not entry:
        yield error("name", f'"{name}" is also the experiment of "{other.id}"; rename one')
    if not table.ledger.enabled:
        yield warning("", "nothing is recorded to compare; set `enabled = true` in [ledger]")
    if not entry.router:
        yield from _targets(table, {"": entry.id}, described)
    if control == entry.id:
        yield error("control", "is this entry's own id; name the model or router to compare with")
    elif control in table.entries and table.entries[control].experiment:
        fix = "remove that one, or name another control"
        yield error("control", f'"{control}" has an experiment of its own; {fix}')
    else:
        if not table.is_router(control):
            yield from _targets(table, {"control": control}, described)
        yield from (warning("control", text) for text in _control_warnings(table, entry, control))


def _control_warnings(table: RouteTable, entry: Entry, control: str) -> Iterator[str]:
    """A client is set up for the entry, and does not know when the control serves it."""
    own, other = map(table.main_routes, (entry.id, control))
    window, smaller = (max((r.context_window or 0 for r in rs), default=0) for rs in (own, other))
    if 0 < smaller < window:
        yield (
            f'"{control}" takes {smaller:,} tokens and "{entry.id}" {window:,}, so long sessions '
            "fail in the control group; have clients compact sooner, or name another control"
        )
    if clients_of(own) - clients_of(other) and clients_of(own) != BOTH_VENDORS:
        yield (
            f'"{control}" would pass the login of a client of "{entry.id}" to another vendor, '
            "which shunt refuses; give its upstream a key"
        )
    for client in table.server.auth.allow if table.server.auth else ():
        barred = [route.id for route in other if not table.server.allows(client, route.id)]
        if barred and table.server.allows(client, entry.id):
            yield (
                f'the client "{client}" would be refused in the control group; '
                f'add "{barred[0]}" to server.auth.allow.{client}'
            )


def _projects(document: Document, table: RouteTable) -> Iterator[Problem]:
    first_at: dict[str, str] = {}
    for listed in document.projects.values():
        project = listed.section
        if any(project.problems()):
            continue
        if (
            first := first_at.setdefault(os.path.realpath(project.folder), listed.path)
        ) != listed.path:
            fix = f"is the same folder as that of {first}; list both models in one table"
            yield listed.locate(error("path", fix))
        elif not os.path.isdir(project.folder):  # noqa: PTH112 (`Path` raises on a long name.)
            fix = "is not a folder, so it matches nothing; write one that exists, with no wildcard"
            yield listed.locate(warning("path", fix))
        # The ids are then those of the remote daemon, and the launcher checks them.
        if not document.uses_remote_daemon:
            yield from map(listed.locate, _project_models(table, project))


def _project_models(table: RouteTable, project: Project) -> Iterator[Problem]:
    endpoint = table.server.codex_endpoint
    known = [*table.entries, *table.named_ids()]
    known += [route.model for route in endpoint.routes] if endpoint else []
    for model in map(plain_id, project.model):
        if model not in known:
            fix = suggest(model, dict.fromkeys(known)) if known else "add a [[models]] entry"
            yield error("model", f'"{model}" is not an id of this config; {fix}')
            continue
        own = {step.upstream.origin for route in table.main_routes(model) for step in route.chain}
        for kind in table.auxiliary.kinds:
            target = table.auxiliary_target(kind, model)
            if target and (origin := table.resolve(target).chain[0].upstream.origin) not in own:
                yield warning(
                    "model",
                    f'{kind} calls of "{model}" go to "{target}" at {origin.authority}, which '
                    "gets none of its other prompts; remove that target from [auxiliary]",
                )
                break


def _targets(table: RouteTable, keys: dict[str, str], described: set[str]) -> Iterator[Problem]:
    for path, target in keys.items():
        if table.is_router(target):
            yield error(path, f'"{target}" is itself a router; name one of its targets instead')
        elif target not in described:
            described.add(target)
            yield from (warning(path, text) for text in _target_warnings(table.resolve(target)))


def _target_warnings(route: Route) -> Iterator[str]:
    first = route.chain[0]
    price = route.price(time.time())
    if first.model.startswith("claude-") and not (first.facts or price):
        nearest = difflib.get_close_matches(first.model, claude.known_ids(), n=1, cutoff=0)[0]
        yield f'"{first.model}" is of no known Claude family; did you mean "{nearest}"?'
    elif falls_through(route):
        yield (
            f'"{route.id}" is not a Claude model, but falls through to Anthropic; give it a '
            "[[models]] entry with an upstream_model"
        )
    elif first.upstream.is_local and not route.context_window:
        yield (
            f'"{route.id}" is local and has no context_window, so a turn that is too long cannot '
            "be sent elsewhere; set it in [models.limits]"
        )
    if not price:
        yield f'"{route.id}" has no known price, so its turns cannot be costed; add [models.price]'


def _judges(table: RouteTable, section: RouterSection) -> Iterator[Problem]:
    for path, judge in section.judge_keys().items():
        chain = table.resolve(judge).chain
        if isinstance(section, Prefill):
            if unusable := unusable_encoder(table, judge):
                yield error(path, unusable)
        elif table.is_router(judge):
            yield error(path, f'"{judge}" is itself a router; name a plain model as the judge')
        elif any(step.upstream.auth == "passthrough" for step in chain):
            yield error(
                path,
                f'the judge "{judge}" has a passthrough upstream, and no caller\'s credential goes '
                'to a judge; name "judge" here, and add:\n'
                '  [[upstreams]]\n  name = "keyed"\n  provider = "anthropic"\n'
                '  [[models]]\n  id = "judge"\n'
                f'  upstream_model = {{ keyed = "{chain[0].model}" }}',
            )


def _tiers(table: RouteTable, section: RouterSection) -> Iterator[Problem]:
    paths = {target: key for key, target in section.target_keys().items()}
    now = time.time()
    for level, (lower, upper) in enumerate(pairwise(section.ordered_tiers())):
        path = f"tiers[{level}]" if isinstance(section, Ladder) else paths.get(lower.target, "")
        lower_price, upper_price = (table.resolve_tier(t).price(now) for t in (lower, upper))
        if (lower.target, lower.effort) == (upper.target, upper.effort):
            fix = "so routing does nothing between them; change one"
            yield warning(path, f'both tiers are "{lower.target}", {fix}')
        elif lower.target == upper.target and _effort_rank(lower) > _effort_rank(upper) >= 0:
            yield warning(path, f'has more effort than "{upper.name}"; are the tiers swapped?')
        elif lower_price and upper_price and lower_price.blended > upper_price.blended:
            hint = "; are the tiers swapped?"
            if lower_price.input <= upper_price.input and lower_price.output <= upper_price.output:
                hint = " on a mostly cached turn; "
                hint += "if its cached input is cheaper, set price.cache_read"
            yield warning(path, f'"{lower.target}" costs more than "{upper.target}"{hint}')


def _effort_rank(tier: Tier) -> int:
    return get_args(Effort).index(tier.effort) if tier.effort else -1


def _tool_patterns(section: Section) -> Iterator[Problem]:
    for key, value in section:
        if isinstance(value, ToolSemantics):
            for name in (name for name in value.categories() if "*" in name):
                yield warning(key, f'"{name}" matches no tool; list each by its exact name')
        elif isinstance(value, Section):
            yield from (problem.under(key) for problem in _tool_patterns(value))


def _unreachable_routes(document: Document) -> Iterator[Problem]:
    """Routes that no request can take. What was meant for them goes to the default upstream."""
    for prefix, listed in document.prefixes.items():
        if "*" in prefix:
            fix = "matches no id, since a prefix is not a glob; remove the *"
            yield listed.locate(warning("prefix", fix))
    for model, route in document.routes.items():
        entry = document.entries.get(model)
        if "*" in model:
            fix = "matches no id; use [[route_prefixes]] for a group"
        elif plain_id(model) != model:
            fix = "matches no id, since shunt strips [1m]; remove it"
        elif entry and (entry.section.upstream_model or entry.section.router):
            fix = f"has no effect, since {entry.path} has this id"
        else:
            continue
        yield route.locate(warning("model", fix))


def _budget(table: RouteTable) -> Iterator[Problem]:
    if not table.budget.has_cap:
        return
    if table.budget.clients and not table.server.auth:
        yield warning("budget.clients", "clients have names only under [server.auth]; add it")
    if not table.ledger.enabled:
        yield error("budget", "a cap counts from the ledger; set `enabled = true` in [ledger]")
    for model in table.named_ids():
        if not table.resolve(model).price(time.time()):
            fix = f'a cap cannot count "{model}", which has no price; add [models.price]'
            yield error("budget", fix)
