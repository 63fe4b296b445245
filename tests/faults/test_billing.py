"""However turns end, the ledger agrees with the upstream's own bill."""

import json
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from shunt.upstream import health
from tests.faults.kinds import PATHS, ask, ending
from tests.support.daemon import eventually, ledger_rows
from tests.support.shared import ROOT
from tests.support.turns import SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Raw, Reply, Usage, frames, in_order

INPUT, CACHED, OUTPUT = 3, 0.3, 15
PRICE = f"price = {{ input = {INPUT}, output = {OUTPUT}, cache_read = {CACHED} }}\n"
WORDS = ("the", "parser", "returns", "None", "if", "a", "(self,", "index)", "naïve", "->", "42")
# The upstream's tokenizer is not the one that shunt's estimates assume.
CHARACTERS_PER_TOKEN = 3.5
FATES = ("whole", "whole", "cancelled", "cancelled", "cut", "refused", "reset", "opens with error")


def prose(draw, words):
    return " ".join(draw.choices(WORDS, k=words))


def tokens(text):
    return round(len(text) / CHARACTERS_PER_TOKEN)


class Provider:
    """Bills each request's prompt and what it wrote of the reply. It caches what it has read."""

    def __init__(self, seed):
        self.usd = 0
        self.fates = Counter()
        self._seed = seed
        self._cached = {}
        self._tries = Counter()
        self._lock = threading.Lock()

    def answer(self, request):
        history = request.json.get("messages") or request.json["input"]
        text = json.dumps(history, ensure_ascii=False)
        session = text.partition("session ")[2][:3]
        with self._lock:
            self._tries[session] += 1
            draw = random.Random(f"{self._seed} {session} {self._tries[session]}")
            fate = draw.choice(FATES)
            self.fates[request.api, fate] += 1
        if fate == "refused":
            return Raw(draw.choice([429, 500, 529]), {"error": {"message": "Busy"}})
        if fate == "reset":
            return lambda handler: handler.reset()
        if fate == "opens with error":
            event = 'data: {"type": "error", "error": {"code": 502, "message": "Gone"}}\n\n'
            return Raw(200, event, {"content-type": "text/event-stream"})
        words = prose(draw, draw.randrange(100, 1500))
        prompt, key = tokens(text), (session, request.credential)
        cached = min(self._cached.get(key, 0), prompt)
        self._cached[key] = prompt
        usage = Usage(prompt - cached, tokens(words), cached, 0)
        with self._lock:
            self.usd += (usage.input * INPUT + cached * CACHED + usage.output * OUTPUT) / 1e6
        if fate == "whole":
            return Reply(words, usage=usage)

        def breaks_off(handler):
            sent = frames(request, Reply(f"{words} <{fate}>", usage=usage))
            handler.start_stream()
            handler.write(sent[: 1 + next(n for n, f in enumerate(sent) if fate.encode() in f)])
            (handler.cut if fate == "cut" else handler.hang)()

        return breaks_off


def send(daemon, api, body, session):
    """Whether the turn needs no retry. The client hangs up where the upstream expects that."""
    headers = {"session-id": session}
    with closing(daemon.open(body, PATHS[api], headers, session=session)) as connection:
        response, seen = connection.getresponse(), b""
        while line := response.readline():
            if b"<cancelled>" in (seen := seen + line):
                response.close()
                return True
    return response.status == 200 and b"<cut>" not in seen and b'"Gone"' not in seen


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.real)])
def test_a_mix_of_cancelled_cut_retried_and_failed_over_turns(serve, upstreams, monkeypatch, seed):
    monkeypatch.setattr(health, "BACKOFF_SECONDS", 0)
    provider = Provider(seed)
    server = upstreams(provider.answer, strict=False)
    config = ""
    for kind in PATHS:
        chain = {f"{kind}-{place}": SONNET if kind == "anthropic" else "small" for place in "ab"}
        config += "".join(keyed(name, server, kind) for name in chain)
        config += entry(f"on-{kind}", **chain) + PRICE
    daemon = serve(config)

    def converse(number):
        draw, session = random.Random(f"{seed} {number}"), f"{number:03}"
        api, kind = list(PATHS)[number % 3], list(PATHS)[number // 3 % 3]
        history = [{"role": "user", "content": f"session {session} {prose(draw, 3000)}"}]
        for _ in range(8):
            body = {"model": f"on-{kind}", "stream": True}
            body |= {"input": history} if api == "responses" else {"messages": history}
            body |= {"max_tokens": 4000} if api == "anthropic" else {}
            while not send(daemon, api, body, session):
                pass
            history.append({"role": "assistant", "content": prose(draw, 100)})
            history.append({"role": "user", "content": prose(draw, draw.randrange(50, 800))})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(converse, range(18)))
    daemon.stop(10)
    rows = ledger_rows()
    assert len(provider.fates) == len(PATHS) * len(set(FATES))
    assert len(rows) == len(server.requests)
    assert {row["outcome"] for row in rows} == {"ok", "cancelled", "failed", "broken"}
    for kind in PATHS:
        assert any(row["upstream"] == f"{kind}-b" for row in rows)
    assert sum(row["cost_usd"] for row in rows) == pytest.approx(provider.usd, rel=0.15)


def test_a_killed_daemon_loses_the_turns_under_way_and_no_other(spawn, provider):
    daemon = spawn()
    provider.script = in_order(
        Reply("ok"), lambda handler: (handler.start_stream(), handler.hang())
    )
    assert ending(ask(daemon, "anthropic", "plain", stream=True)) == "whole"
    eventually(ledger_rows)
    with ExitStack() as streams:
        for _ in range(10):
            streams.enter_context(closing(daemon.open(turn(model="plain", stream=True))))
        assert provider.wait_until(lambda: len(provider.requests) == 11)
        daemon.child.kill()
        daemon.child.wait()
    assert [row["outcome"] for row in ledger_rows()] == ["ok"]
    assert "Turns under way leave no row" in (ROOT / "docs" / "costs.md").read_text()


def test_a_daemon_that_is_told_to_stop_records_the_turns_that_it_cuts_off(serve, anthropic):
    anthropic.script = in_order(lambda handler: (handler.start_stream(), handler.hang()))
    daemon = serve(STAGE)
    with closing(daemon.open(turn(stream=True))) as connection:
        assert connection.getresponse().status == 200
        daemon.stop()
    assert [(row["outcome"], row["estimated"]) for row in ledger_rows()] == [("cancelled", 1)]
