"""`forkmind show`: one call with the files that it changed, or a whole run."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from rich.text import Text
from typer import Argument, Option

from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.history.models import Model
    from forkmind.store.database import Database
    from forkmind.timetravel.filediff.files import ChangedFiles, FileSelection

_REF_HELP = "An id, a unique prefix, a tag, HEAD or `RUN:STEP`, with `~N` and `@N`. Or a run, as `NAME` or `run:NAME`."


def show(
    ref: Annotated[str, Argument(help=_REF_HELP)] = "HEAD",
    full: Annotated[bool, Option("--full", help="Do not shorten long messages, lists and diffs.")] = False,
    new: Annotated[bool, Option("--new", help="Print only what this call added, whole.")] = False,
    patch: Annotated[bool, Option("--patch", "-p", help="Add the diff of each changed file.")] = False,
    call: Annotated[
        int | None, Option("--other-call", metavar="N", help="Print the run's other call number N.")
    ] = None,
    piped_input: Annotated[bool, Option("--input", help="Print what was piped into the run's program.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a call as the model saw it, with its reply and the files that it changed. Or show a whole run."""
    from forkmind.history.read.node_or_run import node_or_run
    from forkmind.history.records import RunRecord

    if sum([patch, call is not None, piped_input]) > 1:
        raise InputError("--patch, --other-call and --input each print something else. Give one of them.")
    if new and (call is not None or piped_input):
        raise InputError("--new prints what a step added, and --other-call and --input print something else. Give one.")
    with open_store() as database:
        with database.read() as connection:
            found = node_or_run(connection, ref)
        run_id = found.id if isinstance(found, RunRecord) else found.attempt.run_id
        if call is not None:
            _show_other_call(database, _needed_run(run_id, ref), call, full, as_json)
        elif piped_input:
            _show_input(database, _needed_run(run_id, ref), as_json)
        elif isinstance(found, RunRecord) and new:
            raise InputError(
                f"{ref!r} is a run, and --new needs one step of it, as in `forkmind show {found.id}:1 --new`."
            )
        elif isinstance(found, RunRecord):
            _show_run(database, found.id, _file_selection(patch, full, as_json), full, as_json)
        elif new:
            _show_addition(database, ref, _file_selection(patch, full, as_json), as_json)
        else:
            _show_node(database, ref, _file_selection(patch, full, as_json), full, as_json)


def _needed_run(run_id: str | None, ref: str) -> str:
    if run_id is None:
        raise InputError(f"{ref!r} is a call that no run made. Name a run, as in `forkmind show last`.")
    return run_id


def _file_selection(patch: bool, full: bool, as_json: bool) -> "FileSelection":
    from forkmind.timetravel.filediff.files import FileSelection

    if not patch:
        return FileSelection(patches="none", limit=None) if full or as_json else FileSelection(patches="none")
    return FileSelection(patches="full", limit=None) if full else FileSelection()


def _print_lines(lines: Iterable[Text]) -> None:
    console = terminal.console()
    for line in lines:
        console.print(line, soft_wrap=True)


def _json_fields(model: "Model") -> dict[str, Any]:
    """A result's fields by their names in JSON, so that more can be put beside them."""
    from msgspec.structs import fields

    return {field.encode_name: getattr(model, field.name) for field in fields(model)}


def _show_node(database: "Database", ref: str, selection: "FileSelection", full: bool, as_json: bool) -> None:
    from forkmind.cli.render.conversation import conversation_lines
    from forkmind.history.read.nodes import get_node
    from forkmind.timetravel.filediff.files import files_of_step

    node = get_node(database, ref)
    with database.read() as connection:
        files = files_of_step(connection, node.meta.run, node.meta.step, selection)
    if as_json:
        terminal.print_json(node if files is None else _json_fields(node) | {"files": files})
        return
    _print_lines(conversation_lines(node, full))
    _print_files_of_step(files, selection)


def _show_addition(database: "Database", ref: str, selection: "FileSelection", as_json: bool) -> None:
    from forkmind.cli.render.conversation import addition_lines
    from forkmind.history.read.nodes import get_node
    from forkmind.history.read.steps.additions import get_addition
    from forkmind.timetravel.filediff.files import files_of_step

    addition = get_addition(database, ref)
    with database.read() as connection:
        files = files_of_step(connection, addition.run, addition.step, selection)
    if as_json:
        terminal.print_json(addition if files is None else _json_fields(addition) | {"files": files})
        return
    _print_lines(addition_lines(get_node(database, ref), addition))
    _print_files_of_step(files, selection)
    if addition.next_step:
        terminal.note(f"What came back is in `forkmind show {addition.run}:{addition.next_step} --new`.")


def _print_files_of_step(files: "ChangedFiles | None", selection: "FileSelection") -> None:
    from forkmind.cli.render.files import file_lines

    if files:
        _print_lines(file_lines(files, "files changed in this step"))
    elif selection.patches != "none":
        terminal.note("No files were recorded with this call.")


def _show_run(database: "Database", run_id: str, selection: "FileSelection", full: bool, as_json: bool) -> None:
    from forkmind.cli.render.files import file_lines
    from forkmind.cli.render.whole_run import run_lines
    from forkmind.history.read.node_or_run import RUN_PREFIX
    from forkmind.history.read.other_call_listing import all_other_calls
    from forkmind.history.read.run_details import run_details
    from forkmind.history.read.steps.listing import all_steps
    from forkmind.offload.savings import offload_savings
    from forkmind.timetravel.filediff.files import changed_files

    details = run_details(database, run_id)
    steps = all_steps(database, run_id)
    other_calls = all_other_calls(database, run_id)
    files = changed_files(database, RUN_PREFIX + run_id, selection)
    savings = offload_savings(current_settings(), database, run_id)
    if as_json:
        more = {"steps": steps, "otherCalls": other_calls, "files": files, "offloadSavings": savings}
        terminal.print_json(_json_fields(details) | more)
        return
    _print_lines(run_lines(details, steps, other_calls, savings, full))
    if files:
        _print_lines(file_lines(files, "files changed in all"))
    elif selection.patches != "none":
        terminal.note("No files were recorded with this run.")
    if any(step.calls for step in steps):
        terminal.note(f"`forkmind steps {run_id}` lists each step's result, tokens and cost.")


def _show_other_call(database: "Database", run_id: str, number: int, full: bool, as_json: bool) -> None:
    from forkmind.cli.render.whole_run import other_call_lines
    from forkmind.history.read.other_call_listing import get_other_call

    call = get_other_call(database, run_id, number, full=full)
    if as_json:
        terminal.print_json(call)
    else:
        _print_lines(other_call_lines(call))


def _show_input(database: "Database", run_id: str, as_json: bool) -> None:
    """A pipe or a file gets the exact bytes. A terminal gets them escaped."""
    from forkmind.history.read.excerpts import excerpt_of
    from forkmind.history.read.run_details import run_input

    piped = run_input(database, run_id)
    if as_json:
        terminal.print_json(excerpt_of(piped, max_characters=None))
    elif sys.stdout.isatty():
        print(terminal.printable(piped.decode(errors="backslashreplace")).removesuffix("\n"))
    else:
        sys.stdout.buffer.write(piped)
        sys.stdout.flush()
