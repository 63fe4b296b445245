"""A config file that is empty or half written does not take over."""

import pytest

from shunt.config.truncation import truncation_risk
from shunt.config_loader import load
from shunt.control import client
from tests.support.cli import shunt
from tests.support.daemon import Client, eventually
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, entry, keyed, turn

ROUTER = STAGE.replace(SONNET, "qwen")
MODEL = """
[[models]]
id = "qwen"

[models.upstream_model]
local = "qwen3-coder"

[models.price]
input = 0
output = 0
"""
WINDOW = """
[models.limits]
context_window = 65536
"""
ROUTES = """
[[route_prefixes]]
prefix = "llama"
provider = "local"

[auxiliary]
scope = "all"
targets.probe = "qwen"
"""


@pytest.fixture
def local(upstreams):
    return upstreams(strict=False)


@pytest.fixture
def head(local):
    return f"""# Routine work stays on this machine.

[[upstreams]]
name = "local"
kind = "chat"
base_url = "{local.url}"
"""


def serves_locally(daemon):
    bodies = turn(), turn(model="qwen"), turn(model="llama3"), turn(model=OPUS, max_tokens=1)
    return all(daemon.post(body).headers["x-gateway-upstream"] == "local" for body in bodies)


ROUTER_FIRST, ROUTER_LAST = ROUTER + ROUTES + MODEL + WINDOW, ROUTES + MODEL + WINDOW + ROUTER


@pytest.mark.parametrize(
    ("body", "edited"),
    [
        pytest.param(ROUTER_FIRST, False, id="router first, saved again", marks=pytest.mark.real),
        pytest.param(ROUTER_FIRST, True, id="router first, edited"),
        pytest.param(ROUTER_LAST, False, id="router last, saved again"),
        pytest.param(ROUTER_LAST, True, id="router last, edited", marks=pytest.mark.real),
    ],
)
def test_no_cut_sends_a_local_prompt_to_anthropic(serve, anthropic, home, head, body, edited):
    daemon = serve(whole := head + body)
    text = whole.replace("65536", "32768").replace("Routine", "All") if edited else whole
    usable = 0
    for end in range(len(text)):
        (cut := home / "cut.toml").write_text(text[:end])
        # Most cuts within a line are errors, which no reload lets through.
        if not (load(cut).table or text[end] == "\n"):
            continue
        usable += 1
        if daemon.reload(text[:end]) is None:
            assert serves_locally(daemon), text[:end]
            assert daemon.reload(whole, force=True) is None
    assert (usable > 40, serves_locally(daemon), anthropic.requests) == (True, True, [])


@pytest.mark.parametrize("text", ["", " \n\t\n", "# shunt's config\n"])
def test_a_blank_file_is_refused_by_the_watcher_and_by_reload(serve, home, head, text):
    daemon = serve(head + ROUTER + MODEL + ROUTES)
    (home / "config.toml").write_text(text)
    assert "has no settings" in eventually(lambda: client.call("status")["reload_error"])
    assert (shunt("reload").code, serves_locally(daemon)) == (1, True)
    forced = shunt("reload", "--force")
    assert (forced.code, "has no settings" in forced.err) == (0, True)


def test_a_removal_that_redirects_prompts_says_how_to_apply_it(serve, home, head):
    daemon = serve(head + STAGE + entry(SONNET, local="qwen3-coder"))
    (home / "config.toml").write_text(head + STAGE)
    refused = shunt("reload")
    assert (refused.code, f"lacks models.{SONNET}" in refused.err) == (1, True)
    assert "shunt reload --force" in refused.err
    assert daemon.post(turn()).headers["x-gateway-upstream"] == "local"
    assert shunt("reload", "--force").code == 0
    assert daemon.post(turn()).headers["x-gateway-upstream"] == "anthropic"


LOCAL = keyed("local", "http://127.0.0.1:1")
QWEN = LOCAL + ROUTER + entry("qwen", local="q")
CAP = "[budget]\ndaily_usd = 5\n"
OVERLAY = '[models.subagents]\ntype = "passthrough"\ntarget = "q"'
OLLAMA = '[[upstreams]]\nname = "local"\nprovider = "ollama"\n'


