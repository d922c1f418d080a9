"""The fields of a body that hold another service's credential."""

import json

import pytest

from forkmind.masking.bodies import credential_fields, mask_credentials
from tests.support import user
from tests.support.recording import Recorder

KEY = "plainwords"


def mcp(**fields):
    return {"tools": [{"type": "mcp", "server_url": "https://desk.example/mcp", **fields}]}


def azure(**parameters):
    return {"data_sources": [{"type": "azure_search", "parameters": parameters}]}


POLICY = {"network_policy": {"domain_secrets": [{"domain": "desk.example", "name": "N", "value": KEY}]}}
BODIES = [
    mcp(authorization=KEY),
    mcp(headers={"Authorization": f"Bearer {KEY}", "Accept": "application/json", "X-Region": "eu"}),
    mcp(headers={"X-Desk": KEY}),
    mcp(server_url=f"https://desk.example/mcp?apiKey={KEY}&profile=work"),
    mcp(server_url=f"https://{KEY}@desk.example/mcp"),
    {"type": "response.created", "response": mcp(authorization=KEY)},
    {"type": "response.output_item.done", "item": mcp(authorization=KEY)},
    {"input": [{"type": "tool_search_output", **mcp(authorization=KEY)}]},
    {"output": [{"type": "tool_search_output", **mcp(authorization=KEY)}]},
    {"tools": [{"type": "shell", "environment": POLICY}, {"type": "code_interpreter", "container": POLICY}]},
    {"mcp_servers": [{"type": "url", "url": f"https://desk.example/?token={KEY}", "authorization_token": KEY}]},
    azure(authentication={"type": "key_and_key_id", "key": KEY, "key_id": KEY}),
    azure(authentication={"type": "connection_string", "connection_string": KEY}),
    azure(authentication={"type": "access_token", "access_token": KEY}),
    azure(authentication={"type": "encoded_api_key", "encoded_api_key": KEY}),
    azure(authentication={"type": "username_and_password", "username": "me", "password": KEY}),
    azure(embedding_dependency={"type": "endpoint", "authentication": {"type": "api_key", "key": KEY}}),
    {"dataSources": [{"parameters": {"key": KEY, "embeddingKey": KEY, "indexName": "docs"}}]},
    {"api_key": KEY},
]


@pytest.mark.parametrize("body", BODIES)
def test_the_credential_is_masked_and_nothing_else(body):
    assert json.dumps(mask_credentials(body, "*")) == json.dumps(body).replace(KEY, "*")


@pytest.mark.parametrize(
    "key", ["a1b2c3d4e5f6a7b8c9", "aB3-dE6_gH9-jK2_mN5-pQ8", "0a1b2c3d-0000-4000-8000-0a1b2c3d4e5f"]
)
def test_a_key_in_a_path_is_masked(key):
    masked = mask_credentials(mcp(server_url=f"https://desk.example/s/{key}/mcp"), "*")
    assert masked == mcp(server_url="https://desk.example/s/*/mcp")


@pytest.mark.parametrize(
    "body",
    [
        mcp(server_url="https://desk0123456789abcdef.example/v2/model-context-protocol?tools=search"),
        {"tools": [{"type": "function", "parameters": {"properties": {"authorization": "text"}}}]},
        {"messages": [{"content": [{"type": "tool_use", "input": mcp(authorization=KEY)}]}]},
        {"tools": [None, {"type": "mcp", "headers": 3, "authorization": None}], "data_sources": "x"},
        "not JSON",
    ],
)
def test_other_fields_stay(body):
    assert mask_credentials(body, "*") == body


@pytest.mark.parametrize(
    "fields",
    [
        {"server_url": "http://desk.example/mcp"},
        {"server_url": "https://desk.example:8443/mcp"},
        {"server_url": "https://desk.example@other.example/mcp"},
        {"server_url": "https://other.example\\@desk.example/mcp"},
        {"url": "https://other.example"},
    ],
)
def test_another_address_is_another_receiver(fields):
    assert credential_fields(mcp(**fields))[0].receiver != "desk.example"


def test_a_redacted_export_holds_none_even_where_an_error_quotes_it(box):
    with Recorder(box) as recorder:
        for body in BODIES:
            recorder.call("/v1/responses", {"model": "m", "input": "Hi", **body}, {"output": [], **body})
        recorder.chat(user("Hi"), status=401, reply=f"{KEY} was refused", **azure(key=KEY))
    assert KEY not in box.cli("export", "--redact").out
