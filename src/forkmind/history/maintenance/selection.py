"""Choosing the calls that a removal takes. Nothing is changed here, and no node that stays loses its parent.

A run that is left without attempts goes too, with its other calls, its piped input and its files.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import accumulate
from math import inf

from forkmind.errors import InputError
from forkmind.history.read.node_or_run import node_or_run
from forkmind.history.read.refs import locate, names_attempt
from forkmind.history.read.runs import find_run
from forkmind.history.records import AttemptMeta, RunRecord, decode_record
from forkmind.history.workspace.references import References
from forkmind.store import graph, removal, run_data
from forkmind.store.database import Connection
from forkmind.store.removal import Outline


@dataclass(frozen=True, kw_only=True)
class RemovalPlan:
    """What one removal takes."""

    attempts: list[Outline]
    kept: int = 0  # How many more attempts were asked for, and stay because something needs them.
    empty_run_ids: Collection[str] = ()  # Runs that go too, which had no attempts to begin with.
    other_call_ids: Collection[str] = ()  # Other calls that go whether or not their run does.
    spared_run_ids: Collection[str] = ()  # Runs that stay even without attempts, for their newer other calls.
    named_run_ids: Collection[str] = ()  # Runs that were asked for whole.


# Each `select_` function is one of these, once its keyword arguments are bound. It is given every stored attempt.
Selector = Callable[[Connection, list[Outline]], RemovalPlan]


def select_ref(connection: Connection, stored: list[Outline], *, ref: str, recursive: bool) -> RemovalPlan:
    """Select a node, or with `@N` one attempt, and all that continues it. A tag or a chat does not protect them.

    The ref may also be the whole id of an other call.
    """
    if any(call.id == ref for call in run_data.other_call_outlines(connection)):
        return RemovalPlan(attempts=[], other_call_ids=[ref])
    located = node_or_run(connection, ref)
    if isinstance(located, RunRecord):
        raise InputError(f"{ref!r} is a run, not a node. `forkmind prune --run {located.id}` removes a run.")
    by_parent: dict[str | None, list[Outline]] = {}
    for attempt in stored:
        by_parent.setdefault(attempt.parent_id, []).append(attempt)
    children = by_parent.pop(located.node.id, [])

    names_one_of_several = names_attempt(connection, ref) and len(located.attempts) > 1
    if names_one_of_several:
        named_seqs = {located.attempt.seq}
        continue_another = {
            child.node_seq for child in children if _parent_attempt_id(connection, child) != located.attempt.id
        }
        children = [child for child in children if child.node_seq not in continue_another]
    else:
        named_seqs = {row.seq for row in located.attempts}

    later_node_seqs = set()
    to_visit = children
    while to_visit:
        attempt = to_visit.pop()
        later_node_seqs.add(attempt.node_seq)
        to_visit.extend(by_parent.pop(attempt.node_id, []))
    later_node_seqs.discard(located.node.seq)  # Imports can loop.
    if later_node_seqs and not recursive:
        raise InputError(
            f"Later nodes ({len(later_node_seqs):,}) continue {located.node.id}, and repeat its text. "
            "Make the removal recursive to remove them too.",
            options=("recursive",),
        )
    attempts = [attempt for attempt in stored if attempt.seq in named_seqs or attempt.node_seq in later_node_seqs]
    return RemovalPlan(attempts=attempts)


def select_nodes(connection: Connection, stored: list[Outline], *, node_ids: set[str]) -> RemovalPlan:
    wanted = [attempt for attempt in stored if attempt.node_id in node_ids]
    return _without_needed(connection, stored, wanted)


def select_portion(
    connection: Connection, stored: list[Outline], *, seqs: set[int], spared_run_ids: Collection[str]
) -> RemovalPlan:
    """Select part of an earlier plan, except what a call that is still stored needs."""
    going_seqs = seqs - _needed_as_ancestors(connection, stored, seqs)
    attempts = [attempt for attempt in stored if attempt.seq in going_seqs]
    return RemovalPlan(attempts=attempts, spared_run_ids=spared_run_ids)


def select_older(connection: Connection, stored: list[Outline], *, cutoff_us: int) -> RemovalPlan:
    wanted = [attempt for attempt in stored if attempt.started_us < cutoff_us]
    return _with_old_run_data(connection, stored, _without_needed(connection, stored, wanted), cutoff_us)


def _with_old_run_data(connection: Connection, stored: list[Outline], plan: RemovalPlan, cutoff_us: int) -> RemovalPlan:
    """Add the other calls and the runs without attempts from before the cutoff.

    A run that keeps an old attempt also keeps its other calls, without which it could not be rerun.
    """
    going_seqs = {attempt.seq for attempt in plan.attempts}
    needed_run_ids = {
        attempt.run_id
        for attempt in stored
        if attempt.run_id and attempt.started_us < cutoff_us and attempt.seq not in going_seqs
    }
    other_call_ids = []
    spared_run_ids = set()
    for call in run_data.other_call_outlines(connection):
        if call.started_us < cutoff_us and call.run_id not in needed_run_ids:
            other_call_ids.append(call.id)
        elif call.run_id:
            spared_run_ids.add(call.run_id)
    empty_runs = removal.empty_runs(connection)
    old_empty_runs = [run_id for run_id, started_us in empty_runs.items() if started_us < cutoff_us]
    return replace(plan, empty_run_ids=old_empty_runs, other_call_ids=other_call_ids, spared_run_ids=spared_run_ids)


def select_run(connection: Connection, stored: list[Outline], *, ref: str) -> RemovalPlan:
    run_id = find_run(connection, ref).id
    wanted = [attempt for attempt in stored if attempt.run_id == run_id]
    plan = _without_needed(connection, stored, wanted)
    if run_id in removal.empty_runs(connection):
        return replace(plan, empty_run_ids=[run_id])
    return replace(plan, named_run_ids=[run_id])


def select_oldest_share(connection: Connection, stored: list[Outline], *, share: float) -> RemovalPlan:
    """Select about that share of the stored bytes.

    A call needs its ancestors, so whole branches go, in the order in which they were last continued.
    """
    removable = _without_needed(connection, stored, stored).attempts
    last_used_us = _last_used_us(stored)
    node_bytes = removal.sizes(connection)
    removable_nodes = {(last_used_us[attempt.node_id], attempt.node_seq) for attempt in removable}
    freed_bytes = Counter[int]()  # By the cutoff at which they go.
    for used_us, node_seq in removable_nodes:
        freed_bytes[used_us] += node_bytes[node_seq]
    run_bytes, staying_run_bytes = _run_data_bytes(connection, stored, removable, last_used_us)
    freed_bytes.update(run_bytes)
    total_bytes = node_bytes.total() + run_bytes.total() + staying_run_bytes
    oldest_first = sorted(freed_bytes)

    cutoff_us = -1
    if oldest_first:
        running_bytes = list(accumulate(freed_bytes[used_us] for used_us in oldest_first))
        enough_at = bisect_left(running_bytes, share * total_bytes)
        cutoff_us = oldest_first[min(enough_at, len(oldest_first) - 1)]
    wanted = [attempt for attempt in stored if last_used_us[attempt.node_id] <= cutoff_us]
    return _with_old_run_data(connection, stored, _without_needed(connection, stored, wanted), cutoff_us + 1)


def _run_data_bytes(
    connection: Connection, stored: list[Outline], removable: list[Outline], last_used_us: dict[str | None, int]
) -> tuple[Counter[int], int]:
    """Return the bytes of run data by the cutoff at which they go, and the bytes of the runs that must stay."""
    needed_run_ids = {attempt.run_id for attempt in set(stored) - set(removable) if attempt.run_id}
    run_used_us = removal.empty_runs(connection)
    for attempt in removable:
        if attempt.run_id and attempt.run_id not in needed_run_ids:
            run_used_us[attempt.run_id] = max(run_used_us.get(attempt.run_id, 0), last_used_us[attempt.node_id])

    freed_bytes = Counter[int]()
    staying_bytes = 0
    for call in run_data.other_call_outlines(connection):
        if call.run_id in needed_run_ids:
            staying_bytes += call.stored_bytes
        elif call.run_id in run_used_us:
            run_used_us[call.run_id] = max(run_used_us[call.run_id], call.started_us)
            freed_bytes[run_used_us[call.run_id]] += call.stored_bytes
        else:
            freed_bytes[call.started_us] += call.stored_bytes

    # A content that runs share is freed only with the last of them, so it counts for the first in this order.
    run_bytes = run_data.bytes_by_run(connection)
    content_bytes = dict(run_data.content_sizes(connection))
    references = References()
    for run_id in sorted(run_bytes, key=lambda run_id: run_used_us.get(run_id, inf), reverse=True):
        own_digests = references.add_run(connection, run_id)
        size = run_bytes[run_id] + sum(content_bytes.get(digest, 0) for digest in own_digests)
        if run_id in run_used_us:
            freed_bytes[run_used_us[run_id]] += size
        else:
            staying_bytes += size
    return freed_bytes, staying_bytes


def _last_used_us(stored: list[Outline]) -> dict[str | None, int]:
    """Return, by node id, when the node or any of its descendants was last sent."""
    last_used: dict[str | None, int] = {}
    children_first = sorted(stored, key=lambda attempt: attempt.node_seq, reverse=True)
    for attempt in children_first:
        used_us = max(last_used.get(attempt.node_id, 0), attempt.started_us)
        last_used[attempt.node_id] = used_us
        last_used[attempt.parent_id] = max(last_used.get(attempt.parent_id, 0), used_us)
    return last_used


def _without_needed(connection: Connection, stored: list[Outline], wanted: list[Outline]) -> RemovalPlan:
    """Plan to remove the wanted attempts, except those that a tag, a chat or a later call needs."""
    tagged_node_seqs = removal.tagged(connection)
    chat_attempt_ids = removal.chat_attempts(connection)
    going_seqs = {
        attempt.seq
        for attempt in wanted
        if attempt.node_seq not in tagged_node_seqs and attempt.id not in chat_attempt_ids
    }
    going_seqs -= _needed_as_ancestors(connection, stored, going_seqs)
    attempts = [attempt for attempt in stored if attempt.seq in going_seqs]
    return RemovalPlan(attempts=attempts, kept=len(wanted) - len(going_seqs))


def _needed_as_ancestors(connection: Connection, stored: list[Outline], going_seqs: set[int]) -> set[int]:
    """Return the attempts that stay after all. An ancestor that would be emptied keeps those that were continued."""
    staying = [attempt for attempt in stored if attempt.seq not in going_seqs]
    staying_node_ids = {attempt.node_id for attempt in staying}
    emptied_nodes: dict[str | None, dict[str, Outline]] = {}  # By node id, and then by attempt id.
    for attempt in stored:
        if attempt.node_id not in staying_node_ids:
            emptied_nodes.setdefault(attempt.node_id, {})[attempt.id] = attempt

    needed_seqs = set()
    to_visit = staying
    while to_visit:
        child = to_visit.pop()
        if child.parent_id not in emptied_nodes:
            continue
        continued = _continued_attempt(connection, child, emptied_nodes[child.parent_id])
        if continued.seq not in needed_seqs:
            needed_seqs.add(continued.seq)
            to_visit.append(continued)
    return needed_seqs


def _continued_attempt(connection: Connection, child: Outline, parent_attempts: dict[str, Outline]) -> Outline:
    """Return the attempt of its parent that a child went on from."""
    first = next(iter(parent_attempts.values()))
    if len(parent_attempts) == 1:
        return first
    parent = graph.node_at(connection, first.node_seq)
    located = locate(connection, parent, _parent_attempt_id(connection, child))
    return parent_attempts.get(located.attempt.id, first)


def _parent_attempt_id(connection: Connection, child: Outline) -> str | None:
    row = graph.attempt_with_id(connection, child.id)
    if row is None:
        return None
    return decode_record(row.sending, AttemptMeta).parent_attempt
