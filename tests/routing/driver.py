"""Drives the routing core with requests, as the daemon does, but with no sockets."""

import json
from itertools import count

import tomlkit

from shunt.config_loader import load
from shunt.replay.host import decide
from shunt.replay.recorded import RecordedTurn
from shunt.routing import transitions
from shunt.routing.core import RoutingCore
from shunt.routing.session import SessionStore, decode_state, encode_state
from shunt.routing.turn import read_turn
from shunt.wire import jsonio
from shunt.wire.messages_api import MessagesInbound
from shunt.wire.request import Request

CAPABLE, EFFICIENT = "claude-opus-5-5", "claude-sonnet-5-5"
START = 1_790_000_000
TROUBLE = "Bash! Bash!"
EDITING = "Edit Edit Edit"
COMPACTED = {"context-compacted": "reactive"}


def config(router=None, entry=None, others=(), **tables):
    """A stage router called `auto` with these keys, unless they name another type."""
    router = router or {}
    if "type" not in router:
        tiers = {"capable_target": CAPABLE, "efficient_target": EFFICIENT}
        router = {"type": "stage_router", **tiers, **router}
    models = [{"id": "auto", "router": router, **(entry or {})}, *others]
    return tomlkit.dumps({"models": models, **tables})


def conversation(calls=""):
    """A reply for each word: a call, which fails if it ends in `!`, or `.` for a human turn."""
    messages, ids = [{"role": "user", "content": "Fix it."}], count()
    for call in calls.split():
        if call == ".":
            reply, answer = "Done.", "Go on."
        else:
            id = f"toolu_{next(ids)}"
            reply = [{"type": "tool_use", "id": id, "name": call.rstrip("!"), "input": {}}]
            answer = [{"type": "tool_result", "tool_use_id": id, "is_error": call.endswith("!")}]
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": answer}]
    return messages


def table_of(folder, text):
    (folder / "config.toml").write_text(text)
    return load(folder / "config.toml").require(secrets=False)


def saved_and_loaded(sessions):
    """A new store, with each state as it comes back from JSON."""
    loaded = SessionStore()
    for key, state in sessions.items():
        loaded.merge(key, decode_state(encode_state(state)))
    return loaded


class Driver:
    def __init__(self, table, sessions=None):
        self.core = RoutingCore(table, sessions or SessionStore())
        self.time = START

    def restart(self):
        self.core = RoutingCore(self.core.table, saved_and_loaded(self.core.sessions))
        self.core.activate()

    def turn(self, calls="", *, session="s", headers=None, token_count=False, **fields):
        """Headers are named without their `x-claude-code-`."""
        body = {"model": "auto", "max_tokens": 32000, "messages": conversation(calls), **fields}
        named = {"session-id": session, **(headers or {})}
        sent = {
            name if name.startswith("x-") else f"x-claude-code-{name}": value
            for name, value in named.items()
            if value
        }
        inbound = MessagesInbound(Request(jsonio.split_object(json.dumps(body).encode())))
        return read_turn(inbound, sent, self.time, token_count=token_count)

    def propose(self, calls="", **request):
        turn = self.turn(calls, **request)
        return decide(self.core, turn, RecordedTurn(turn, None), live_judges=False)

    def serve(self, calls="", *, usage=None, **request):
        routed = self.propose(calls, **request)
        self.commit(routed, usage)
        return routed.decision

    def commit(self, routed, usage=None):
        routed = transitions.commit(self.core.sessions, routed)
        if usage:
            transitions.record_usage(self.core.sessions, routed, transitions.ServedCall(usage))
        return routed

    def route(self, calls="", **request):
        decision = self.serve(calls, **request)
        return decision.target, decision.source
