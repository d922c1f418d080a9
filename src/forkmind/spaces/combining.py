"""Comparing and merging states. Pure."""

import re
import unicodedata
from typing import Any

from forkmind.history.space_records import LISTS, PROSE, Checkpoint, State, ancestors
from forkmind.spaces.models import CheckpointDiff, ListDiff
from forkmind.timetravel.textdiff import diff_text

_FINAL_PUNCTUATION = ".,;:!?…。，、；：！？．।۔؟، "
_DISPUTED = "\0"  # Equals neither side, so a merge over it is a conflict unless they now agree.


def key_of(item: str) -> str:
    """Ignores case, spacing and final punctuation, and nothing else."""
    folded = re.sub(r"\s+", " ", unicodedata.normalize("NFC", item.casefold())).strip()
    return folded.rstrip(_FINAL_PUNCTUATION) or folded


def keyed(*lists: list[str]) -> dict[str, str]:
    """The first spelling of each."""
    found: dict[str, str] = {}
    for item in (item for items in lists for item in items):
        found.setdefault(key_of(item), item)
    return found


def _diff_list(a: list[str], b: list[str]) -> ListDiff:
    left, right = keyed(a), keyed(b)
    return ListDiff(
        [item for key, item in left.items() if key not in right],
        [item for key, item in right.items() if key not in left],
        [item for key, item in left.items() if key in right],
    )


def three_way(base: State, a: State, b: State) -> tuple[State, list[str]]:
    """The merged state, and the prose fields that are in conflict."""
    fields: dict[str, Any] = {}
    for name in PROSE:
        old, ours, theirs = (getattr(state, name) for state in (base, a, b))
        fields[name] = theirs if ours in (old, theirs) else ours if theirs == old else _DISPUTED
    for name in LISTS:
        old, ours, theirs = (keyed(getattr(state, name)) for state in (base, a, b))
        removed = old.keys() - (ours.keys() & theirs.keys())
        fields[name] = [item for key, item in keyed(getattr(a, name), getattr(b, name)).items() if key not in removed]
    return State(**fields), [name for name in PROSE if fields[name] == _DISPUTED]


def _nearest(graph: dict[str, Checkpoint], a: list[str], b: str) -> list[str]:
    """The common ancestors that no other one descends from, newest first."""
    common = ancestors(graph, *a) & ancestors(graph, b)
    older = {parent for one in common for parent in graph[one].parents}
    return [one for one in reversed(graph) if one in common and one not in older]


def base_of(graph: dict[str, Checkpoint], a: list[str], b: str) -> State:
    """Branches that merged each other have several nearest ancestors. Those are merged first, as git does."""
    nearest = _nearest(graph, a, b)
    base: State = graph[nearest[0]] if nearest else State()
    for at, other in enumerate(nearest[1:], 1):
        base = three_way(base_of(graph, nearest[:at], other), base, graph[other])[0]
    return base


def compare_in(graph: dict[str, Checkpoint], a: Checkpoint, b: Checkpoint) -> CheckpointDiff:
    fields: dict[str, Any] = {name: diff_text(getattr(a, name), getattr(b, name)) for name in PROSE}
    fields |= {name: _diff_list(getattr(a, name), getattr(b, name)) for name in LISTS}
    ancestor, conflicts = (
        next(iter(_nearest(graph, [a.id], b.id)), None),
        three_way(base_of(graph, [a.id], b.id), a, b)[1],
    )
    return CheckpointDiff(a.id, b.id, ancestor, conflicts=conflicts, **fields)
