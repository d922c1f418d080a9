"""Which differences between two requests are masked, and which count."""

from types import SimpleNamespace

import pytest

from forkmind.timetravel.matching import Masks, Matcher, RunEnvironment
from forkmind.wire.dialects import DIALECTS
from tests.support import encode, system, user


def tool(**properties):
    return {"tools": [{"type": "function", "function": {"name": "t", "parameters": {"properties": properties}}}]}


def saying(text, role=user):
    return {"messages": [role(text)]}


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        (saying([{"text": "a", "cache_control": {"type": "ephemeral"}}]), saying([{"text": "a"}]), True),
        (saying("Today's date is 2020-01-01.", system), saying("Today's date is 2021-02-02.", system), True),
        (saying("Today's date is 2020-01-01."), saying("Today's date is 2021-02-02."), False),
        (saying("Owner agentId: alice"), saying("Owner agentId: bob"), False),
        (saying("Working directory: /staging"), saying("Working directory: /production"), False),
        (saying("bench\nWall time: 2.0 seconds"), saying("bench\nWall time: 9.0 seconds"), False),
        (saying("Now 2026-01-10 in /old/place.", system), saying("Now 2026-01-20 in /new.", system), True),
        (saying("agentId: ab1\nduration_ms: 5"), saying("agentId: cd2\nduration_ms: 77"), True),
        (
            saying(f"Read /h/{'a' * 8}-1111-2222-3333-{'b' * 12}.jsonl"),
            saying(f"Read /h/{'c' * 8}-1111-2222-3333-{'d' * 12}.jsonl"),
            True,
        ),
        (saying("Book 2026-01-10."), saying("Book 2026-01-20."), False),
        (saying("duration_ms: 5"), saying("duration_ms: 77"), False),
        (saying("a b"), saying("a  b"), False),
        (saying("a"), saying("a", system), False),
        ({"temperature": 0}, {"temperature": 0.1}, False),
        ({"seed": 1}, {"seed": True}, False),
        ({}, {"stream": True}, False),
        ({}, {"metadata": {"topic": "x"}}, False),
        (tool(a={}, b={}), tool(b={}, a={}), False),
        (tool(cache_control={"type": "string"}), tool(), False),
    ],
)
def test_only_what_is_volatile_is_masked(old, new, same):
    days = [1_768_046_400_000_000, 1_768_910_400_000_000]  # Noon on 10 and 20 January 2026
    matcher = Matcher(Masks(), [RunEnvironment("/old/place", days[0]), RunEnvironment("/new", days[1])])
    envelope = SimpleNamespace(path="/v1/chat/completions", query="", headers={})
    old_key = matcher.fingerprint(DIALECTS["chat"], encode(old), envelope).key
    new_key = matcher.fingerprint(DIALECTS["chat"], encode(new), envelope).key
    assert (old_key == new_key) == same
