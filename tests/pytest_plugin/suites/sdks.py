"""A user's suite on the official SDKs, with its clients made in every usual place."""

import asyncio
import os
import subprocess
import sys
import unittest

import anthropic
import openai
import pytest

pytestmark = pytest.mark.forkmind

AT_IMPORT = openai.OpenAI(base_url=os.environ["UPSTREAM"] + "/v1")
ASYNC_AT_IMPORT = anthropic.AsyncAnthropic(base_url=os.environ["UPSTREAM"])
SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("look_up", "charge")]


def user_says(text):
    return [{"role": "user", "content": text}]


def ask(client, text):
    return client.chat.completions.create(model="m", messages=user_says(text)).choices[0].message.content


@pytest.fixture(scope="session")
def shared():
    return openai.OpenAI()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.parametrize("stream", [False, True])
def test_chat(shared, stream, forkmind):
    reply = shared.chat.completions.create(model="m", messages=user_says("café ☕"), stream=stream)
    if stream:
        text = "".join(chunk.choices[0].delta.content or "" for chunk in reply if chunk.choices)
    else:
        text = reply.choices[0].message.content
    assert text == forkmind.turns[0].text == "[mock] You said: café ☕"


def test_responses_that_the_provider_holds(shared):
    first = shared.responses.create(model="m", input="one")
    with shared.responses.stream(model="m", input="two", previous_response_id=first.id) as stream:
        assert stream.get_final_response().output_text.endswith("two")
    for text in ("three", "four"):
        assert shared.responses.create(model="m", input=text, conversation="conv_1").output_text.endswith(text)


def test_messages(forkmind):
    client = anthropic.Anthropic()
    assert client.messages.create(model="m", max_tokens=9, messages=user_says("one")).content[0].text.endswith("one")
    with client.messages.stream(model="m", max_tokens=9, messages=user_says("two")) as stream:
        assert stream.get_final_text().endswith("two")
    assert [request["messages"] for request in forkmind.requests] == [user_says("one"), user_says("two")]


def test_tools(forkmind):
    client = openai.OpenAI(base_url=forkmind.openai_base_url)
    messages = []
    forkmind.assert_called(exact=True)
    for text in ("look_up", "charge"):
        messages += user_says(text)
        message = client.chat.completions.create(model="m", messages=messages, tools=TOOLS).choices[0].message
        messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "done"}]
    forkmind.assert_called("look_up", ("charge", {"amount": 1}), exact=True)
    forkmind.assert_not_called("refund")
    for no_name in (["charge"], "charge:{}", "charge,refund"):
        with pytest.raises(Exception, match="not a tool's name"):
            forkmind.assert_not_called(no_name)
    forkmind.assert_order("look_up", "charge")
    for wrong in (
        lambda: forkmind.assert_called('charge:{"amount": 2}'),
        lambda: forkmind.assert_called("charge", exact=True),
        lambda: forkmind.assert_not_called("charge"),
        lambda: forkmind.assert_order("charge", "look_up"),
    ):
        with pytest.raises(AssertionError, match="The tool calls were: look_up"):
            wrong()


def test_client_made_at_import():
    assert ask(AT_IMPORT, "early").endswith("early")


def test_azure():
    client = openai.AzureOpenAI(azure_endpoint=os.environ["UPSTREAM"], api_version="2024-10-21", api_key="k")
    assert ask(client, "azure").endswith("azure")


@pytest.mark.asyncio
async def test_asyncio():
    async with ASYNC_AT_IMPORT.messages.stream(model="m", max_tokens=9, messages=user_says("soon")) as stream:
        assert (await stream.get_final_text()).endswith("soon")


@pytest.mark.anyio
async def test_anyio_at_once():
    replies = [ASYNC_AT_IMPORT.messages.create(model="m", max_tokens=9, messages=user_says(text)) for text in "abc"]
    assert [reply.content[0].text[-1] for reply in await asyncio.gather(*replies)] == list("abc")


def test_subprocess(forkmind):
    program = """import os, urllib.request
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/responses", b'{"model": "m", "input": "child"}').read()"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert forkmind.turns[0].text.endswith("child")


def test_this_machine(shared, tmp_path):
    path = tmp_path / "notes.txt"
    chunks = shared.chat.completions.create(model="m", messages=user_says(f"{path}"), stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices).endswith(str(path))
    ask(shared, f"{__file__} has the key {os.environ['OPENAI_API_KEY']}")


class TestCase(unittest.TestCase):
    def test_method(self):
        assert ask(openai.OpenAI(), "method").endswith("method")
