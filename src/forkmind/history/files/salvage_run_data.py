"""Saving the other calls, piped input and snapshots that are whole in the remains of a damaged store."""

from collections.abc import Iterator

from forkmind.errors import StoreError
from forkmind.history.files.run_data_file import InputFile, add_input, add_workspace
from forkmind.history.files.stored_run_data import read_workspace_file
from forkmind.history.read.other_calls import read_other_call
from forkmind.history.workspace.records import Delta, Start, decode_snapshot
from forkmind.history.write.other_calls import append_other_calls
from forkmind.store import run_data, run_inputs
from forkmind.store.database import Connection
from forkmind.store.integrity import damaged_contents


def salvage_run_data(source: Connection, target: Connection) -> list[str]:
    """Store what is whole of `source`, a scratch database, in `target`. Returns what was lost, a phrase each."""
    return [*_salvage_other_calls(source, target), *_salvage_inputs(source, target), *_salvage_files(source, target)]


def _salvage_other_calls(source: Connection, target: Connection) -> Iterator[str]:
    for row in run_data.other_call_rows(source):
        try:
            call = read_other_call(row)
        except (StoreError, ValueError):
            yield f"other call {row.id}: it is damaged"
        else:
            append_other_calls(target, [call])


def _salvage_inputs(source: Connection, target: Connection) -> Iterator[str]:
    for run_id in sorted(run_data.runs_with_input(source)):
        try:
            data = run_inputs.input_of(source, run_id) or b""
        except StoreError:
            yield f"the piped input of run {run_id}: it is damaged"
        else:
            add_input(target, InputFile(run_id=run_id, data=data))


def _salvage_files(source: Connection, target: Connection) -> Iterator[str]:
    run_data.remove_contents(source, list(damaged_contents(source)))
    for run_id in sorted(run_data.runs_with_workspace(source)):
        by_number = run_data.numbered_snapshots(source, run_id)
        records = _up_to_first_loss(by_number)
        try:
            file, missing = read_workspace_file(source, run_id, records)
        except (StoreError, ValueError):
            yield f"the files of run {run_id}: their first snapshot is damaged"
            continue
        add_workspace(target, file)
        if len(records) < len(by_number):
            yield f"the later snapshots of run {run_id}'s files, from number {len(records)} on"
        if missing:
            yield f"{missing:,} of the file contents of run {run_id}"


def _up_to_first_loss(by_number: dict[int, bytes]) -> list[bytes]:
    """A snapshot says what changed since the one before, so those after a lost one would give a wrong tree."""
    records: list[bytes] = []
    while record := by_number.get(len(records)):
        try:
            if records:
                decode_snapshot(record, Delta)
            else:
                decode_snapshot(record, Start)
        except StoreError:
            break
        records.append(record)
    return records
