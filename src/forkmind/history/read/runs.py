"""Finds and lists runs. A run is the attempts made by one execution of a program."""

from collections.abc import Iterator, Sequence
from itertools import islice

from forkmind.errors import AmbiguousRefError, InputError, NotFoundError
from forkmind.history.clock import to_iso
from forkmind.history.models import Page, Run, Totals
from forkmind.history.paging import DEFAULT_LIMIT, MAX_LIMIT, check_limit, cursor_parts, cut
from forkmind.history.records import RunRecord, decode_record
from forkmind.store import graph, runs
from forkmind.store.database import Connection, Database
from forkmind.store.rows import AttemptRow, NodeRow, storable
from forkmind.store.totals import Sums, sums_by_run

LAST = "last"
RUN_PREFIX = "run:"  # Says that a name is a run's, where it could be a node's.


def check_run_name(name: str) -> str:
    if name == LAST or not name.strip() or len(name) > 100 or not name.isprintable():
        raise InputError(f"{name!r} cannot name a run. Use 1 to 100 printable characters, and not {LAST!r}.")
    return name


def find_run(connection: Connection, ref: str) -> RunRecord:
    """The run that a ref names: `last`, an id, a name (the newest of that name), or a unique prefix of an id."""
    ref = storable(ref)
    matches = _runs_matching(connection, ref)
    if not matches:
        name, _, step = ref.rpartition(":")
        if name and step.isdigit() and _runs_matching(connection, name):
            raise NotFoundError("run", f"{ref!r} is a step, and this needs a whole run. Give {name!r}.")
        raise NotFoundError("run", f"There is no run {ref!r}. `forkmind runs` lists them.")
    if len(matches) > 1:
        raise AmbiguousRefError(f"{ref!r} matches more than one run. Give more of the id.")
    return decode_record(matches[0], RunRecord)


def find_run_by_ref(connection: Connection, ref: str) -> RunRecord:
    """The same as `find_run`, for a ref that may be written `run:NAME`."""
    if runs.newest_run_named(connection, storable(ref)):
        return find_run(connection, ref)
    return find_run(connection, ref.removeprefix(RUN_PREFIX))


def _runs_matching(connection: Connection, ref: str) -> list[bytes]:
    if ref == LAST:
        return list(islice(_listed_runs(connection, before=None), 1))
    if with_id := runs.run_with_id(connection, ref):
        return [with_id]
    if with_name := runs.newest_run_named(connection, ref):
        return [with_name]
    if not ref:
        return []
    return runs.runs_starting_with(connection, ref, limit=2)


def _listed_runs(connection: Connection, before: tuple[int, str] | None, author: str | None = None) -> Iterator[bytes]:
    """The records of all runs but a bisect's probes, newest first."""
    while page := runs.list_runs(connection, before, DEFAULT_LIMIT, author):
        for data in page:
            record = decode_record(data, RunRecord)
            before = (record.started_us, record.id)
            if not record.probe:
                yield data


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
            imported_from=record.imported_from,
            author=record.author,
            received=record.received,
            totals=Totals(*sums.get(record.id, Sums())),
        )
        for record in records
    ]


def get_run(database: Database, ref: str) -> Run:
    with database.read() as connection:
        return _with_totals(connection, [find_run(connection, ref)])[0]


def list_runs(
    database: Database, limit: int = DEFAULT_LIMIT, cursor: str | None = None, *, author: str | None = None
) -> Page[Run]:
    """A page of all runs or of one author's, newest first, without a bisect's probes."""
    before = cursor_parts(cursor, "[A-Za-z0-9_-]+") if cursor else None
    with database.read() as connection:
        check_limit(limit)
        listed = _listed_runs(connection, before, None if author is None else storable(author))
        records = [decode_record(data, RunRecord) for data in islice(listed, limit + 1)]
        shown, next_cursor = cut(records, limit, lambda record: f"{record.started_us}.{record.id}")
        return Page(_with_totals(connection, shown), next_cursor)


def all_runs(database: Database) -> Iterator[RunRecord]:
    """Every run, newest first, without holding the database between them."""
    before = None
    while True:
        with database.read() as connection:
            records = [decode_record(data, RunRecord) for data in runs.list_runs(connection, before, MAX_LIMIT)]
        if not records:
            return
        yield from records
        before = (records[-1].started_us, records[-1].id)


def steps_of(connection: Connection, run_id: str) -> list[tuple[NodeRow, AttemptRow]]:
    """A run's attempts with their nodes, in the order that the calls arrived."""
    attempts = runs.attempts_in_run(connection, run_id)
    nodes = graph.nodes_at(connection, {attempt.node_seq for attempt in attempts})
    return [(nodes[attempt.node_seq], attempt) for attempt in attempts]
