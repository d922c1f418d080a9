"""Comparing whatever two names stand for."""

from contextlib import suppress

from msgspec.structs import replace

from forkmind.errors import InputError, NotFoundError
from forkmind.history.read.node_or_run import RUN_PREFIX, node_or_run
from forkmind.history.read.refs import Located
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.read.runs import find_run
from forkmind.history.records import RunRecord
from forkmind.store.database import Database
from forkmind.timetravel.compare.models import Comparison
from forkmind.timetravel.compare.nodes import compare_nodes
from forkmind.timetravel.compare.runs import compare_runs
from forkmind.timetravel.filediff.files import FileSelection, differing_files


def compare(database: Database, a: str, b: str, files: FileSelection | None = None) -> Comparison:
    """Compare two nodes or two runs. A name that could be both is a node's, unless it is written `run:NAME`."""
    with database.read() as connection:
        first = node_or_run(connection, a)
        second = node_or_run(connection, b)
        if isinstance(first, RunRecord) != isinstance(second, RunRecord):
            with suppress(NotFoundError):  # A short run name can also be the start of a node's id.
                first, second = [find_run(connection, ref.removeprefix(RUN_PREFIX)) for ref in (a, b)]
        if isinstance(first, RunRecord) and isinstance(second, RunRecord):
            comparison = compare_runs(connection, RequestReader(), first, second)
            return replace(comparison, files=differing_files(connection, first, second, files or FileSelection()))
        if isinstance(first, Located) and isinstance(second, Located):
            return compare_nodes(connection, RequestReader(), first, second)
    raise InputError(f"One of {a!r} and {b!r} is a run and the other a node. Give two runs, or two nodes.")
