"""Finds what a name stands for, where it may be a node's or a run's."""

from forkmind.errors import InputError, NotFoundError
from forkmind.history.read.refs import Located, resolve
from forkmind.history.read.runs import find_run
from forkmind.history.records import RunRecord
from forkmind.store.database import Connection

RUN_PREFIX = "run:"


def node_or_run(connection: Connection, ref: str) -> Located | RunRecord:
    """A name that could be both is a node's, unless it is written `run:NAME`."""
    if ref.startswith(RUN_PREFIX):
        return find_run(connection, ref.removeprefix(RUN_PREFIX))
    try:
        return resolve(connection, ref)
    except InputError as error:
        try:
            return find_run(connection, ref)
        except NotFoundError:
            error.args = (f"{error} Nor is it a run, of those that `forkmind runs` lists.",)
            raise error from None
