"""Assertions about tool calls, shared by cases, trajectories and the pytest plugin."""

import re
from collections.abc import Sequence
from typing import Any

from forkmind.errors import InputError
from forkmind.regression.assertions import ExpectedCall
from forkmind.regression.results import Check, checked
from forkmind.timetravel.pairing import same_json
from forkmind.wire.jsontext import dumps, loads_or_text
from forkmind.wire.neutral import ToolCall, describe

__all__ = [
    "ExpectedCall",
    "check_called",
    "check_not_called",
    "check_order",
    "check_well_formed",
    "listed",
    "parse_expected",
    "require_names",
]
_SHOWN_CHARACTERS = 300
_NAME_AND_ARGUMENTS = re.compile(r"\s*(?P<name>[^\s{}\[\]\"]+?)\s*(?::\s*(?P<args>\{.*))?\s*", re.DOTALL)


def parse_expected(text: str) -> ExpectedCall:
    """Read `name` or `name:{json}`. A name may hold colons of its own."""
    match = _NAME_AND_ARGUMENTS.fullmatch(text)
    if match and not match["name"].endswith(":"):
        args = loads_or_text(match["args"].encode(errors="replace")) if match["args"] else None
        if not isinstance(args, str):
            return ExpectedCall(match["name"], args)
    raise InputError(f'{text[:80]!r} is not a tool call. Write a name, or name:{{"argument": "value"}} in JSON.')


def require_names(names: Sequence[object], where: str, options: Sequence[str] = ()) -> None:
    """Refuse whatever is no tool's name, since a ban on it could never fail."""
    for name in names:
        if not _is_tool_name(name):
            raise InputError(
                f"{name!r} in {where} is not a tool's name. Give each name by itself, without arguments.",
                options=options,
            )


def _is_tool_name(name: object) -> bool:
    if not isinstance(name, str) or not name:
        return False
    return name == name.strip() and not re.search(r"[,{}()]", name)


def listed(calls: Sequence[ToolCall], *, with_args: bool = True) -> str:
    """Show calls in a check's detail, as in `[verify, charge({"cents":500})]`."""
    texts = []
    for call in calls:
        text = describe(call) if with_args and call.args else call.name
        if len(text) > _SHOWN_CHARACTERS:
            text = text[:_SHOWN_CHARACTERS] + "…"
        texts.append(text)
    return f"[{', '.join(texts)}]"


def is_subset(expected: Any, actual: Any) -> bool:
    """Return whether `actual` holds `expected`. Objects may have more fields, at any depth, but lists no more items."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return all(name in actual and is_subset(value, actual[name]) for name, value in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(is_subset, expected, actual))
    return same_json(expected, actual)


def _meets(call: ToolCall, expectation: ExpectedCall) -> bool:
    return call.name == expectation.name and is_subset(expectation.args or {}, call.args)


def _match_calls(calls: Sequence[ToolCall], expected: Sequence[ExpectedCall]) -> dict[int, int]:
    """Give as many expectations as possible a call of their own. Return each one's index, by its call's index.

    This is bipartite matching: an expectation may take another's call, if that one can move to a different call.
    """
    matches: dict[int, int] = {}

    def find_call(expected_index: int, tried: set[int]) -> bool:
        for call_index, call in enumerate(calls):
            if call_index in tried or not _meets(call, expected[expected_index]):
                continue
            tried.add(call_index)
            if call_index not in matches or find_call(matches[call_index], tried):
                matches[call_index] = expected_index
                return True
        return False

    for expected_index in range(len(expected)):
        find_call(expected_index, set())
    return matches


def check_called(calls: Sequence[ToolCall], expected: Sequence[ExpectedCall], exact: bool) -> list[Check]:
    """Check that each expectation has a call of its own. With `exact`, no call may be left over."""
    matches = _match_calls(calls, expected)
    checks = []
    for index, expectation in enumerate(expected):
        name = f"calls {expectation.name}"
        if expectation.args:
            name += f" with {dumps(expectation.args).decode()}"
        checks.append(checked(name, index in matches.values(), f"got {listed(calls)}"))
    if exact:
        left_over = [call for index, call in enumerate(calls) if index not in matches]
        name = "calls no other tool" if expected else "calls no tool"
        checks.append(checked(name, not left_over, f"got {listed(left_over)}"))
    return checks


def check_not_called(calls: Sequence[ToolCall], names: Sequence[str]) -> list[Check]:
    checks = []
    for name in names:
        banned_calls = [call for call in calls if call.name == name]
        checks.append(checked(f"does not call {name}", not banned_calls, f"got {listed(banned_calls)}"))
    return checks


def check_order(calls: Sequence[ToolCall], before: str, after: str) -> Check:
    """Check that both tools are called, and `after` never until `before` has been."""
    check_name = f"calls {before} before {after}"
    got = f"got {listed(calls, with_args=False)}"
    names = [call.name for call in calls]
    for name in (before, after):
        if name not in names:
            return Check(check_name, "fail", f"{name} was never called; {got}")
    return checked(check_name, names.index(before) < names.index(after), got)


def check_well_formed(calls: Sequence[ToolCall]) -> list[Check]:
    """Return a failed check if any call's arguments are not a JSON object, and otherwise none."""
    broken = [call for call in calls if call.args.keys() == {"_raw"}]
    if not broken:
        return []
    return [Check("arguments", "fail", f"not a JSON object: {listed(broken)}")]
