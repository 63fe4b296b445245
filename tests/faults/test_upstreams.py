"""Whatever an upstream does, the client gets a whole reply or an error, and nothing is left."""

import random

import pytest
import trustme

from tests.faults import misdeeds
from tests.faults.kinds import KINDS, ask, content_judge, ending
from tests.faults.misdeeds import HTML, PAGE, stopping_at
from tests.support.daemon import eventually
from tests.support.turns import entry, keyed, turn
from tests.support.upstream import Raw, Reply, cut_after, in_order

TURNS = [(api, model, stream) for api, model in KINDS for stream in (True, False)]


def endings(daemon, turns=TURNS):
    return {
        (api, model, stream): ending(ask(daemon, api, model, session=None, stream=stream))
        for api, model, stream in turns
    }


def broken_off():
    """A live stream has had its 200. Any other turn can still be given a status."""
    return {
        (api, model, stream): 502 if model == "held" else "error event" if stream else 502
        for api, model, stream in TURNS
    }


@pytest.mark.parametrize("name", misdeeds.UNANSWERED)
def test_no_answer_is_a_502(gateway, provider, name):
    provider.script = in_order(misdeeds.UNANSWERED[name])
    assert endings(gateway()) == dict.fromkeys(TURNS, 502)
    assert provider.wait_until(lambda: provider.open_connections <= (name == "HTML"))


@pytest.mark.parametrize("name", misdeeds.BROKEN_OFF)
def test_a_reply_that_breaks_off_is_an_error(gateway, provider, name):
    provider.script = in_order(misdeeds.BROKEN_OFF[name])
    assert endings(gateway()) == broken_off()
    assert provider.wait_until(lambda: not provider.open_connections)


def test_a_reply_that_drips_arrives_whole(gateway, provider):
    provider.script = in_order(misdeeds.byte_by_byte)
    assert endings(gateway()) == dict.fromkeys(TURNS, "whole")


def test_a_length_that_is_too_long_spoils_only_a_reply_with_no_end_of_its_own(gateway, provider):
    provider.script = in_order(misdeeds.lying_by(1))
    assert endings(gateway()) == {each: "whole" if each[2] else 502 for each in TURNS}


@pytest.mark.parametrize("framing", ["chunked", "length", "none"])
def test_a_cut_at_any_byte_never_passes_for_a_whole_reply(gateway, provider, framing):
    daemon, chance, seen = gateway(), random.Random(framing), set()
    for api, model, stream in TURNS * 5:
        then = chance.choice(["cut", "reset"])
        provider.script = in_order(stopping_at(chance.random(), then, framing))
        response = ask(daemon, api, model, session=None, stream=stream)
        seen.add(outcome := ending(response))
        if outcome == "whole":
            assert stream and b"answer" in response.body
    assert {502, "error event"} <= seen <= {502, "error event", "whole"}
    assert provider.wait_until(lambda: not provider.open_connections)


def test_an_error_page_keeps_its_status(gateway, provider):
    provider.script = in_order(Raw(503, PAGE, HTML))
    daemon = gateway()
    for api, model in KINDS:
        response = ask(daemon, api, model)
        assert (response.status, b"Sign in" in response.body) == (503, True)


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/messages/count_tokens"])
def test_a_page_in_place_of_a_reply_names_the_upstream(gateway, provider, path):
    provider.script = in_order(Raw(200, PAGE, HTML))
    response = gateway().post(turn(model="plain"), path)
    assert (response.status, '"anthropic-api"' in response.error) == (502, True)


def test_idle_connections_that_were_closed_are_replaced(gateway, provider, judge):
    daemon = gateway()
    for each in TURNS:
        assert endings(daemon, [each]) == {each: "whole"}
        provider.drop_connections()
        judge.drop_connections()
    assert daemon.metric("shunt_router_judge_calls_total", outcome="ok") == 4


def test_a_bad_certificate_is_named_and_gets_no_request(gateway, provider, judge, upstreams):
    impostor = upstreams(tls=trustme.CA())
    provider.url = impostor.url
    daemon = gateway()
    for api, model in KINDS:
        response = ask(daemon, api, model)
        assert (response.status, "certificate" in response.error) == (502, True)
    assert not impostor.requests
    assert impostor.wait_until(lambda: not impostor.open_connections)


def test_certificates_that_could_not_be_read_are_read_again(
    serve, upstreams, tmp_path, monkeypatch
):
    authority = trustme.CA()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    daemon = serve(keyed("own", upstreams(tls=authority)) + entry("plain", own="claude-opus-5-6"))
    assert "SSL_CERT_FILE" in daemon.post(turn(model="plain")).error
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    assert daemon.post(turn(model="plain")).status == 200


@pytest.mark.parametrize("misdeed", [*misdeeds.UNANSWERED.values(), *misdeeds.BROKEN_OFF.values()])
def test_a_broken_judge_costs_no_turn_and_no_review(gateway, judge, misdeed):
    judge.script = in_order(misdeed)
    daemon = gateway()
    assert ask(daemon, "anthropic", "judged").route == ("strong", "classifier_fail_open")
    assert ask(daemon, "anthropic", "held").route == ("plain", "advisor_fail_open")
    judge.script = content_judge
    assert ask(daemon, "anthropic", "held").route == ("plain", "advisor_approve")


def test_a_held_turn_that_is_cut_keeps_its_usage_and_its_review(gateway, provider):
    provider.script = in_order(cut_after(3), Reply("ok"))
    daemon = gateway()
    assert ask(daemon, "anthropic", "held", stream=True).status == 502
    assert (daemon.rows(1)[0]["input_tokens"], daemon.rows(1)[0]["cache_read_tokens"]) == (120, 900)
    assert ask(daemon, "anthropic", "held").route == ("plain", "advisor_approve")
    assert eventually(lambda: provider.open_connections == 1)
