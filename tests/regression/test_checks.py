"""The checks on an answer's text and on its tool calls."""

import pytest

from forkmind import Assertions, InputError, ToolCall
from forkmind.regression import textchecks
from forkmind.regression.model import BaselineAnswer
from forkmind.regression.textchecks import check_text, similarity
from forkmind.regression.toolchecks import check_called, check_order, parse_expected


@pytest.mark.parametrize(
    ("a", "b", "share"),
    [
        ("Three hearts, blue blood.", "three HEARTS", 0.5),
        ("Возврат одобрен", "возврат отклонён", 1 / 3),
        ("退款已经批准", "退款已经拒绝", 3 / 7),
        ("退款已经批准", "很抱歉", 0),
        ("वापसी स्वीकृत है", "वापसी अस्वीकृत है", 0.5),
        ("สวัสดี", "ลาก่อน", 0),
        ("👍", "👎", 0),
        ("?", "!", 0),
        ("", "", 1),
        ("", "Yes", 0),
    ],
)
def test_similarity_reads_any_script(a, b, share):
    assert similarity(a, b) == pytest.approx(share)
    assert similarity(a, b) == similarity(b, a)


@pytest.mark.parametrize("npm_style", [False, True])
def test_call_ids_are_not_text(npm_style):
    first, second = (
        BaselineAnswer("", [ToolCall(call_id, "pay", {"n": 1})]).as_text(npm_style) for call_id in ("a_1", "b_2")
    )
    assert first == second
    assert "pay" in first


ONLY_NUMBERED = {
    "additionalProperties": False,
    "properties": {"id": {}},
    "patternProperties": {"^(a|aa)+$": {"type": "number"}},
}


@pytest.mark.parametrize(
    ("assertions", "text", "problem"),
    [
        ({"contains": ["STRASSE"]}, "Die Straße", ""),
        ({"not_contains": ["é"]}, "E\u0301", "found"),
        ({"regex": [r"(?<code>T-\d+)$"]}, "T-42", ""),
        ({"regex": ["t-42"]}, "T-42", "no match"),
        ({"regex": ["^(a|aa)+$"]}, "a" * 99 + "!", "gave up"),
        ({"json_schema": {"required": ["a"]}}, ' {"a": 1}\n', ""),
        ({"json_schema": {"properties": {"a": {"type": "string"}}}}, '{"a": 1}', "at $.a"),
        ({"json_schema": {}}, "```json\n{}\n```", "the answer is not JSON"),
        ({"json_schema": {"$ref": "other.json"}}, "{}", "the schema has a $ref"),
        ({"json_schema": {"pattern": "^(a|aa)+$"}}, f'"{"a" * 99}!"', "a pattern"),
        ({"json_schema": {"patternProperties": {"^(a|aa)+$": {}}}}, f'{{"{"a" * 99}!": 1}}', "a pattern"),
        ({"json_schema": ONLY_NUMBERED}, f'{{"{"a" * 99}!": 1}}', "a pattern"),
        ({"json_schema": ONLY_NUMBERED}, '{"a": 1, "id": null}', ""),
        ({"json_schema": ONLY_NUMBERED}, '{"a": "one"}', "at $.a"),
        ({"json_schema": ONLY_NUMBERED}, '{"b": 1}', "at $: Additional"),
    ],
)
def test_text_checks(monkeypatch, assertions, text, problem):
    monkeypatch.setattr(textchecks, "REGEX_LIMIT_S", 0.2)
    [check] = check_text(Assertions(**assertions), text)
    assert check.status == ("fail" if problem else "pass")
    assert check.detail.startswith(problem)


def test_a_schema_fetches_nothing(upstream):
    [check] = check_text(Assertions(json_schema={"$ref": f"{upstream.url}/schema"}), "{}")
    assert check.status == "fail"
    assert upstream.seen == []


@pytest.mark.parametrize(
    ("expected", "exact", "ok"),
    [
        (["pay", 'pay:{"n": 1.0}'], True, True),
        (["pay"], True, False),
        (["pay"] * 3, False, False),
        (['pay:{"to": {"id": 7}}'], False, True),
        (['pay:{"n": true}'], False, False),
        (['pay:{"absent": null}'], False, False),
        ([], True, False),
    ],
)
def test_each_expectation_needs_a_call_of_its_own(expected, exact, ok):
    calls = [ToolCall("a", "pay", {"n": 1}), ToolCall("b", "pay", {"to": {"id": 7, "name": "x"}})]
    checks = check_called(calls, list(map(parse_expected, expected)), exact)
    assert all(check.status == "pass" for check in checks) == ok


@pytest.mark.parametrize("text", ["", "pay:", "pay:{n: 1}", "pay:[1]", '{"n": 1}', "pay now"])
def test_a_mistyped_tool_is_refused(text):
    with pytest.raises(InputError):
        parse_expected(text)


@pytest.mark.parametrize(("names", "status"), [("aba", "pass"), ("bab", "fail"), ("a", "fail"), ("b", "fail")])
def test_order(names, status):
    assert check_order([ToolCall(None, name, {}) for name in names], "a", "b").status == status
