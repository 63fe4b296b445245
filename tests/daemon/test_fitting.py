"""Requests written for one Claude model, as another one gets them."""

import pytest

from tests.support.turns import HAIKU, OPUS, SONNET, TOOLS, turn

USER = {"role": "user", "content": "Fix it"}
MESSAGE_EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
QUERY = {"name": "Query", "input_schema": {"type": "object"}}


def sets_effort(effort, content=None):
    return {"role": "system", "content": content or [], "output_config": {"effort": effort}}


def defines(tool):
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}
    return {"role": "system", "content": [added]}


@pytest.fixture
def received(serve, anthropic):
    """What each of these models gets for a request to an alias, and accepts."""

    def send(*models, betas=None, route="", **fields):
        daemon = serve(
            "".join(
                f'[[routes]]\nmodel = "alias-{n}"\nprovider = "anthropic"\n'
                f'upstream_model = "{model}"\n{route}\n'
                for n, model in enumerate(models)
            )
        )
        for n in range(len(models)):
            request = turn(model=f"alias-{n}", **fields)
            response = daemon.post(request, headers={"anthropic-beta": betas})
            assert response.status == 200, response.body
        return anthropic.requests

    return send


def test_between_tools_becomes_the_targets_own_mode(received):
    models = ("claude-sonnet-5-5", HAIKU, "claude-haiku-4-5", OPUS, SONNET)
    seen = received(*models, thinking={"type": "between_tools"})
    modes = [each.json["thinking"]["type"] for each in seen]
    assert modes == ["between_tools", "disabled", "disabled", "adaptive", "adaptive"]
    assert seen[-1].json["output_config"] == {"effort": "low"}


def test_fast_mode_goes_only_to_a_model_that_has_it(received):
    opus_versions = ("claude-opus-5-6", "claude-opus-4-7", "claude-opus-5-5", "claude-opus-5")
    seen = received(SONNET, *opus_versions, speed="fast")
    assert [each.json.get("speed") for each in seen] == [None, None, None, "fast", "fast"]


def test_the_fast_mode_flag_goes_with_the_field(received):
    [seen] = received(SONNET, speed="fast", betas="fast-mode-2026-02-01,new-2027")
    assert seen.betas == ["new-2027"]


def test_with_thinking_disabled_the_effort_is_one_that_the_model_takes(received):
    fields = {"thinking": {"type": "disabled"}, "output_config": {"effort": "xhigh"}}
    seen = received(HAIKU, "claude-opus-5", "claude-opus-4-8", **fields)
    assert [each.json["output_config"]["effort"] for each in seen] == ["high", "high", "xhigh"]
    assert {each.json["thinking"]["type"] for each in seen} == {"disabled"}


def test_a_messages_effort_moves_to_the_top_level(received):
    messages = [USER, sets_effort("low"), sets_effort("max", "Take care.")]
    fields = {"messages": messages, "output_config": {"effort": "high"}}
    models = ("claude-opus-4-8", "claude-sonnet-4-6", OPUS)
    with_role, without_role, able = received(*models, betas=MESSAGE_EFFORT_BETA, **fields)
    assert with_role.json["messages"] == [USER, {"role": "system", "content": "Take care."}]
    assert (
        with_role.json["output_config"] == without_role.json["output_config"] == {"effort": "max"}
    )
    assert MESSAGE_EFFORT_BETA not in with_role.betas
    assert (able.json["messages"], MESSAGE_EFFORT_BETA in able.betas) == (messages, True)


def test_the_configs_effort_wins_over_a_messages(received):
    [seen] = received(OPUS, route='effort = "low"', messages=[USER, sets_effort("max")])
    assert (seen.json["messages"], seen.json["output_config"]) == ([USER], {"effort": "low"})


def test_mythos_is_fitted_like_fable(received):
    fields = {"thinking": {"type": "disabled"}, "tool_choice": {"type": "any"}, "temperature": 0}
    fable, *mythos = received(
        "claude-fable-5-1", "claude-mythos-5-1", "claude-mythos-5-2", **fields
    )
    assert [each.json | {"model": fable.model} for each in mythos] == [fable.json] * 2


@pytest.mark.parametrize("tools", [TOOLS, []])
def test_a_tool_defined_in_a_message_is_offered(received, tools):
    newer = QUERY | {"description": "Reads only."}
    messages = [USER, defines(QUERY), defines(newer)]
    [seen] = received("claude-sonnet-4-6", messages=messages, tools=tools)
    assert seen.json["tools"] == [*tools, newer]
    assert seen.json["messages"][1]["content"][0]["text"] == "The tool Query is now available."


def test_a_task_budget_and_compaction_go_only_to_a_model_that_has_them(received):
    fields = {
        "output_config": {"task_budget": {"type": "tokens", "total": 50_000}},
        "context_management": {"edits": [{"type": "compact_20260112"}]},
    }
    older, newer = received("claude-haiku-4-5", OPUS, **fields)
    assert not fields.keys() & older.json.keys()
    assert fields.items() <= newer.json.items()
