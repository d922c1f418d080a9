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


def parse_expected(text: str) -> ExpectedCall:
    """`name`, or `name:{json}`. A name may hold colons of its own."""
    parts = re.fullmatch(r"\s*([^\s{}\[\]\"]+?)\s*(?::\s*(\{.*))?\s*", text, re.DOTALL)
    args = loads_or_text(parts[2].encode(errors="replace")) if parts and parts[2] else None
    if not parts or parts[1].endswith(":") or isinstance(args, str):
        raise InputError(f'{text[:80]!r} is not a tool call. Write a name, or name:{{"argument": "value"}} in JSON.')
    return ExpectedCall(parts[1], args)


def require_names(names: Sequence[object], where: str) -> None:
    """A ban on something that is no tool's name could never fail."""
    for name in names:
        if not isinstance(name, str) or not name or name != name.strip() or re.search(r"[,{}()]", name):
            raise InputError(f"{name!r} in {where} is not a tool's name. Give each name by itself, without arguments.")


def listed(calls: Sequence[ToolCall], *, with_args: bool = True) -> str:
    shown = (describe(call) if with_args and call.args else call.name for call in calls)
    return f"[{', '.join(text[:_SHOWN_CHARACTERS] + '…' * (len(text) > _SHOWN_CHARACTERS) for text in shown)}]"


def is_subset(expected: Any, actual: Any) -> bool:
    """Objects may have more fields, at any depth. Lists must have the same length."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return all(name in actual and is_subset(value, actual[name]) for name, value in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(is_subset, expected, actual))
    return same_json(expected, actual)


def _assign(calls: Sequence[ToolCall], expected: Sequence[ExpectedCall]) -> dict[int, int]:
    """As many expectations as possible, each with a call of its own: indexes of calls to those of expectations."""
    owners: dict[int, int] = {}

    def place(want: int, tried: set[int]) -> bool:
        for at, call in enumerate(calls):
            if at not in tried and call.name == expected[want].name and is_subset(expected[want].args or {}, call.args):
                tried.add(at)
                if at not in owners or place(owners[at], tried):
                    owners[at] = want
                    return True
        return False

    for want in range(len(expected)):
        place(want, set())
    return owners


def check_called(calls: Sequence[ToolCall], expected: Sequence[ExpectedCall], exact: bool) -> list[Check]:
    owners = _assign(calls, expected)
    checks = [
        checked(
            f"calls {one.name}{f' with {dumps(one.args).decode()}' if one.args else ''}",
            number in owners.values(),
            f"got {listed(calls)}",
        )
        for number, one in enumerate(expected)
    ]
    if exact:
        extra = [call for at, call in enumerate(calls) if at not in owners]
        checks.append(
            checked("calls no other tool" if expected else "calls no tool", not extra, f"got {listed(extra)}")
        )
    return checks


def check_not_called(calls: Sequence[ToolCall], names: Sequence[str]) -> list[Check]:
    found = ((name, [call for call in calls if call.name == name]) for name in names)
    return [checked(f"does not call {name}", not made, f"got {listed(made)}") for name, made in found]


def check_order(calls: Sequence[ToolCall], before: str, after: str) -> Check:
    """Both are called, and `after` never until `before` has been."""
    names = [call.name for call in calls]
    missing = [name for name in (before, after) if name not in names]
    holds = not missing and names.index(before) < names.index(after)
    why = f"{missing[0]} was never called; " if missing else ""
    return checked(f"calls {before} before {after}", holds, f"{why}got {listed(calls, with_args=False)}")


def check_well_formed(calls: Sequence[ToolCall]) -> list[Check]:
    broken = [call for call in calls if call.args.keys() == {"_raw"}]
    return [Check("arguments", "fail", f"not a JSON object: {listed(broken)}")] if broken else []
