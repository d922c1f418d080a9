"""Which recorded tool result answers which new tool call. None does unless the call is the same."""

from collections.abc import Sequence
from typing import Any

from forkmind.wire.neutral import ToolCall


def same_json(one: Any, other: Any) -> bool:
    """Key order does not count and 1 is 1.0, but true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(value, other[name]) for name, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def closest_pairs(recorded: Sequence[ToolCall], new: Sequence[ToolCall]) -> dict[int, int]:
    """Indexes of new calls to those of recorded calls of the same tool, the most alike first."""

    def unlikeness(pair: tuple[int, int]) -> tuple[bool, int]:
        mine, theirs = new[pair[0]].args, recorded[pair[1]].args
        shared = sum(name in theirs and same_json(value, theirs[name]) for name, value in mine.items())
        return not same_json(mine, theirs), -shared

    options = [(i, j) for i, one in enumerate(new) for j, other in enumerate(recorded) if one.name == other.name]
    pairs: dict[int, int] = {}
    for i, j in sorted(options, key=unlikeness):
        if i not in pairs and j not in pairs.values():
            pairs[i] = j
    return pairs


def pair_calls(recorded: Sequence[ToolCall], new: Sequence[ToolCall], ignore_args: bool) -> list[int] | None:
    """For each new call, the index of its recorded twin. None when the model did something else."""
    pairs = closest_pairs(recorded, new)
    if not len(pairs) == len(recorded) == len(new):
        return None
    if not ignore_args and not all(same_json(new[i].args, recorded[j].args) for i, j in pairs.items()):
        return None
    return [pairs[i] for i in range(len(new))]
