"""Finds what a name stands for, where it may be a node's or a run's."""

from forkmind.errors import InputError, NotFoundError
from forkmind.history.read.refs import Located, match_step_ref, resolve
from forkmind.history.read.runs import RUN_PREFIX as RUN_PREFIX
from forkmind.history.read.runs import find_run
from forkmind.history.records import RunRecord
from forkmind.store import runs
from forkmind.store.database import Connection
from forkmind.store.rows import storable


def node_or_run(connection: Connection, ref: str) -> Located | RunRecord:
    """A name that could be both is a node's, unless it is written `run:NAME`."""
    if _means_step(connection, ref):
        return resolve(connection, ref)
    if ref.startswith(RUN_PREFIX):
        return find_run(connection, ref.removeprefix(RUN_PREFIX))
    if match_step_ref(connection, ref):
        return find_run(connection, ref)
    try:
        return resolve(connection, ref)
    except InputError as error:
        try:
            return find_run(connection, ref)
        except NotFoundError:
            error.args = (f"{error} Nor is it a run, of those that `forkmind runs` lists.",)
            raise error from None


def _means_step(connection: Connection, ref: str) -> bool:
    """Whether a ref is `RUN:STEP`, and not the whole name of a run, as `nightly:3` or `run:12` may be."""
    match = match_step_ref(connection, ref)
    if match is None or runs.newest_run_named(connection, storable(ref.removeprefix(RUN_PREFIX))):
        return False
    if f"{match['run']}:" == RUN_PREFIX:  # The digits start an id, unless a run is really named "run".
        return runs.newest_run_named(connection, match["run"]) is not None
    return True
