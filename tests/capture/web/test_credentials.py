"""What is stored of a web request that carries credentials."""

import pytest

from forkmind.capture.web.credentials import Credentials
from forkmind.capture.web.request import WebRequest
from forkmind.providers.urls import UrlOrigin

SECRET = "s3cr3t-0123456789"
FORM = [("content-type", "application/x-www-form-urlencoded")]


def credentials(*, path="/", query="", headers=(), content=b"", known=()):
    server = UrlOrigin("https", "example.com", 443)
    request = WebRequest(method="GET", server=server, path=path, query=query, headers=list(headers))
    return Credentials(request, content, dict.fromkeys(known, "BOT_TOKEN"))


@pytest.mark.parametrize(
    "name",
    [
        *("key", "api_key", "apiKey", "APIKEY", "appid", "access_token", "token", "client_secret", "password", "sig"),
        *("X-Amz-Signature", "X-Amz-Credential", "subscription-key", "auth", "code", "session_id", "auth%5Btoken%5D"),
    ],
)
def test_a_secret_parameter_is_masked(name):
    assert credentials(query=f"q=1&{name}={SECRET}&z=2").query == f"q=1&{name}=[credential]&z=2"


@pytest.mark.parametrize(
    "query",
    ["keyword=encyclopedia", "author=Shakespeare", "pageToken=CAoQAA123456", "key=PROJ-12", "code=NOK", "a&b=&c==d"],
)
def test_an_ordinary_parameter_is_kept(query):
    assert credentials(query=query).query == query


def test_a_secret_from_the_environment_is_masked_anywhere():
    stored = credentials(path=f"/bot{SECRET}/send", query=f"k={SECRET}", content=SECRET.encode(), known=[SECRET])

    assert stored.path == "/bot[credential]/send"
    assert stored.query == "k=[credential]"
    assert stored.content == b"[credential]"


@pytest.mark.parametrize(
    ("headers", "content", "expected"),
    [
        ([], b'{"api_key":"abc","key":"a-long-name"}', b'{"api_key": "[credential]", "key": "a-long-name"}'),
        (FORM, b"user=me&password=abc", b"user=me&password=[credential]"),
        ([], b"\xff\x00password=abc", b"\xff\x00password=abc"),
    ],
)
def test_secret_fields_of_a_body_are_masked(headers, content, expected):
    assert credentials(headers=headers, content=content).content == expected


@pytest.mark.parametrize(
    "header",
    [
        ("authorization", f"Bearer {SECRET}"),
        ("authorization", "Basic bWU6czNjcjN0LTAxMjM0NTY3ODk="),
        ("x-api-key", SECRET),
        ("cookie", f"language=english-us; session={SECRET}"),
    ],
)
def test_a_headers_credential_is_dropped_and_known_when_quoted(header):
    stored = credentials(headers=[header, ("accept", "text/html")])

    assert stored.headers == {"accept": "text/html"}
    assert SECRET in stored.quotable
    assert "english-us" not in stored.quotable


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("set-cookie", f"id={SECRET}; Path=/", "id=[credential]; Path=/"),
        ("x-auth-token", SECRET, "[credential]"),
        ("location", f"https://me:pw@example.com/?a=1&token={SECRET}", "https://example.com/?a=1&token=[credential]"),
        ("link", f'</?page=2&api_key={SECRET}>; rel="next"', '</?page=2&api_key=[credential]>; rel="next"'),
        ("x-next-page-token", SECRET, SECRET),
        ("www-authenticate", 'Bearer realm="x"', 'Bearer realm="x"'),
    ],
)
def test_a_responses_header_is_stored_without_its_credential(name, value, expected):
    assert credentials().storable_response_headers([(name, value)]) == {name: expected}
