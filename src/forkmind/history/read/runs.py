"""Runs: the attempts made by one execution of a program."""

from collections.abc import Iterator, Sequence

from forkmind.errors import AmbiguousRefError, InputError, NotFoundError
from forkmind.history.clock import to_iso
from forkmind.history.models import Page, Run, Totals
from forkmind.history.paging import DEFAULT_LIMIT, MAX_LIMIT, check_limit, cursor_parts, cut
from forkmind.history.records import RunRecord, decode_record
from forkmind.store import graph, runs
from forkmind.store.database import Connection, Database
from forkmind.store.listing import Sums, sums_by_run
from forkmind.store.rows import AttemptRow, NodeRow, storable
from forkmind.wire.jsontext import dumps

LAST = "last"


def check_run_name(name: str) -> str:
    if name == LAST or not name.strip() or len(name) > 100 or not name.isprintable():
        raise InputError(f"{name!r} cannot name a run. Use 1 to 100 printable characters, and not {LAST!r}.")
    return name


def save_run(connection: Connection, record: RunRecord) -> bool:
    """Returns whether the run is new. A run that has ended is final."""
    known = runs.run_with_id(connection, record.id)
    if known is None or decode_record(known, RunRecord).ended_us is None:
        runs.put_run(connection, record.id, record.name and storable(record.name), record.started_us, dumps(record))
    return known is None


def find_run(connection: Connection, ref: str) -> RunRecord:
    """By id, by name (the newest of that name), by a unique prefix of its id, or `last`."""
    ref = storable(ref)
    if ref == LAST:
        found = runs.list_runs(connection, None, 1)
    else:
        exact = runs.run_with_id(connection, ref) or runs.newest_run_named(connection, ref)
        found = [exact] if exact else runs.runs_starting_with(connection, ref, 2) if ref else []
    if not found:
        raise NotFoundError("run", f"There is no run {ref!r}. `forkmind runs` lists them.")
    if len(found) > 1:
        raise AmbiguousRefError(f"{ref!r} matches more than one run. Give more of the id.")
    return decode_record(found[0], RunRecord)


def _with_totals(connection: Connection, records: Sequence[RunRecord]) -> list[Run]:
    sums = sums_by_run(connection, [record.id for record in records])
    return [
        Run(
            id=record.id,
            name=record.name,
            command=record.command,
            cwd=record.cwd,
            started_at=to_iso(record.started_us),
            ended_at=None if record.ended_us is None else to_iso(record.ended_us),
            exit_code=record.exit_code,
            rerun_of=record.rerun_of,
            branch_of=record.branch_of,
            totals=Totals(*sums.get(record.id, Sums())),
        )
        for record in records
    ]


def get_run(database: Database, ref: str) -> Run:
    with database.read() as connection:
        return _with_totals(connection, [find_run(connection, ref)])[0]


def list_runs(database: Database, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Run]:
    before = cursor_parts(cursor, "[A-Za-z0-9_-]+") if cursor else None
    with database.read() as connection:
        found = [decode_record(data, RunRecord) for data in runs.list_runs(connection, before, check_limit(limit) + 1)]
        records, following = cut(found, limit, lambda record: f"{record.started_us}.{record.id}")
        return Page(_with_totals(connection, records), following)


def all_runs(database: Database) -> Iterator[RunRecord]:
    before = None
    while True:
        with database.read() as connection:
            records = [decode_record(data, RunRecord) for data in runs.list_runs(connection, before, MAX_LIMIT)]
        if not records:
            return
        yield from records
        before = (records[-1].started_us, records[-1].id)


def steps_of(connection: Connection, run_id: str) -> list[tuple[NodeRow, AttemptRow]]:
    """In the order that the calls arrived."""
    attempts = runs.attempts_in_run(connection, run_id)
    nodes = graph.nodes_at(connection, {attempt.node_seq for attempt in attempts})
    return [(nodes[attempt.node_seq], attempt) for attempt in attempts]
