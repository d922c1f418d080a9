"""What the reading tools say of a run's files, input and other calls."""

from forkmind.history.read.node_or_run import RUN_PREFIX
from forkmind.history.read.other_call_listing import OtherCall, all_other_calls
from forkmind.history.read.run_details import run_details
from forkmind.store.database import Database
from forkmind.timetravel.filediff.files import ChangedFiles, FileSelection, changed_files
from forkmind.wire.jsontext import Json

FILES_SHOWN = FileSelection(limit=20)


def files_field(files: ChangedFiles | None) -> Json:
    """Return the fields for some changed files, or nothing if the workspace was not recorded."""
    if files is None:
        return {}
    fields: Json = {"fileCount": files.total, "files": files.items}
    if files.notes:
        fields["fileNotes"] = files.notes
    return fields


def whole_run(database: Database, ref: str) -> Json:
    details = run_details(database, ref)
    run_id = details.run.id
    return {
        "run": details.run,
        "workspace": details.workspace,
        "input": details.input,
        "otherCalls": [_call_row(call) for call in all_other_calls(database, run_id)],
        **files_field(changed_files(database, RUN_PREFIX + run_id, FILES_SHOWN)),
    }


def _call_row(call: OtherCall) -> Json:
    return {
        "number": call.number,
        "afterStep": call.after_step,
        "kind": call.kind,
        "call": f"{call.method} {call.target}",
        "state": call.state,
    }
