"""Which calls go through the user's HTTP proxy."""

import json

import pytest

from forkmind.providers.network import Network
from forkmind.providers.registry import Provider

PROXY = "http://127.0.0.1:3128"  # Only compared, never called.


def proxy_for(box, url, **variables):
    box.env |= {"HTTPS_PROXY": PROXY, **variables}
    return Network(box.settings()).proxy_for(Provider(name="any", url=url))


@pytest.mark.parametrize(
    ("no_proxy", "host"),
    [
        ("*", "llm.test"),
        ("other.test, *", "llm.test"),
        ("other.test llm.test", "llm.test"),
        ("corp.test", "llm.corp.test"),
        (".corp.test", "corp.test"),
        ("*.corp.test", "a.llm.corp.test"),
        ("*.corp.test", "corp.test"),
        ("*corp.test", "llm.corp.test"),
        ("CORP.test.", "LLM.corp.TEST"),
        ("corp.test", "llm.corp.test."),
        ("llm-a.test:443", "llm-a.test"),
        (".corp.test:8443", "llm.corp.test:8443"),
        ("https://llm.test/", "llm.test"),
        ("all://*.corp.test", "llm.corp.test"),
        ("10.1.2.3", "10.1.2.3:8000"),
        ("10.1.2.3:8000", "10.1.2.3:8000"),
        ("fd00::/8,10.0.0.0/8", "10.1.2.3"),
        ("10.9.9.9/8", "10.1.2.3"),
        ("10.*", "10.1.2.3"),
        ("10.1.2.1-10.1.2.9", "10.1.2.3"),
        ("fd00:0::1", "[fd00::1]:8000"),
        ("[fd00::1]", "[fd00::1]"),
        ("[fd00::1]:8000", "[fd00::1]:8000"),
        ("fd00::/8", "[fd12::1]"),
        ("[,/,10.0.0.0/99,::1-10.0.0.1,:,llm.test", "llm.test"),
    ],
)
def test_an_exempt_host_is_called_directly(box, no_proxy, host):
    assert proxy_for(box, f"https://{host}/v1", NO_PROXY=no_proxy) is None


@pytest.mark.parametrize(
    ("no_proxy", "host"),
    [
        ("", "llm.test"),
        (" , . ", "llm.test"),
        ("corp.test", "notcorp.test"),
        ("*.corp.test", "corp.test.other.test"),
        ("llm.test:8443", "llm.test"),
        ("http://llm.test", "llm.test"),
        ("10.0.0.0/8", "192.0.2.1"),
        ("10.0.0.0/8", "10.llm.test"),
        ("10.1.2.3", "10.1.2.30"),
        ("fd00::1", "[fd00::2]"),
        ("[fd00::1]:8000", "[fd00::1]"),
    ],
)
def test_any_other_host_is_called_through_the_proxy(box, no_proxy, host):
    assert proxy_for(box, f"https://{host}/v1", NO_PROXY=no_proxy) == PROXY


@pytest.mark.parametrize("host", ["lower.test", "upper.test"])
def test_both_spellings_exempt(box, host):
    assert proxy_for(box, f"https://{host}", no_proxy="lower.test", NO_PROXY="upper.test") is None


def test_an_empty_variable_in_lower_case_turns_the_proxy_off(box):
    assert proxy_for(box, "https://llm.test", https_proxy="") is None


def test_a_program_keeps_the_list_of_each_spelling(box):
    box.env |= {"HTTPS_PROXY": PROXY, "no_proxy": "lower.test", "NO_PROXY": "upper.test"}
    done = box.python("import json, os; print(json.dumps([os.environ['no_proxy'], os.environ['NO_PROXY']]))")
    assert json.loads(done.out) == ["lower.test,127.0.0.1", "upper.test,127.0.0.1"]
