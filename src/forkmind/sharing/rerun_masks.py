"""The masks that go with a shared run. The receiver has neither the sender's configuration nor their flags."""

from msgspec.structs import replace

from forkmind.history.records import GivenMasks, RunRecord, decode_record
from forkmind.settings import Settings
from forkmind.store import runs
from forkmind.store.database import Connection

_RUNS_SEARCHED = 10_000


def with_masks(connection: Connection, settings: Settings, run: RunRecord) -> RunRecord:
    """The run, with all that a rerun of it is to ignore."""
    given = _masks_that_worked(connection, run) or run.given_masks or GivenMasks()
    return replace(
        run,
        ignore=list(dict.fromkeys([*run.ignore, *settings.rerun_ignore, *given.text])),
        ignore_fields=list(dict.fromkeys([*run.ignore_fields, *settings.rerun_ignore_fields, *given.fields])),
        given_masks=None,
    )


def _masks_that_worked(connection: Connection, run: RunRecord) -> GivenMasks | None:
    """The masks last given to a rerun that ended well. An earlier one may have tried a mask that hides too much."""
    for record in runs.list_runs(connection, None, _RUNS_SEARCHED):
        other = decode_record(record, RunRecord)
        if other.rerun_of == run.id and other.exit_code == 0 and other.given_masks:
            return other.given_masks
    return None
