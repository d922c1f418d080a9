"""Turns the keywords of Python's reruns into the core's options."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from forkmind.errors import InputError
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.matching import Masks
from forkmind.timetravel.rerun.options import GivenCall, RerunOptions, chosen_restore

NamedCall = tuple[str, dict[str, Any]]  # A tool's name, and its arguments.


class WholeRunKeywords(TypedDict, total=False):
    """The keywords that `rerun` takes beside those in its signature. Each does what the flag of its name does."""

    allow_drift: bool
    strict: bool
    replies: Mapping[int, str]
    calls: Mapping[int, NamedCall | list[NamedCall]]
    restore: bool
    restore_all: bool
    workspace: str | Path | None
    keep_workspace: bool
    check: str | None
    max_calls: int | None
    max_cost: float | None


class RerunKeywords(WholeRunKeywords, total=False):
    """All the keywords that `rerun` and `rerun_many` share."""

    offline: bool
    live_from: int | None
    ignore: Sequence[str]
    ignore_fields: Sequence[str]
    name: str | None
    key: str | None


def rerun_options(command: Sequence[str], edit: Edit, keywords: RerunKeywords, *, quiet: bool = False) -> RerunOptions:
    if unknown := keywords.keys() - RerunKeywords.__optional_keys__:
        raise TypeError(f"A rerun takes no keyword {min(unknown)!r}. See docs/api.md for those that it takes.")
    ignore = keywords.get("ignore", ())
    ignore_fields = keywords.get("ignore_fields", ())
    if any(isinstance(words, str) for words in (command, ignore, ignore_fields)):
        raise InputError("`command`, `ignore` and `ignore_fields` are lists of strings. Put the string in a list.")
    replies = keywords.get("replies") or {}
    calls = keywords.get("calls") or {}
    if not all(isinstance(by_step, Mapping) for by_step in (replies, calls)):
        raise InputError("`replies` and `calls` are dictionaries by step, as in `replies={2: 'Done.'}`.")
    workspace = keywords.get("workspace")
    return RerunOptions(
        offline=keywords.get("offline", False),
        live_from=keywords.get("live_from"),
        edit=edit,
        masks=Masks(ignore, ignore_fields),
        allow_drift=keywords.get("allow_drift", False),
        strict=keywords.get("strict", False),
        replies=replies,
        calls={step: _given_calls(given) for step, given in calls.items()},
        restore=chosen_restore(restore=keywords.get("restore", False), restore_all=keywords.get("restore_all", False)),
        workspace=Path(workspace) if workspace else None,
        keep_workspace=keywords.get("keep_workspace", False),
        check=keywords.get("check"),
        max_calls=keywords.get("max_calls"),
        max_cost=keywords.get("max_cost"),
        quiet=quiet,
        name=keywords.get("name"),
        key=keywords.get("key"),
    )


def _given_calls(given: object) -> list[GivenCall]:
    match given:
        case (str(name), dict(arguments)):
            return [GivenCall(name=name, arguments=arguments)]
        case list() | tuple() if given:
            return [call for item in given for call in _given_calls(item)]
    raise InputError("A step's call is a name and its arguments, as in `calls={2: ('search', {'q': 'x'})}`.")
