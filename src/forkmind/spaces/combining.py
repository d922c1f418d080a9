"""Comparing and merging the contents of checkpoints. Nothing here does I/O."""

import re
import unicodedata
from typing import Any

from forkmind.history.space_records import LISTS, PROSE, Checkpoint, State, ancestors
from forkmind.spaces.models import CheckpointDiff, ListDiff
from forkmind.timetravel.textdiff import diff_text

_FINAL_PUNCTUATION = ".,;:!?…。，、；：！？．।۔؟، "
_DISPUTED = "\0"  # Equals neither side, so a merge over it is a conflict unless they now agree.


def key_of(item: str) -> str:
    """Return what a list item is compared by. It ignores case, spacing and final punctuation, and nothing else."""
    folded = unicodedata.normalize("NFC", item.casefold())
    folded = re.sub(r"\s+", " ", folded).strip()
    return folded.rstrip(_FINAL_PUNCTUATION) or folded


def by_key(*lists: list[str]) -> dict[str, str]:
    """Index the items of these lists by their keys, keeping the first spelling of each."""
    spellings: dict[str, str] = {}
    for items in lists:
        for item in items:
            spellings.setdefault(key_of(item), item)
    return spellings


def diff_checkpoints(graph: dict[str, Checkpoint], a: Checkpoint, b: Checkpoint) -> CheckpointDiff:
    """Compare two checkpoints. `graph` holds all of their spaces' checkpoints, by id and oldest first."""
    fields: dict[str, Any] = {name: diff_text(getattr(a, name), getattr(b, name)) for name in PROSE}
    merged, conflicts = three_way(merge_base(graph, [a.id], b.id), a, b)
    fields |= {name: _diff_list(getattr(a, name), getattr(b, name), getattr(merged, name)) for name in LISTS}
    nearest = _nearest_ancestors(graph, [a.id], b.id)
    return CheckpointDiff(
        a=a.id, b=b.id, common_ancestor=nearest[0] if nearest else None, conflicts=conflicts, **fields
    )


def _diff_list(a: list[str], b: list[str], merged: list[str]) -> ListDiff:
    in_a = by_key(a)
    in_b = by_key(b)
    in_merged = by_key(merged)
    return ListDiff(
        only_a=[item for key, item in in_a.items() if key not in in_b],
        only_b=[item for key, item in in_b.items() if key not in in_a],
        shared=[item for key, item in in_a.items() if key in in_b],
        removed_by_merge=[item for key, item in by_key(a, b).items() if key not in in_merged],
    )


def three_way(base: State, a: State, b: State) -> tuple[State, list[str]]:
    """Merge two states that came of `base`. Return the result, and the prose fields that are in conflict."""
    fields: dict[str, Any] = {}
    for name in PROSE:
        fields[name] = _merge_prose(getattr(base, name), getattr(a, name), getattr(b, name))
    for name in LISTS:
        fields[name] = _merge_list(getattr(base, name), getattr(a, name), getattr(b, name))
    conflicts = [name for name in PROSE if fields[name] == _DISPUTED]
    return State(**fields), conflicts


def _merge_prose(base: str, a: str, b: str) -> str:
    if a in (base, b):
        return b
    if b == base:
        return a
    return _DISPUTED


def _merge_list(base: list[str], a: list[str], b: list[str]) -> list[str]:
    """Keep what either side added, and drop what either side removed."""
    in_both = by_key(a).keys() & by_key(b).keys()
    removed = by_key(base).keys() - in_both
    return [item for key, item in by_key(a, b).items() if key not in removed]


def merge_base(graph: dict[str, Checkpoint], a_ids: list[str], b_id: str) -> State:
    """Return the state that two sides last had in common. Side A may be several checkpoints, as if merged.

    Branches that merged each other have several nearest ancestors. Those are merged first, as git does.
    """
    nearest = _nearest_ancestors(graph, a_ids, b_id)
    if not nearest:
        return State()
    base: State = graph[nearest[0]]
    for index, ancestor in enumerate(nearest[1:], 1):
        older_base = merge_base(graph, nearest[:index], ancestor)
        base, _ = three_way(older_base, base, graph[ancestor])
    return base


def _nearest_ancestors(graph: dict[str, Checkpoint], a_ids: list[str], b_id: str) -> list[str]:
    """Return the common ancestors that no other one descends from, newest first."""
    common = ancestors(graph, *a_ids) & ancestors(graph, b_id)
    superseded = {parent for ancestor in common for parent in graph[ancestor].parents}
    nearest = common - superseded
    return [checkpoint_id for checkpoint_id in reversed(graph) if checkpoint_id in nearest]
