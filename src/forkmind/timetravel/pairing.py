"""Pairing new tool calls with recorded ones, so that a recorded result answers only the same call."""

from collections.abc import Callable, Sequence
from typing import Any

from forkmind.wire.neutral import ToolCall


def same_json(left: Any, right: Any) -> bool:
    """Whether two JSON values are equal. Key order does not count and 1 is 1.0, but true is not 1."""
    if left is right:
        return True
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_json(value, right[name]) for name, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def shared_start(left: Sequence[object], right: Sequence[object]) -> int:
    """How many elements two sequences have in common before they first differ."""
    for index, (left_element, right_element) in enumerate(zip(left, right, strict=False)):
        if left_element != right_element:
            return index
    return min(len(left), len(right))


def _distance(recorded: ToolCall, new: ToolCall) -> tuple[bool, int]:
    """Sorts calls with equal arguments first, and then those that share the most arguments."""
    differs = not same_json(new.args, recorded.args)
    shared = sum(name in recorded.args and same_json(value, recorded.args[name]) for name, value in new.args.items())
    return differs, -shared


def closest_pairs(recorded: Sequence[ToolCall], new: Sequence[ToolCall]) -> dict[int, int]:
    """Maps indexes of new calls to those of recorded calls of the same tool. The most alike are paired first."""
    candidates = [
        (_distance(recorded_call, new_call), new_index, recorded_index)
        for new_index, new_call in enumerate(new)
        for recorded_index, recorded_call in enumerate(recorded)
        if new_call.name == recorded_call.name
    ]
    pairs: dict[int, int] = {}
    for _, new_index, recorded_index in sorted(candidates):
        if new_index not in pairs and recorded_index not in pairs.values():
            pairs[new_index] = recorded_index
    return pairs


def pair_calls(recorded: Sequence[ToolCall], new: Sequence[ToolCall], ignore_args: bool) -> list[int] | None:
    """For each new call, the index of the same call in the recording. None when the model did something else."""
    pairs = closest_pairs(recorded, new)
    if len(pairs) != len(recorded) or len(pairs) != len(new):
        return None
    if not ignore_args:
        for new_index, recorded_index in pairs.items():
            if not same_json(new[new_index].args, recorded[recorded_index].args):
                return None
    return [pairs[new_index] for new_index in range(len(new))]


def _holds_arguments(made: ToolCall, sent: ToolCall) -> bool:
    return all(name in sent.args and same_json(value, sent.args[name]) for name, value in made.args.items())


# Signs that a call in a history is one that the model made, surest first. Clients rewrite ids, add default
# arguments, and repair arguments and names.
_ECHO_SIGNS: tuple[Callable[[ToolCall, ToolCall], bool], ...] = (
    lambda made, sent: made.id == sent.id and made.name == sent.name and same_json(made.args, sent.args),
    lambda made, sent: made.name == sent.name and same_json(made.args, sent.args),
    lambda made, sent: made.id == sent.id and made.name == sent.name,
    lambda made, sent: made.name == sent.name and _holds_arguments(made, sent),
    lambda made, sent: made.id is not None and made.id == sent.id,
)


def find_echoes(made: Sequence[ToolCall], sent_back: Sequence[ToolCall]) -> dict[int, int]:
    """Maps the index of each call that the model made to its index among those that the client then sent.

    A call that the client dropped has no entry. One that the client added is in none.
    """
    echoes: dict[int, int] = {}
    for is_echo in _ECHO_SIGNS:
        for made_index, made_call in enumerate(made):
            for sent_index, sent_call in enumerate(sent_back):
                is_free = made_index not in echoes and sent_index not in echoes.values()
                if is_free and is_echo(made_call, sent_call):
                    echoes[made_index] = sent_index
    return echoes
