"""Paths into JSON, written `metadata.user`, `tools.0.name` or `tools[0].name`. `*` is any one step."""

import copy
import re
from typing import Any

from forkmind.errors import InputError

Steps = tuple[str, ...]


def steps_of(path: str) -> Steps:
    """Split a path into its steps. `tools[]` is `tools.*`."""
    dotted = re.sub(r"\[([^\]]*)\]", _bracket_as_step, path.removeprefix("$."))
    steps = tuple(dotted.split("."))
    if not all(steps):
        raise InputError(f"{path!r} is not a path. Write it as in temperature, metadata.user or messages.0.name.")
    return steps


def _bracket_as_step(bracket: re.Match[str]) -> str:
    return "." + (bracket[1] or "*")


def keys_for(step: str, holder: Any) -> list[Any]:
    """The names in an object, or the indexes in a list, that a step stands for. Negative indexes count from the end."""
    if isinstance(holder, dict):
        if step == "*":
            return list(holder)
        return [step] if step in holder else []
    if not isinstance(holder, list):
        return []
    if step == "*":
        return list(range(len(holder)))
    is_number = re.fullmatch(r"-?[0-9]{1,9}", step)
    if is_number and -len(holder) <= int(step) < len(holder):
        return [int(step) % len(holder)]
    return []


def remove_steps(holder: Any, steps: Steps) -> None:
    """Remove whatever the steps lead to. They may lead to nothing."""
    later_steps = steps[1:]
    for key in reversed(keys_for(steps[0], holder)):  # From the end, so that the other indexes stay right.
        if later_steps:
            remove_steps(holder[key], later_steps)
        else:
            del holder[key]


def remove_path(holder: Any, path: str) -> None:
    remove_steps(holder, steps_of(path))


def set_path(holder: Any, path: str, value: Any) -> None:
    """Put a copy of the value at the path. Objects that are missing on the way are made."""
    *leading_steps, last_step = steps_of(path)
    for step in leading_steps:
        key = _key_to_set(step, holder, path)
        if isinstance(holder, dict) and holder.get(key) is None:
            holder[key] = {}
        holder = holder[key]
    holder[_key_to_set(last_step, holder, path)] = copy.deepcopy(value)


def _key_to_set(step: str, holder: Any, path: str) -> Any:
    keys = [step] if isinstance(holder, dict) else keys_for(step, holder)
    if step == "*" or not keys:
        raise InputError(
            f"Cannot set {path}: the request has no one place at {step!r}. See it with `forkmind show --json`."
        )
    return keys[0]
