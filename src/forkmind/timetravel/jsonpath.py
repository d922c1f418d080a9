"""Paths into JSON, written `metadata.user`, `tools.0.name` or `tools[0].name`. `*` is any one step."""

import copy
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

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


class Removal:
    """Removes what several paths lead to, each counted in the value as it is now. A path may lead to nothing.

    Fields go at once. Elements of lists go in `finish`, so that other changes can use the same indexes until then.
    """

    def __init__(self, holder: Any, paths: Iterable[Steps]) -> None:
        places = [(container, key, steps) for steps in paths for container, key in _places(holder, steps)]
        for container, key, _ in places:
            if isinstance(container, dict):
                container.pop(key, None)
        self._elements = {
            (id(container), key): _Element(container, key, copy.deepcopy(container[key]), ".".join(steps))
            for container, key, steps in places
            if isinstance(container, list)
        }

    def will_remove(self, elements: list[Any], index: int) -> bool:
        return (id(elements), index) in self._elements

    def finish(self) -> None:
        """Remove the elements. One that was changed meanwhile is an error, since that change would be lost."""
        for element in self._elements.values():
            if element.container[element.position] != element.value:
                raise InputError(
                    f"The edit both changes and removes {element.path}. "
                    "Every number counts in the request as it was recorded, so drop or renumber one of the two."
                )
        for element in sorted(self._elements.values(), key=lambda element: element.position, reverse=True):
            del element.container[element.position]


class _Element(NamedTuple):
    """An element of a list that is to be removed, with a copy of its value and the path that named it."""

    container: list[Any]
    position: int
    value: Any
    path: str


def _places(holder: Any, steps: Steps) -> Iterator[tuple[Any, Any]]:
    """Each object or list that the steps end in, with the name or index there."""
    later_steps = steps[1:]
    for key in keys_for(steps[0], holder):
        if later_steps:
            yield from _places(holder[key], later_steps)
        else:
            yield holder, key


def remove_paths(holder: Any, paths: Iterable[Steps]) -> None:
    Removal(holder, paths).finish()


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
