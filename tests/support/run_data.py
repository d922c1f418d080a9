"""Runs with files, piped input and other calls, made without starting a program."""

import random
from contextlib import closing, contextmanager
from dataclasses import replace

from forkmind.capture.workspace.snapshots import Snapshots
from forkmind.capture.workspace.steps import StepTimes
from forkmind.history.files.opening import open_database
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta
from forkmind.history.read.other_calls import read_other_call
from forkmind.history.records import RunRecord
from forkmind.history.workspace.contents import read_contents
from forkmind.history.workspace.reading import read_workspace
from forkmind.history.write.other_calls import append_other_calls
from forkmind.history.write.runs import save_run
from forkmind.store import run_data, run_inputs
from forkmind.store.packing import CompressedBody

SHARED = b"shared by every run"


def opened(box):
    return closing(open_database(box.settings()))


def noise(seed, size):
    """Bytes that do not compress."""
    return random.Random(seed).randbytes(size)


def add_other_call(box, call_id, run=None, started_us=1, body=b"answered"):
    meta = OtherCallMeta(id=call_id, started_us=started_us, kind="web", run=run, path=f"/path-{call_id}", status=200)
    call = NewOtherCall(meta=meta, request=f"asked-{call_id}".encode(), body=CompressedBody(body))
    with opened(box) as database, database.write() as connection:
        append_other_calls(connection, [call])


@contextmanager
def recording_files(box, run, first=None):
    """Takes the run's first snapshot, yields its folder, and takes the last one."""
    folder = box.home / f"folder-{run}"
    (folder / "sub").mkdir(parents=True)
    (folder / "sub/shared.txt").write_bytes(SHARED)
    (folder / "own.txt").write_bytes(first or f"first-{run}".encode())
    (folder / "link").symlink_to("sub")
    settings = replace(box.settings(), env=box.env | {"PATH": ""})  # Without git, no program is started.
    with opened(box) as database:
        snapshots = Snapshots(settings, database, run, folder)
        snapshots.take_start()
        yield folder
        snapshots.take_changes(StepTimes(on_call=lambda: None), is_end=True)


def add_whole_run(box, run, started_us=1, first=None):
    """Stores a run without attempts. Each of its own texts is short, and so is stored uncompressed."""
    with opened(box) as database, database.write() as connection:
        save_run(connection, RunRecord(id=run, started_us=started_us, ended_us=started_us + 1))
        run_inputs.put_input(connection, run, f"piped-{run}".encode())
    add_other_call(box, f"call-{run}", run, started_us, body=f"answered-{run}".encode())
    with recording_files(box, run, first) as folder:
        (folder / "own.txt").write_text(f"last-{run}, which is longer")


def texts_of(run):
    """What only that run of `add_whole_run` holds."""
    return [f"{word}-{run}".encode() for word in ("piped", "asked-call", "path-call", "answered", "first", "last")]


def run_data_of(box, run):
    """All of a run's data, in a form that compares equal across stores."""
    with opened(box) as database, database.read() as connection:
        calls = [read_other_call(row) for row in run_data.other_call_rows(connection, run)]
        workspace = read_workspace(connection, run)
        return {
            "calls": [(call.meta, call.request, bytes(call.body)) for call in calls],
            "input": run_inputs.input_of(connection, run),
            "workspace": workspace,
            "contents": workspace and dict(read_contents(connection, workspace.digests(connection))),
        }


NO_RUN_DATA = {"calls": [], "input": None, "workspace": None, "contents": None}
