"""Three daemons on one PostgreSQL behind real nginx, through a kill and an outage."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPException
from itertools import count, cycle
from typing import NamedTuple

import pytest

from tests.faults.kinds import ending
from tests.support.daemon import Client, eventually
from tests.support.nginx import example_nginx
from tests.support.postgres import Postgres, query
from tests.support.turns import OPUS, SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Reply, Usage, frames

pytestmark = pytest.mark.real

CLIENTS = [f"client{number}" for number in range(12)]
# Each id is used by two clients, of which one has had trouble.
SESSIONS = [(CLIENTS[number % 12], f"s{number // 2}", number % 2) for number in range(200)]
OUTAGE_SECONDS = 30
TEAM_CAP, OWN_CAP, DEAR_TURN = 60, 20, 0.5
# A call's input tokens number it, and are free. Only a dear turn has output.
PRICE = "price = { input = 0, output = 50, cache_read = 0, cache_write = 0 }\n"
CONFIG = f"""
[store]
url = "${{SHUNT_DATABASE_URL}}"
[server]
allowed_hosts = ["shunt.example.com"]
[server.auth]
[budget]
daily_usd = {TEAM_CAP}
action = "refuse"
[budget.clients.batch]
daily_usd = {OWN_CAP}
action = "refuse"
{STAGE}{entry(OPUS, anthropic=OPUS)}{PRICE}{entry(SONNET, anthropic=SONNET)}{PRICE}
"""


class Sent(NamedTuple):
    number: int
    began: float
    ended: float
    is_whole: bool
    kept_tier: bool


class Team:
    def __init__(self):
        self.sent = []
        # The daemon that made each call, by the call's number.
        self.served_by = {}
        self._numbers = count(1)

    def reply(self, request):
        number, most = int(request.json["system"]), request.json["max_tokens"]
        assert number not in self.served_by
        self.served_by[number] = request.headers["x-api-key"]
        reply = Reply("a few words", usage=Usage(number, most if most == 10_000 else 0, 0, 0))

        def slowly(handler):
            first, *rest = frames(request, reply)
            handler.start_stream()
            handler.write([first])
            handler.pause(0.1)
            handler.write(rest)
            handler.end_stream()

        return slowly

    def post(self, front, client, session, *steps, most=300):
        number = next(self._numbers)
        body = turn(*steps, system=str(number), max_tokens=most, stream=True)
        headers = {"x-api-key": f"token-of-{client}", "host": "shunt.example.com"}
        return number, front.post(body, headers=headers, session=session)

    def work(self, front, client, session, in_trouble, *steps):
        began, is_whole, target = time.monotonic(), False, None
        try:
            number, response = self.post(front, client, session, *steps)
            is_whole = response.status == 200 and ending(response) == "whole"
            target = response.route[0]
        except (OSError, HTTPException):
            number = 0
        wanted = OPUS if in_trouble else SONNET
        self.sent.append(Sent(number, began, time.monotonic(), is_whole, target == wanted))

    @contextmanager
    def working(self, front):
        """Twenty turns are under way all the time, and each session has one at most."""
        over = threading.Event()

        def keep_working(sessions):
            for session in cycle(sessions):
                if over.is_set():
                    return
                self.work(front, *session, "Read")

        with ThreadPoolExecutor(20) as pool:
            lanes = pool.map(keep_working, (SESSIONS[lane::20] for lane in range(20)))
            try:
                yield
            finally:
                over.set()
            list(lanes)

    def go_on(self):
        wanted = len(self.sent) + 3 * len(SESSIONS)
        eventually(lambda: len(self.sent) >= wanted, 120)

    def spend_up_to_the_cap(self, front, client):
        """Returns the numbers of the turns that were served."""

        def spend(lane):
            numbers = []
            while True:
                number, response = self.post(front, client, f"dear{lane}", most=10_000)
                if "x-should-retry" in response.headers:
                    return numbers
                assert response.status in (200, 429)
                numbers += [number] * (response.status == 200)

        with ThreadPoolExecutor(12) as pool:
            return [number for numbers in pool.map(spend, range(12)) for number in numbers]


@contextmanager
def behind_nginx(daemons, folder, *, hashed):
    folder.mkdir()
    with example_nginx([daemon.port for daemon in daemons], folder, None, hashed=hashed) as port:
        yield Client(port)


@pytest.mark.usefixtures("postgres")
@pytest.mark.parametrize("faults_under", ["hashing", "round-robin"])
def test_a_team_works_through_a_kill_and_an_outage(
    spawn, provider, tmp_path, monkeypatch, faults_under
):
    team, stack = Team(), ExitStack()
    provider.script = team.reply
    tokens = ",".join(f"{name}:token-of-{name}" for name in (*CLIENTS, "batch"))
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", tokens)
    with stack:
        # With the usual settings, so that a commit outlasts a crash.
        server = stack.enter_context(Postgres({}))
        monkeypatch.setenv("SHUNT_DATABASE_URL", url := server.new_database())
        with ThreadPoolExecutor(3) as pool:
            daemons = list(
                pool.map(
                    lambda name: spawn(
                        CONFIG + keyed("anthropic", provider, key=name), tmp_path / name
                    ),
                    ("doomed", "second", "third"),
                )
            )
        doomed, *survivors = daemons
        hashing = stack.enter_context(behind_nginx(daemons, tmp_path / "a", hashed=True))
        round_robin = stack.enter_context(behind_nginx(daemons, tmp_path / "b", hashed=False))
        front = hashing if faults_under == "hashing" else round_robin

        def all_is_written(daemon):
            metrics = daemon.get("/metrics", {"x-api-key": "token-of-batch"}).body
            return b"store_up 1" in metrics and b"store_waiting_calls 0" in metrics

        for client, session, in_trouble in SESSIONS:
            team.work(
                hashing, client, session, in_trouble, *["Bash!" if in_trouble else "Read"] * 2
            )
        for each in (hashing, round_robin):
            with team.working(each):
                team.go_on()
        dear = team.spend_up_to_the_cap(front, "batch")
        assert OWN_CAP <= len(dear) * DEAR_TURN <= OWN_CAP + len(daemons) * DEAR_TURN

        with team.working(front):
            team.go_on()
            before_kill = time.monotonic()
            doomed.child.kill()
            doomed.child.wait()
            killed = time.monotonic()
            team.go_on()
            went_down = time.monotonic()
            with server.stopped(crash=True):
                time.sleep(OUTAGE_SECONDS)
                assert not any(map(all_is_written, survivors))
            eventually(lambda: all(map(all_is_written, survivors)), 60)
            came_back = time.monotonic()
            team.go_on()
        dear += team.spend_up_to_the_cap(front, CLIENTS[0])
        assert TEAM_CAP <= len(dear) * DEAR_TURN <= TEAM_CAP + len(survivors) * DEAR_TURN
        for daemon in survivors:
            daemon.child.terminate()
            daemon.child.wait()
        recorded = Counter(number for (number,) in query(url, "SELECT input_tokens FROM calls"))

    failed = [sent for sent in team.sent if not sent.is_whole]
    for sent in failed:
        assert sent.began < killed and sent.ended > before_kill
        assert team.served_by.get(sent.number, "doomed") == "doomed"
    while_up = [s for s in team.sent if s.ended < went_down or s.began > came_back]
    assert [sent for sent in while_up if sent.is_whole and not sent.kept_tier] == []
    of_survivors = {number for number, name in team.served_by.items() if name != "doomed"}
    assert of_survivors <= recorded.keys() <= team.served_by.keys()
    assert set(recorded.values()) == {1}
    assert set(team.served_by.values()) == {"doomed", "second", "third"}
    assert not any("internal error" in daemon.log for daemon in daemons)
    lost = sum(sent.is_whole and sent.number not in recorded for sent in team.sent)
    print(
        f"{len(team.sent)} turns, {len(failed)} failed, "
        f"{len(team.sent) - len(while_up)} in the outage, of which "
        f"{sum(s.is_whole and not s.kept_tier for s in team.sent)} were on another tier; "
        f"the kill lost {lost} finished calls; ${len(dear) * DEAR_TURN} of ${TEAM_CAP} spent"
    )
