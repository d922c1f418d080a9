"""Differences between two JSON values, each with its path."""

from collections.abc import Iterator
from typing import Any, Literal

from forkmind.history.models import Model
from forkmind.timetravel.pairing import same_json


class Change(Model, frozen=True):
    """One difference between two JSON values, at a dotted path."""

    path: str
    op: Literal["added", "removed", "changed"]
    old: Any
    new: Any


def changes(old: Any, new: Any, path: str = "") -> Iterator[Change]:
    """Every difference, as deep as it lies. Lists are compared index by index."""
    if isinstance(old, list) and isinstance(new, list):
        old = dict(enumerate(old))
        new = dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if not same_json(old, new):
            yield Change(path=path, op="changed", old=old, new=new)
        return
    for key in {**old, **new}:
        inner_path = f"{path}.{key}" if path else str(key)
        if key not in new:
            yield Change(path=inner_path, op="removed", old=old[key], new=None)
        elif key not in old:
            yield Change(path=inner_path, op="added", old=None, new=new[key])
        else:
            yield from changes(old[key], new[key], inner_path)
