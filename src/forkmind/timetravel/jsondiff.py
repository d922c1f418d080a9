"""Differences between two JSON values, place by place."""

from collections.abc import Iterator
from typing import Any, Literal

from forkmind.history.models import Model
from forkmind.timetravel.pairing import same_json


class Change(Model, frozen=True):
    path: str
    op: Literal["added", "removed", "changed"]
    old: Any
    new: Any


def changes(old: Any, new: Any, path: str = "") -> Iterator[Change]:
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if not same_json(old, new):
            yield Change(path, "changed", old, new)
        return
    for key in {**old, **new}:
        place = f"{path}.{key}" if path else str(key)
        if key not in new:
            yield Change(place, "removed", old[key], None)
        elif key not in old:
            yield Change(place, "added", None, new[key])
        else:
            yield from changes(old[key], new[key], place)
