"""The official SDKs, through a socket, against the mock provider."""

import json

import anthropic
import openai
import pytest

from tests.support import user
from tests.support.upstream import Answer, says

SCHEMA = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo"]}, "days": {"type": "integer"}},
    "required": ["city"],
}


def chat_step(url, history, stream):
    completions = openai.OpenAI(base_url=f"{url}/v1", api_key="k").chat.completions
    options = {
        "model": "m",
        "messages": history,
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
    }
    if stream:
        with completions.stream(**options) as events:
            message = events.get_final_completion().choices[0].message
    else:
        message = completions.create(**options).choices[0].message
    history.append(message.model_dump())
    for call in message.tool_calls or []:
        history.append(
            {
                "role": "tool",
                "tool_call_id": call.id,
                "content": f"sunny in {json.loads(call.function.arguments)['city']}",
            }
        )
    return message.content


def responses_step(url, history, stream):
    responses = openai.OpenAI(base_url=f"{url}/v1", api_key="k").responses
    options = {"model": "m", "input": history, "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}]}
    if stream:
        with responses.stream(**options) as events:
            response = events.get_final_response()
    else:
        response = responses.create(**options)
    history += [item.model_dump() for item in response.output]
    for call in (item for item in response.output if item.type == "function_call"):
        history.append(
            {
                "type": "function_call_output",
                "call_id": call.call_id,
                "output": f"sunny in {json.loads(call.arguments)['city']}",
            }
        )
    return response.output_text


def messages_step(url, history, stream):
    messages = anthropic.Anthropic(base_url=url, api_key="k").messages
    options = {
        "model": "m",
        "max_tokens": 99,
        "messages": history,
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
    }
    if stream:
        with messages.stream(**options) as events:
            message = events.get_final_message()
    else:
        message = messages.create(**options)
    history.append({"role": "assistant", "content": message.content})
    for call in (block for block in message.content if block.type == "tool_use"):
        history.append(
            user([{"type": "tool_result", "tool_use_id": call.id, "content": f"sunny in {call.input['city']}"}])
        )
    return "".join(block.text for block in message.content if block.type == "text")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    monkeypatch.setattr("os.environ", {})


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("step", [chat_step, responses_step, messages_step])
def test_a_tool_loop_is_one_chain(served, step, stream):
    history = [user(f"Weather? {step.__name__} {stream}")]
    url = f"{served.url}/p/mock"
    step(url, history, stream)
    assert step(url, history, stream) == "[mock] The tool returned: sunny in Oslo"
    history.append(user("And tomorrow?"))
    step(url, history, stream)
    chain = served.get("/api/node/HEAD/lineage")["items"]
    assert [(node["tools"], node["provider"]) for node in chain] == [
        (["weather"], "mock"),
        ([], "mock"),
        (["weather"], "mock"),
    ]
    node = served.node("HEAD")
    assert node["meta"]["stream"] == stream
    assert node["turn"]["toolCalls"][0]["args"] == {"city": "Oslo"}
    assert served.upstream.seen == []


def test_an_sdks_retries_are_attempts_of_one_node(served):
    refusals = [Answer([b'{"error":{"message":"busy"}}'], 429, {"retry-after-ms": "1"})] * 2
    served.upstream.script = lambda seen: refusals.pop() if refusals else says()(seen)
    client = openai.OpenAI(base_url=f"{served.url}/v1", api_key="k")
    raw = client.chat.completions.with_raw_response.create(model="m", messages=[user("retried")])
    assert [attempt["status"] for attempt in served.node(raw.headers["x-forkmind-node-id"])["attempts"]] == [
        429,
        429,
        200,
    ]


def test_the_sdks_understand_our_errors(served):
    with pytest.raises(anthropic.BadRequestError, match="no provider named"):
        anthropic.Anthropic(base_url=f"{served.url}/p/nobody", api_key="k").messages.create(
            model="m", max_tokens=1, messages=[]
        )
    with pytest.raises(openai.BadRequestError, match="this proxy itself"):
        openai.OpenAI(base_url=f"{served.url}/v1", api_key="k").models.list(
            extra_headers={"x-forkmind-upstream": served.url}
        )
