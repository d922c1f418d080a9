"""Which differences between two requests are masked, and which count."""

import tracemalloc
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
        (saying("Today's date is 2020-01-01.", system), saying("Today's date is 2021-02-02.", system), False),
        (
            saying("Today's date is Jan 10, 2026", system),
            saying("Today's date is Tuesday, January 20, 2026", system),
            True,
        ),
        (saying("Working directory: /staging", system), saying("Working directory: /production", system), False),
        (saying("Delete /data/old/place"), saying("Delete /data/new"), False),
        (saying("Delete /old/place.bak"), saying("Delete /new.bak"), False),
        (saying("Read /old/place/a.txt"), saying("Read /new/a.txt"), True),
        (saying("Today's date is 2020-01-01."), saying("Today's date is 2021-02-02."), False),
        (saying("Owner agentId: alice"), saying("Owner agentId: bob"), False),
        (saying("Working directory: /staging"), saying("Working directory: /production"), False),
        (saying("bench\nWall time: 2.0 seconds"), saying("bench\nWall time: 9.0 seconds"), False),
        (saying("Now 2026-01-10 in /old/place.", system), saying("Now 2026-01-20 in /new.", system), True),
        (saying("agentId: ab1\nduration_ms: 5"), saying("agentId: cd2\nduration_ms: 77"), False),
        (
            saying(f"Read /h/{'a' * 8}-1111-2222-3333-{'b' * 12}.jsonl"),
            saying(f"Read /h/{'c' * 8}-1111-2222-3333-{'d' * 12}.jsonl"),
            False,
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


def key_of(matcher, dialect, request):
    envelope = SimpleNamespace(path="/", query="", headers={})
    return matcher.fingerprint(DIALECTS[dialect], encode(request), envelope).key


def tool_use(arguments, call_id="a"):
    return {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": "t", "input": arguments}]}


@pytest.mark.parametrize("name", ["id", "call_id", "tool_call_id", "tool_use_id", "cache_control", "metadata"])
@pytest.mark.parametrize(
    "request_with",
    [
        lambda data: {"messages": [tool_use(data)]},
        lambda data: {"messages": [tool_use({"content": [{"type": "tool_use", **data}]})]},
        lambda data: {"messages": [user([{"type": "tool_result", "tool_use_id": "a", "content": data}])]},
        lambda data: {"tools": [{"name": "t", "input_schema": {"properties": data}}]},
        lambda data: {"prompt": data},
    ],
    ids=["arguments", "nested arguments", "result", "schema", "field"],
)
def test_a_programs_own_key_counts_whatever_its_name(name, request_with):
    matcher = Matcher(Masks(), [], call_ids=False)
    old, new = (request_with({name: {"type": "ephemeral", "value": value}}) for value in (7, 8))
    assert key_of(matcher, "messages", old) != key_of(matcher, "messages", new)


def two_calls(dialect, call_ids, answered_ids):
    """A request with two calls, and then two results that always have the same texts."""
    results = list(zip(answered_ids, ("yes", "no"), strict=True))
    if dialect == "chat":
        calls = [{"id": id_, "type": "function", "function": {"name": "t", "arguments": "{}"}} for id_ in call_ids]
        answers = [{"role": "tool", "tool_call_id": id_, "content": text} for id_, text in results]
        return {"messages": [{"role": "assistant", "tool_calls": calls}, *answers]}
    if dialect == "responses":
        calls = [{"type": "function_call", "id": id_, "call_id": id_, "name": "t"} for id_ in call_ids]
        answers = [{"type": "function_call_output", "call_id": id_, "output": text} for id_, text in results]
        return {"input": [*calls, *answers]}
    answers = [{"type": "tool_result", "tool_use_id": id_, "content": text} for id_, text in results]
    return {"messages": [*(tool_use({}, id_) for id_ in call_ids), user(answers)]}


@pytest.mark.parametrize(("answered_ids", "same"), [("zy", True), ("yz", False)])
def test_without_call_ids_it_still_counts_which_call_a_result_answers(dialect, answered_ids, same):
    matcher = Matcher(Masks(), [], call_ids=False)
    old = key_of(matcher, dialect, two_calls(dialect, "ab", "ab"))
    new = key_of(matcher, dialect, two_calls(dialect, "zy", answered_ids))
    assert (old == new) == same


@pytest.mark.parametrize(("other", "same"), [("xyc", True), ("abz", False)])
@pytest.mark.parametrize(
    ("path", "request_with"), [("stop", lambda texts: {"stop": texts}), ("messages.0.content", saying)]
)
def test_ignored_indexes_do_not_shift_each_other(path, request_with, other, same):
    matcher = Matcher(Masks(fields=[f"{path}.0", f"{path}.1"]), [])
    old = key_of(matcher, "chat", request_with(list("abc")))
    new = key_of(matcher, "chat", request_with(list(other)))
    assert (old == new) == same


def test_a_recording_that_names_no_day_still_matches_todays_date_in_words():
    matcher = Matcher(Masks(), [])
    old = key_of(matcher, "chat", saying("Today's date is May 1, 2026.", system))
    new = key_of(matcher, "chat", saying("Today's date is May 2, 2026.", system))
    assert old == new


def test_a_matcher_does_not_keep_the_long_messages_that_it_has_seen():
    matcher = Matcher(Masks(), [], call_ids=False)
    envelope = SimpleNamespace(path="/v1/chat/completions", query="", headers={})
    bodies = [encode({"messages": [{"role": "user", "content": letter * 20_000}]}) for letter in "abcdefghij"]
    tracemalloc.start()
    keys = {matcher.fingerprint(DIALECTS["chat"], body, envelope).key for body in bodies}
    kept_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(keys) == len(bodies)
    assert kept_bytes < 100_000
