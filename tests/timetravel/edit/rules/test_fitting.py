"""The rules as a user meets them: in forks, replays, tests and chats, against providers that refuse."""

import json
from itertools import pairwise

import pytest

from forkmind import Edit
from forkmind.providers.registry import ANTHROPIC
from forkmind.spaces.model_choice import ChosenModel
from forkmind.wire.neutral import Message, Text
from tests.support import encode, user
from tests.support.recording import Recorder
from tests.support.strict import Support
from tests.support.upstream import Answer, Upstream, completion, says

ACCOUNT = {"openai-organization": "org-1", "openai-project": "proj_1", "anthropic-workspace-id": "wrkspc_1"}
AZURE_PATH = "/openai/deployments/old/chat/completions?api-version=1"


def refusal(message, status=400, **fields):
    return Answer([encode({"error": {"message": message, **fields}})], status)


def no_temperature(seen):
    return refusal("`temperature` is not supported.") if "temperature" in seen.json else says()(seen)


def recorded(box, **fields):
    with Recorder(box) as recorder:
        return recorder.chat(user("Plan a day."), **fields).node_id


def test_a_refused_parameter_is_left_out_with_a_note(box, project, upstream):
    upstream.script = no_temperature
    fork = project.fork(recorded(box, temperature=0), Edit(model="gpt-5"))
    assert fork.ok
    assert fork.notes == ["gpt-5 would refuse `temperature` in this request, so it was left out."]


@pytest.mark.parametrize(
    "edit",
    [
        Edit(model="gpt-5", set={"temperature": 0.5}),
        Edit(request={"model": "gpt-5", "messages": [user("a")], "temperature": 0.5}),
    ],
)
def test_a_parameter_that_the_user_set_stays(box, project, upstream, edit):
    project.fork(recorded(box, temperature=0), edit)
    assert upstream.seen[-1].json["temperature"] == 0.5


def test_stream_options_that_the_user_set_stay(box, project, upstream):
    project.fork(recorded(box), Edit(set={"stream_options.include_usage": True}))
    assert "stream_options" in upstream.seen[-1].json


def test_what_this_model_and_host_accepted_stays(box, project, upstream):
    project.fork(recorded(box, model="gpt-5", temperature=0), Edit(message="Other."))
    assert upstream.seen[-1].json["temperature"] == 0


def test_a_refused_call_is_fitted_only_once_it_is_edited(box, project, upstream):
    upstream.script = no_temperature
    node = box.start().chat(user("a"), model="gpt-5", temperature=0).id
    project.fork(node)
    assert upstream.seen[1].body == upstream.seen[0].body
    assert project.fork(node, Edit(message="b")).ok


def test_a_setting_that_switches_reasoning_on_costs_the_temperature(box, project, upstream):
    upstream.script = no_temperature
    assert project.fork(recorded(box, model="gpt-5.4", temperature=0), Edit(set={"reasoning_effort": "high"})).ok


@pytest.mark.parametrize(
    ("model", "fields", "limit"),
    [("claude-opus-5", {}, 20_000), ("claude-opus-5", {"max_tokens": 99}, 99), ("claude-3-haiku", {}, 4096)],
)
def test_only_forkminds_own_limit_grows_to_hold_thinking(box, project, upstream, model, fields, limit):
    project.fork(recorded(box, **fields), Edit(provider="anthropic", model=model))
    assert upstream.seen[-1].json["max_tokens"] == limit


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_a_hinted_replay_suits_a_strict_template_and_chains(box, record, project, upstream, dialect):
    first = record(dialect)[0]
    model = Support()

    def strict(seen):
        roles = [item.get("role") for item in seen.json.get("messages") or seen.json["input"]]
        has_two_users = any(role == following == "user" for role, following in pairwise(roles))
        return refusal("Roles must alternate.") if "system" in roles[1:] or has_two_users else model(seen)

    upstream.script = strict
    replay = project.replay(first, Edit(hint="Spend little."))
    assert replay.error is None
    assert [seen.body.count(b"Spend little.") for seen in upstream.seen] == [1] * 4
    assert [project.node(node).parent_id for node in replay.nodes[1:]] == replay.nodes[:-1]
    assert box.cli("log").out.count("Spend little.") == 4


def test_mistrals_models_get_no_hint_straight_after_a_result(record, project, upstream):
    project.fork(record("chat")[1], Edit(model="mistral-large-latest", hint="Spend little."))
    assert [item["role"] for item in upstream.seen[-1].json["messages"][-3:]] == ["tool", "assistant", "user"]


