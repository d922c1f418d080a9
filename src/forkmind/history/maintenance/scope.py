"""All that goes with the calls that a removal has chosen, and the notes on what stays."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from forkmind.history.maintenance.selection import RemovalPlan, Selector
from forkmind.history.records import AttemptMeta, RunRecord, decode_record
from forkmind.store import graph, listing, removal, run_data, runs
from forkmind.store.database import Connection
from forkmind.store.removal import Outline

KEPT_NOTE = "Attempts that stay, because a tag, a chat or a later call needs them"


@dataclass(frozen=True, kw_only=True)
class RemovalScope:
    """The calls that a removal takes, and the nodes and runs that go because they are then empty."""

    attempts: list[Outline]
    node_seqs: set[int]
    run_ids: set[str]
    other_call_ids: set[str]
    inputs: int
    workspaces: int
    kept: int
    asked_run_ids: set[str]  # The runs that it was asked to take calls from.

    @property
    def has_work(self) -> bool:
        return bool(self.attempts or self.run_ids or self.other_call_ids)


def plan_with_probes(connection: Connection, stored: list[Outline], select: Selector) -> RemovalPlan:
    """Select so that blame's probes keep nothing, and go with the attempt whose text they repeat."""
    probed_ids = {seq: decode_record(sending, AttemptMeta).probe for seq, sending in listing.probe_sendings(connection)}
    plan = select(connection, stored)
    if not probed_ids:
        return plan
    chosen_seqs = {attempt.seq for attempt in plan.attempts}
    plan = select(connection, [attempt for attempt in stored if attempt.seq not in probed_ids])
    going_ids = {attempt.id for attempt in plan.attempts}
    going_run_ids = _run_ids(plan.attempts)
    ids_in_those_runs = {attempt.id for attempt in stored if attempt.run_id in going_run_ids}

    def goes(probe: Outline) -> bool:
        # A bisect's probe is part of a rerun, which repeats the text of every step of the probed run.
        return probe.seq in chosen_seqs or probed_ids[probe.seq] in (ids_in_those_runs if probe.run_id else going_ids)

    going_probes = [attempt for attempt in stored if attempt.seq in probed_ids and goes(attempt)]
    return replace(plan, attempts=plan.attempts + going_probes)


def scope_of(connection: Connection, select: Selector) -> RemovalScope:
    stored = list(removal.outlines(connection))
    plan = plan_with_probes(connection, stored, select)
    going_seqs = {attempt.seq for attempt in plan.attempts}
    staying = [attempt for attempt in stored if attempt.seq not in going_seqs]
    emptied_node_seqs = {attempt.node_seq for attempt in plan.attempts} - {attempt.node_seq for attempt in staying}
    emptied_run_ids = _run_ids(plan.attempts) - _run_ids(staying)
    run_ids = (emptied_run_ids | set(plan.empty_run_ids)) - set(plan.spared_run_ids)
    going_ids = {attempt.id for attempt in plan.attempts}  # A background call's first reply has its attempt's id.
    other_call_ids = set(plan.other_call_ids) - {attempt.id for attempt in staying}
    for call in run_data.other_call_outlines(connection):
        if call.run_id in run_ids or call.id in going_ids:
            other_call_ids.add(call.id)
    return RemovalScope(
        attempts=plan.attempts,
        node_seqs=emptied_node_seqs,
        run_ids=run_ids,
        other_call_ids=other_call_ids,
        inputs=len(run_ids & run_data.runs_with_input(connection)),
        workspaces=len(run_ids & run_data.runs_with_workspace(connection)),
        kept=plan.kept,
        asked_run_ids=_run_ids(plan.attempts) | set(plan.named_run_ids),
    )


def _run_ids(attempts: list[Outline]) -> set[str]:
    return {attempt.run_id for attempt in attempts if attempt.run_id}


def notes_on(connection: Connection, scope: RemovalScope) -> list[str]:
    """Say what stays though it was asked for, which tags go, and which runs may not be over."""
    notes = []
    if scope.kept:
        notes.append(f"{KEPT_NOTE}: {scope.kept:,}.")
    tags = []
    for node_tags in graph.tags_of(connection, scope.node_seqs).values():
        tags.extend(node_tags)
    if tags:
        notes.append(f"That includes what is tagged {', '.join(sorted(tags))}.")
    background_ids = scope.other_call_ids & {attempt.id for attempt in scope.attempts if not attempt.run_id}
    if background_ids:
        notes.append("The polls of a background call are other calls, which keep its answer. Prune them by age.")
    if capsule_ids := _offloaded_capsules(connection, scope.attempts):
        notes.append(
            f"Offloading saved tool results of these calls in capsules, which stay: {', '.join(capsule_ids)}. "
            "`forkmind context forget` destroys one."
        )
    if unended := sorted(run_id for run_id in scope.run_ids if _is_unended(connection, run_id)):
        notes.append(
            f"These runs have not ended: {', '.join(unended)}. "
            "If a program is still running, prune its run again afterwards, since what it does next is recorded."
        )
    return notes


def _offloaded_capsules(connection: Connection, attempts: list[Outline]) -> list[str]:
    """The capsules that the handles in these attempts' requests point to."""
    capsule_ids = set()
    for sending in removal.offloaded_sendings(connection, [attempt.seq for attempt in attempts]):
        if mark := decode_record(sending, AttemptMeta).offloaded:
            capsule_ids.update(mark.capsules)
    return sorted(capsule_ids)


def _is_unended(connection: Connection, run_id: str) -> bool:
    record = runs.run_with_id(connection, run_id)
    return record is not None and decode_record(record, RunRecord).ended_us is None


def notes_on_staying_runs(connection: Connection, asked_run_ids: Collection[str]) -> list[str]:
    """Name those of the runs that are still stored. Their command lines and their run data may quote the text."""
    staying = removal.run_ids(connection).intersection(asked_run_ids)
    if not staying:
        return []
    notes = [f"Runs with further calls stay, and so do their command lines: {', '.join(sorted(staying))}."]
    if names := ", ".join(sorted(staying & run_data.runs_with_any(connection))):
        notes.append(f"These runs keep their files, piped input and other calls, which may hold the text: {names}.")
    return notes
