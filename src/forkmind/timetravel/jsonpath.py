"""Paths into JSON, written `metadata.user`, `tools.0.name` or `tools[0].name`. `*` is any one step."""

import copy
import re
from typing import Any

from forkmind.errors import InputError

Steps = tuple[str, ...]


def steps_of(path: str) -> Steps:
    steps = tuple(re.sub(r"\[([^\]]*)\]", lambda found: f".{found[1] or '*'}", path.removeprefix("$.")).split("."))
    if not all(steps):
        raise InputError(f"{path!r} is not a path. Write it as in temperature, metadata.user or messages.0.name.")
    return steps


def keys_for(step: str, holder: Any) -> list[Any]:
    if isinstance(holder, dict):
        return list(holder) if step == "*" else [step] if step in holder else []
    if not isinstance(holder, list):
        return []
    if step == "*":
        return list(range(len(holder)))
    in_range = re.fullmatch(r"-?[0-9]{1,9}", step) and -len(holder) <= int(step) < len(holder)
    return [int(step) % len(holder)] if in_range else []


def remove_steps(holder: Any, steps: Steps) -> None:
    for key in reversed(keys_for(steps[0], holder)):
        if steps[1:]:
            remove_steps(holder[key], steps[1:])
        else:
            del holder[key]


def remove_path(holder: Any, path: str) -> None:
    remove_steps(holder, steps_of(path))


def set_path(holder: Any, path: str, value: Any) -> None:
    steps = steps_of(path)
    for depth, step in enumerate(steps, 1):
        keys = [step] if isinstance(holder, dict) else keys_for(step, holder)
        if step == "*" or not keys:
            raise InputError(f"Cannot set {path}: the request has no one place at {step!r}. See it with `show --json`.")
        if depth == len(steps):
            holder[keys[0]] = copy.deepcopy(value)
        elif isinstance(holder, dict) and holder.get(step) is None:
            holder[step] = {}
        holder = holder[keys[0]]