@pytest.mark.parametrize(
    ("answer", "name"),
    [
        (refusal("Unsupported value.", param="seed"), "seed"),
        (refusal("Unsupported value.", param="reasoning.effort"), "reasoning.effort"),
        (refusal("temperature: not supported"), "temperature"),
        (refusal("Use 'max_completion_tokens', not 'stop'."), "stop"),
        (refusal("Unsupported parameter: seed"), "seed"),
        (Answer([encode({"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs"}]})], 422), "seed"),
        (refusal("Unexpected role 'user'. The user must stop."), None),
        (refusal("No such 'model'.", param="model"), None),
        (refusal("temperature too high in the data centre", 500), None),
    ],
)
def test_the_parameter_in_an_error_is_found(box, project, upstream, answer, name):
    node = recorded(box, temperature=0, seed=1, stop="x", user="u", reasoning={"effort": "low"})
    upstream.always(answer)
    assert project.fork(node).branches[0].refused_parameter == name


def test_the_command_line_says_which_unset_mends_a_refusal(box, upstream):
    upstream.script = no_temperature
    node = recorded(box, temperature=0)
    assert "--unset temperature" in box.cli("fork", node, code=1).err
    box.cli("fork", node, "--unset", "temperature")


def test_a_pinned_test_and_its_judge_are_fitted(box, upstream):
    def strict(seen):
        if "/messages" not in seen.path:
            return no_temperature(seen)
        text = {"type": "text", "text": json.dumps({"score": int(seen.json["max_tokens"] > 4096)})}
        return Answer([encode({"type": "message", "role": "assistant", "content": [text], "stop_reason": "end_turn"})])

    upstream.script = says()
    node = box.start().chat(user("a"), temperature=0).id
    judge = ["--judge", "Same.", "--judge-provider", "anthropic", "--judge-model", "claude-opus-5"]
    box.cli("regression", "pin", node, "--name", "a", *judge)
    upstream.script = strict
    box.cli("regression", "run", "--model", "gpt-5")


def test_azures_key_goes_only_to_the_users_endpoint(box, upstream):
    with Upstream() as azure, Upstream() as stranger:
        box.start()
        ours = box.chat(user("a"), path=AZURE_PATH, headers={"x-forkmind-upstream": azure.url}).id
        theirs = box.chat(user("b"), path=AZURE_PATH, headers={"x-forkmind-upstream": stranger.url}).id
        box.env |= {"AZURE_OPENAI_ENDPOINT": azure.url, "AZURE_OPENAI_API_KEY": "azure", "OPENAI_API_KEY": "usual"}
        box.open().fork(ours)
        box.open().fork(theirs)
        assert azure.seen[-1].headers["api-key"] == "azure"
        assert "api-key" not in stranger.seen[-1].headers


def account_in(seen):
    return {name: seen.headers[name] for name in ACCOUNT if name in seen.headers}


def test_account_headers_follow_a_fork_only_to_their_provider(box, upstream):
    node = box.start().chat(user("a"), headers=ACCOUNT).id
    box.open().fork(node, Edit(dialect="responses"))
    assert account_in(upstream.seen[-1]) == ACCOUNT
    with Upstream() as stranger:
        box.env["OPENAI_ORG_ID"] = "org-2"
        box.open().fork(node, Edit(upstream=stranger.url))
        assert account_in(stranger.seen[-1]) == {}


def test_an_empty_variable_removes_a_recorded_account(box, upstream):
    node = box.start().chat(user("a"), headers=ACCOUNT).id
    box.env["OPENAI_ORG_ID"] = ""
    box.open().fork(node)
    assert "openai-organization" not in upstream.seen[-1].headers


def test_a_pin_holds_no_account(box, upstream):
    upstream.always(Answer([encode(completion())]))
    node = box.start().chat(user("a"), headers=ACCOUNT).id
    box.cli("regression", "pin", node, "--name", "a")
    [pin] = box.dir.glob(".forkmind/regressions/*.json")
    assert "org-1" not in pin.read_text()


def test_a_call_with_no_recorded_account_takes_the_environments(box, upstream):
    node = recorded(box)
    box.env["OPENAI_ORG_ID"] = "org-2"
    box.open().fork(node)
    assert upstream.seen[-1].headers["openai-organization"] == "org-2"


def test_a_chats_limit_holds_thinking():
    request = ChosenModel(ANTHROPIC, "claude-sonnet-5").request([Message("user", (Text("a"),))], stream=True)
    assert request["max_tokens"] == 20_000
