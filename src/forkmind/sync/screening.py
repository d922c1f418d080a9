"""Decides what a store takes of an offer: what it lacks, has not removed, and lets this sender add."""

from dataclasses import dataclass

from forkmind.access.roles import User
from forkmind.history.read.refs import nodes_with_id
from forkmind.history.records import RunRecord, decode_record
from forkmind.store import blame_reports, graph, other_calls, removals, run_data, runs
from forkmind.store.database import Connection
from forkmind.sync.messages import Offer, OfferAnswer, OfferedCall, Wanted

_NAMED_NODES = 5


@dataclass(frozen=True, kw_only=True)
class Terms:
    """On what terms a run arrives."""

    force: bool  # What was removed here may come back.
    is_push: bool = False
    user: User | None = None  # Who pushes. None on a server that needs no token.


def screen(connection: Connection, offer: Offer, terms: Terms) -> OfferAnswer:
    """Answer an offer. Raises if it is forced, something was removed, and the user is no admin."""
    record = runs.run_with_id(connection, offer.run)
    stored_run = decode_record(record, RunRecord) if record else None
    wanted = _lacking(connection, offer, stored_run)

    new_calls = [call for call in offer.calls if call.id in wanted.attempts]
    removed_calls = _removed_calls(connection, new_calls)
    removed_ids = {call.id for call in removed_calls}
    removed_other_calls = removals.among(connection, "other-call", wanted.other_calls)
    step_ids = {call.id for call in offer.calls if call.is_step}
    has_no_step_left = bool(step_ids) and step_ids <= removed_ids
    is_run_removed = stored_run is None and (has_no_step_left or bool(removals.among(connection, "run", [offer.run])))
    if terms.force and terms.user and (is_run_removed or removed_ids or removed_other_calls):
        terms.user.require("admin", "Bringing back what was removed from the server")
    if is_run_removed and not terms.force:
        return OfferAnswer(wanted=Wanted(run=offer.run), is_refused=True)

    answer = OfferAnswer(wanted=wanted)
    if not terms.force:
        wanted.attempts -= removed_ids
        wanted.other_calls -= removed_other_calls
        quoting = {report_id for report_id in wanted.reports if removed_ids.intersection(offer.reports[report_id])}
        wanted.reports -= quoting
        answer.removed = _in_words(removed_calls, len(removed_other_calls), len(quoting))
    if stored_run and not _may_extend(stored_run, terms):
        # Forcing gives back a step that the run had, and nothing can add one that it never had.
        new_step_ids = (step_ids & wanted.attempts) - removals.among(connection, "attempt", removed_ids)
        if new_step_ids or wanted.other_calls or wanted.input or wanted.workspace:
            whose = "is someone else's on the server" if terms.is_push else "was recorded here"
            answer.notes.append(f"Run {offer.run} {whose}, so it takes forks and blame reports, but no steps or files.")
        answer.wanted = Wanted(run=offer.run, attempts=wanted.attempts - new_step_ids, reports=wanted.reports)
    return answer


def _lacking(connection: Connection, offer: Offer, stored_run: RunRecord | None) -> Wanted:
    attempt_ids = {call.id for call in offer.calls}
    return Wanted(
        run=offer.run,
        record=stored_run is None or (offer.has_ended and stored_run.ended_us is None),
        attempts=attempt_ids - graph.stored_attempt_ids(connection, attempt_ids),
        other_calls=set(offer.other_calls) - other_calls.stored_ids(connection, offer.other_calls),
        input=offer.has_input and not run_data.has_input(connection, offer.run),
        workspace=offer.snapshots > len(run_data.numbered_snapshots(connection, offer.run)),
        reports={report_id for report_id in offer.reports if blame_reports.with_id(connection, report_id) is None},
    )


def _may_extend(run: RunRecord, terms: Terms) -> bool:
    """Whether this sender may add steps and run data to a stored run."""
    if not run.received:
        return False
    return terms.user is None or terms.user.may_act_as("admin") or terms.user.name == run.author


def _removed_calls(connection: Connection, calls: list[OfferedCall]) -> list[OfferedCall]:
    """The calls that were removed here, and those that continue or were made from one, since they repeat its text."""
    named_attempts = {attempt_id for call in calls for attempt_id in (call.id, *call.earlier_attempts)}
    gone_attempts = removals.among(connection, "attempt", named_attempts)
    gone_attempts -= graph.stored_attempt_ids(connection, gone_attempts)
    named_nodes = {node_id for call in calls for node_id in (call.node, *call.earlier_nodes)}
    once_removed_nodes = removals.among(connection, "node", named_nodes)
    gone_nodes = {node_id for node_id in once_removed_nodes if not nodes_with_id(connection, node_id)}

    removed = []
    for call in calls:
        has_gone_node = not gone_nodes.isdisjoint((call.node, *call.earlier_nodes))
        if has_gone_node or not gone_attempts.isdisjoint((call.id, *call.earlier_attempts)):
            removed.append(call)
            gone_attempts.add(call.id)
        if has_gone_node and not nodes_with_id(connection, call.node):
            gone_nodes.add(call.node)
    return removed


def _in_words(calls: list[OfferedCall], other_call_count: int, report_count: int) -> str | None:
    """Such as "2 calls (at 1a2b, 3c4d), 1 blame report"."""
    node_ids = list(dict.fromkeys(call.node for call in calls))
    more = " and more" if len(node_ids) > _NAMED_NODES else ""
    where = f" (at {', '.join(node_ids[:_NAMED_NODES])}{more})"
    kinds = [(len(calls), "call", where), (other_call_count, "other call", ""), (report_count, "blame report", "")]
    listed = [f"{count:,} {noun}{'s' if count > 1 else ''}{rest}" for count, noun, rest in kinds if count]
    return ", ".join(listed) or None
