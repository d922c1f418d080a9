"""Finds a run's scenarios: one for each conversation, or for each branch of a conversation that has several."""

from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase

from forkmind.errors import NotFoundError
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located, locate
from forkmind.history.read.runs import all_runs, find_run_by_ref
from forkmind.history.read.steps.exchanges import Exchange, read_exchanges
from forkmind.history.read.steps.subagents import find_subagents
from forkmind.history.records import AttemptMeta, RunRecord, decode_record
from forkmind.store import graph
from forkmind.store.database import Connection, Database
from forkmind.wire.limits import FILTER_REASONS, OUTPUT_LIMIT_REASONS, WINDOW_FULL_REASON


@dataclass(frozen=True, kw_only=True)
class RecordedScenario:
    """A path of a run's steps, each with a complete answer. `notes` say why it may not be what was meant."""

    path: list[Exchange]
    notes: list[str]


def locate_step(connection: Connection, exchange: Exchange) -> Located:
    """Many conversations can share a node, so its other attempts are read only for an answer that was served."""
    node = graph.node_at(connection, exchange.attempt.node_seq)
    if decode_record(exchange.attempt.sending, AttemptMeta).served_from:
        return locate(connection, node, exchange.attempt.id)
    return Located(node, [exchange.attempt], exchange.attempt).at(exchange.attempt)


def find_runs(database: Database, ref: str) -> list[RunRecord]:
    """Return the run that a ref names, or else the newest run of each name that fits it as a glob, oldest first."""
    try:
        with database.read() as connection:
            return [find_run_by_ref(connection, ref)]
    except NotFoundError:
        by_name: dict[str, RunRecord] = {}
        for run in all_runs(database):
            if run.name and not run.probe and fnmatchcase(run.name, ref):
                by_name.setdefault(run.name, run)
        if not by_name:
            raise
        return list(by_name.values())[::-1]


def find_scenarios(
    connection: Connection, runs: list[RunRecord], *, subagents: bool
) -> tuple[list[RecordedScenario], list[str]]:
    """Return the scenarios in the order that they began, and notes on the runs and on what was left out."""
    scenarios = []
    notes = []
    for run in runs:
        found, run_notes = _scenarios_of(connection, run, subagents)
        scenarios += found
        notes += [f"{run.name}: {note}" for note in run_notes] if len(runs) > 1 else run_notes
    return scenarios, notes


def _scenarios_of(connection: Connection, run: RunRecord, subagents: bool) -> tuple[list[RecordedScenario], list[str]]:
    all_exchanges = read_exchanges(connection, run.id)
    exchanges = [exchange for exchange in all_exchanges if _is_the_programs(exchange)]
    if not all_exchanges:
        return [], ["It made no call to a model."]
    if not exchanges:
        return [], ["It holds only ForkMind's own calls, for tests or as probes."]
    notes = _run_notes(run)
    started_by_calls = {} if subagents else find_subagents(exchanges)
    if started_by_calls:
        notes.append(
            f"Conversations of subagents are left out: {len(started_by_calls):,}, "
            f"the first at step {min(started_by_calls)}. Ask for subagents to pin them too."
        )
    exchanges = [exchange for exchange in exchanges if exchange.conversation not in started_by_calls]

    ends, repeated = _ends(exchanges)
    if repeated:
        notes.append(
            f"Answers to a request that was sent again unchanged are left out: {len(repeated):,}, "
            f"the first at step {repeated[0].number}."
        )
    failed_after = {exchange.parent: exchange for exchange in exchanges if not _is_complete(exchange)}
    branches = Counter(end.conversation for end in ends)
    scenarios = []
    for end in ends:
        own_notes = _cut_short_notes(connection, end, failed_after.get(end))
        if branches[end.conversation] > 1:
            own_notes.append(f"It is one of several branches of the conversation at step {end.conversation}.")
        scenarios.append(RecordedScenario(path=_path_to(end), notes=own_notes))
    scenarios.sort(key=lambda scenario: scenario.path[0].number)

    answered = {exchange.attempt.node_seq for exchange in exchanges if _is_complete(exchange)}
    for exchange in exchanges:
        if exchange.conversation == exchange.number and exchange.attempt.node_seq not in answered:
            notes.append(f"The conversation at step {exchange.number} is left out: its first call got no whole answer.")
    return scenarios, notes


def _is_the_programs(exchange: Exchange) -> bool:
    meta = decode_record(exchange.attempt.sending, AttemptMeta)
    return not meta.test and not meta.probe


def _run_notes(run: RunRecord) -> list[str]:
    if run.exit_code:
        return [f"The program exited with {run.exit_code}, so conversations may be cut short or missing."]
    if run.ended_us is None and not run.imported_from:
        return ["The run has not ended, so conversations may be cut short or missing."]
    return []


def _is_complete(exchange: Exchange) -> bool:
    return exchange.attempt.state == "complete"


def _ends(exchanges: list[Exchange]) -> tuple[list[Exchange], list[Exchange]]:
    """The steps at which a path of complete answers ends, and apart from those the ones that were asked again."""
    usable: dict[Exchange, None] = {}
    for exchange in exchanges:
        if _is_complete(exchange) and (exchange.parent is None or exchange.parent in usable):
            usable[exchange] = None
    continued = {exchange.parent for exchange in usable}
    continued_requests = {(step.parent, step.attempt.node_seq) for step in usable if step in continued}
    last_answers = {(step.parent, step.attempt.node_seq): step for step in usable}
    ends = []
    repeated = []
    for exchange in usable:
        request = (exchange.parent, exchange.attempt.node_seq)
        if request not in continued_requests and last_answers[request] is exchange:
            ends.append(exchange)
        elif exchange not in continued:
            repeated.append(exchange)
    return ends, repeated


def _path_to(end: Exchange) -> list[Exchange]:
    upwards = [end]
    while parent := upwards[-1].parent:
        upwards.append(parent)
    return upwards[::-1]


def _cut_short_notes(connection: Connection, end: Exchange, failed_next: Exchange | None) -> list[str]:
    _, outcome = read_attempt(locate_step(connection, end).node, end.attempt)
    turn = turn_of(outcome)
    if failed_next:
        reason = f"step {failed_next.number} got no whole answer, so it is pinned up to step {end.number}"
    elif turn.finish_reason in (*OUTPUT_LIMIT_REASONS, WINDOW_FULL_REASON):
        reason = f"step {end.number} reached a limit on tokens"
    elif turn.finish_reason in FILTER_REASONS:
        reason = f"the provider's filter stopped step {end.number}"
    elif end.calls:
        reason = f"it ends in a call of {end.calls[-1].name}"
    else:
        return []
    return [f"It looks cut short: {reason}."]
