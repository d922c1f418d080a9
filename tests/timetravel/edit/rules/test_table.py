"""Each row of the table, on the request alone. Nothing is sent, so the hosts can be the real ones."""

import copy

import pytest

from forkmind.providers.registry import Provider
from forkmind.timetravel.edit.rules.fitting import ModelRules
from forkmind.wire.dialects import dialect_named
from tests.support import user

UNKNOWN = "https://llm.example/v1"
CODEX = "https://chatgpt.com/backend-api/codex"
MISTRAL = "https://api.mistral.ai/v1"
CALL = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
TOOL_TURN = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "call_1", "content": "x"}]


def rules(model="m", url=UNKNOWN, dialect="chat"):
    return ModelRules(dialect_named(dialect), Provider(name="any", url=url), model)


def fitted(request, model="m", url=UNKNOWN, dialect="chat"):
    before = copy.deepcopy(request)
    result = rules(model, url, dialect).fit(request, [])
    assert request == before
    return result


def system(text):
    return {"role": "system", "content": text}


@pytest.mark.parametrize(
    "model",
    [
        "claude-opus-4-7",
        "anthropic/claude-opus-4.8",
        "us.anthropic.claude-sonnet-5-v1:0",
        "claude-haiku-5-5",
        "claude-fable-5-1",
        "o3-mini",
        "gpt-5",
        "gpt-5-mini-2025-08-07",
        "gpt-5.2-pro",
        "gpt-5.5",
        "openai/gpt-6.3-astra",
    ],
)
def test_these_models_get_no_sampling(model):
    assert fitted({"temperature": 0, "top_p": 1}, model) == {}


@pytest.mark.parametrize(
    "model",
    ["claude-opus-4-20250514", "claude-opus-4-6", "gpt-4o", "gpt-5-chat-latest", "gpt-5.4", "gpt-oss-20b", "olmo2"],
)
def test_these_models_keep_their_temperature(model):
    assert fitted({"temperature": 0}, model) == {"temperature": 0}


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [
        ("gpt-5.4", {"reasoning_effort": "low", "temperature": 0}, {"reasoning_effort": "low"}),
        ("gpt-5.5", {"reasoning_effort": "none", "temperature": 0}, {"reasoning_effort": "none", "temperature": 0}),
        ("gpt-6-luna", {"stop": ["x"], "max_tokens": 9}, {"max_completion_tokens": 9}),
        ("gpt-5.6-sol", {"tools": [CALL]}, {"tools": [CALL], "reasoning_effort": "none"}),
        ("gpt-4.1", {"reasoning_effort": "low", "stop": "x"}, {"stop": "x"}),
        ("claude-opus-5-5", {"tool_choice": "required"}, {"tool_choice": "auto"}),
        ("devstral-small", {"max_completion_tokens": 9, "store": False}, {"max_tokens": 9}),
    ],
)
def test_chat_parameters_by_model(model, asked, sent):
    assert fitted(asked, model) == sent


BUDGET = {"type": "enabled", "budget_tokens": 2000}


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [
        ("claude-fable-5", {"tool_choice": {"type": "tool", "name": "a"}}, {"tool_choice": {"type": "auto"}}),
        ("claude-opus-4-7", {"tool_choice": {"type": "any"}}, {"tool_choice": {"type": "any"}}),
        ("claude-opus-4-7", {"thinking": BUDGET}, {"thinking": {"type": "adaptive"}}),
        ("claude-haiku-4-5", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}, {}),
        ("claude-sonnet-4-5", {"thinking": BUDGET, "max_tokens": 99}, {"thinking": BUDGET, "max_tokens": 6096}),
        ("claude-sonnet-4-5", {"temperature": 0, "top_p": 1}, {"temperature": 0}),
        ("m", {"stop_sequences": ["\n", "END"]}, {"stop_sequences": ["END"]}),
        ("m", {"stop_sequences": ["\n\n"]}, {}),
    ],
)
def test_anthropics_parameters_by_model(model, asked, sent):
    assert fitted(asked, model, dialect="messages") == sent


@pytest.mark.parametrize(
    ("url", "asked", "sent"),
    [
        ("https://api.openai.com", "max_tokens", "max_completion_tokens"),
        ("https://api.openai.com.example", "max_tokens", "max_tokens"),
        ("http://127.0.0.1:11434", "max_completion_tokens", "max_tokens"),
        (MISTRAL, "max_completion_tokens", "max_tokens"),
        (UNKNOWN, "max_completion_tokens", "max_completion_tokens"),
    ],
)
def test_the_token_limit_has_the_hosts_name(url, asked, sent):
    assert fitted({asked: 9}, url=url) == {sent: 9}


@pytest.mark.parametrize(
    ("url", "role"),
    [
        ("https://api.openai.com", "system"),
        ("https://a.openai.azure.com", "system"),
        (CODEX, "developer"),
        (UNKNOWN, "user"),
    ],
)
def test_a_hints_role_follows_the_host(url, role):
    assert rules(url=url, dialect="responses").hint_role == role


def test_an_output_schema_is_narrowed_and_keeps_the_users_names():
    row = {"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 1}}}
    asked = {"output_config": {"format": {"schema": {"type": "array", "items": row, "minItems": 1}}}}
    narrow_row = {
        "type": "object",
        "properties": {"minimum": {"type": "integer", "description": '{"minimum":1}'}},
        "additionalProperties": False,
    }
    schema = fitted(asked, dialect="messages")["output_config"]["format"]["schema"]
    assert schema == {"type": "array", "items": narrow_row, "minItems": 1}


@pytest.mark.parametrize(("model", "is_strict"), [("Qwen/Qwen3.5-9B", True), ("qwen3:8b", False), ("qwen-7b", False)])
def test_newer_qwens_get_one_system_message(model, is_strict):
    history = [system("a"), {"role": "developer", "content": "b"}, user("c"), system("d")]
    expected = [system("a\n\nb"), user("c"), user("d")] if is_strict else history
    assert fitted({"messages": history}, model)["messages"] == expected


def test_codex_gets_no_system_role():
    assert fitted({"input": [system("a")]}, url=CODEX, dialect="responses")["input"][0]["role"] == "developer"


def test_mistral_gets_a_reply_after_a_result_and_short_ids():
    reply, result, *rest = fitted({"messages": [*TOOL_TURN, system("a")]}, url=MISTRAL)["messages"]
    assert rest == [{"role": "assistant", "content": "OK"}, user("a")]
    assert len(result["tool_call_id"]) == 9
    assert reply["tool_calls"][0]["id"] == result["tool_call_id"]


def test_deepseek_gets_reasoning_on_tool_turns():
    assert fitted({"messages": TOOL_TURN}, url="https://api.deepseek.com")["messages"][0]["reasoning_content"] == ""


def test_gemini_gets_a_placeholder_signature():
    [call] = fitted({"messages": TOOL_TURN}, url="https://generativelanguage.googleapis.com")["messages"][0][
        "tool_calls"
    ]
    assert call["extra_content"]["google"]["thought_signature"] == "skip_thought_signature_validator"