def harm(home, old, new):
    (home / "old.toml").write_text(old)
    (home / "new.toml").write_text(new)
    loaded = load(home / "old.toml"), load(home / "new.toml")
    assert all(config.table for config in loaded)
    return truncation_risk(*loaded)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (QWEN, QWEN.replace('local = "q"', f'anthropic = "{HAIKU}"')),
        (QWEN, QWEN.replace('efficient_target = "qwen"', f'efficient_target = "{SONNET}"')),
        (QWEN, QWEN.replace(":1", ":3")),
        (STAGE, QWEN),
        (STAGE + "min_dwell_turns = 4", STAGE),
        (STAGE + entry("spare", anthropic=HAIKU), STAGE),
        (CAP + STAGE, STAGE),
        (STAGE + CAP, STAGE),
        (LOCAL + entry("q", local="q"), STAGE),
        (STAGE, STAGE.replace("claude-auto", "claude-mine")),
        (STAGE + STAGE.replace("claude-auto", "claude-mine"), STAGE),
        (QWEN, keyed("other", "http://127.0.0.1:3") + ROUTER + entry("qwen", other="q")),
    ],
)
def test_an_ordinary_edit_needs_no_force(home, old, new):
    assert harm(home, old, new) is None


@pytest.mark.parametrize(
    ("kept", "lost"),
    [
        (LOCAL, '[server]\ndefault_provider = "local"'),
        (LOCAL, '[server.codex_endpoint]\nprovider = "local"'),
        (LOCAL, f'[[routes]]\nmodel = "{SONNET}"\nprovider = "local"'),
        (entry("q", local="q") + OLLAMA, 'base_url = "http://127.0.0.1:1"'),
        (STAGE + '[[upstreams]]\nname = "anthropic"\n', 'base_url = "http://127.0.0.1:1"'),
        (QWEN, f'[auxiliary.targets]\nclassifier = "{SONNET}"'),
        (LOCAL + entry("q", local="q") + STAGE, OVERLAY),
        ('[[models]]\nid = "claude-auto"\n', STAGE.partition('auto"\n')[2]),
        (STAGE, "[server.auth]"),
    ],
)
def test_other_lost_endings_are_noticed(home, kept, lost):
    assert harm(home, kept + lost, kept).startswith("lacks")


def test_the_loss_of_a_router_with_a_local_tier_is_noticed_beside_another_router(home):
    other = STAGE.replace("claude-auto", "claude-mine") + LOCAL + entry("qwen", local="q")
    assert "lacks models.claude-auto" in harm(home, other + ROUTER, other)


def test_a_new_target_whose_entry_is_not_yet_written_is_noticed(home):
    assert 'no entry for "next"' in harm(home, QWEN, QWEN.replace('get = "qwen"', 'get = "next"'))


@pytest.mark.parametrize("state", ["empty", "cut", "deleted"])
def test_restart_keeps_a_daemon_whose_file_is_not_whole(detached, serve, home, head, state):
    daemon, file = serve(head + ROUTER + MODEL + ROUTES), home / "config.toml"
    file.unlink() if state == "deleted" else file.write_text((head + ROUTER) * (state == "cut"))
    refused = shunt("restart")
    assert (refused.code, "shunt restart --force" in refused.err) == (1, True)
    assert serves_locally(daemon)
    if state == "cut":
        assert shunt("restart", "--force").code == 0
        restarted = Client(client.find()["port"])
        assert restarted.post(turn()).headers["x-gateway-upstream"] == "anthropic"


def test_reports_go_by_the_config_in_force(serve, home, head, local):
    config = head + STAGE + 'deescalate = "cache_aware"\n' + entry("q", local="q")
    daemon = serve(config)
    daemon.post(turn(model="claude-opus-99"))  # No price data lists it.
    daemon.post(turn("Bash!", "Bash!"), session="s")
    daemon.rows(2)

    def reports():
        findings = shunt("doctor", "--json").json["findings"]
        dialled = [each["message"] for each in findings if each["subject"] == "upstream"]
        assumed = shunt("stats", "--json").json["assumed_prices"]
        return shunt("why").out.partition("Way down")[2], assumed, shunt("routes").out, dialled

    before = reports()
    assert all(before)
    for text in (STAGE, "[[["):
        assert daemon.reload(text)
        assert reports() == before
