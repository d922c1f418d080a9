"""A blame report on its way out of a store or into one.

A report names calls as `ID@N`, and N counts the attempts that a node has in one store. So a report travels with the id
of the attempt behind each ref, and gets the receiving store's numbers when it is stored.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct

from forkmind.errors import InputError
from forkmind.history.read.refs import attempt_ref, resolve
from forkmind.history.records import Moment, SafeId
from forkmind.store import blame_reports, graph
from forkmind.store.blame_reports import ReportOutline
from forkmind.store.database import Connection
from forkmind.wire.jsontext import as_list, dumps, loads

_REF_FIELDS = ("ref", "writtenBy")
_LISTS_OF_QUOTES = ("causes", "via", "prerequisites", "suspects")


class BlameFile(Struct, kw_only=True, rename="camel"):
    """A record of the kind `blame`."""

    id: SafeId
    node: SafeId
    created_us: Moment
    sources: Annotated[list[SafeId], Meta(min_length=1)]  # The attempts that it quotes.
    attempts_by_ref: dict[str, SafeId]
    report: dict[str, Any]


def read_blame_file(connection: Connection, outline: ReportOutline) -> BlameFile:
    report = loads(blame_reports.with_id(connection, outline.id) or b"")
    attempts_by_ref = {}

    def note_attempt(ref: str) -> str:
        with suppress(InputError):  # The call was removed.
            attempts_by_ref[ref] = resolve(connection, ref).attempt.id
        return ref

    _change_refs(report, note_attempt)
    return BlameFile(
        id=outline.id,
        node=outline.node_id,
        created_us=outline.created_us,
        sources=outline.sources,
        attempts_by_ref=attempts_by_ref,
        report=report,
    )


def add_blame(connection: Connection, file: BlameFile) -> bool:
    """Store a report, after the attempts that it quotes. Returns whether it is new."""
    if blame_reports.with_id(connection, file.id) is not None:
        return False
    if graph.stored_attempt_ids(connection, file.sources) != set(file.sources):
        raise InputError(f"blame report {file.id}: a call that it quotes is not here")

    def ref_here(ref: str) -> str:
        node_id = ref.partition("@")[0]
        return attempt_ref(connection, node_id, file.attempts_by_ref.get(ref, ""))

    _change_refs(file.report, ref_here)
    record = dumps(file.report | {"id": file.id, "node": file.node})
    blame_reports.add(
        connection,
        report_id=file.id,
        node_id=file.node,
        created_us=file.created_us,
        sources=file.sources,
        record=record,
    )
    return True


def parts_naming_calls(report: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The report itself, and each of its quotes."""
    yield report
    for name in _LISTS_OF_QUOTES:
        for quote in as_list(report.get(name)):
            if isinstance(quote, dict):
                yield from parts_naming_calls(quote)


def _change_refs(report: dict[str, Any], change: Callable[[str], str]) -> None:
    for part in parts_naming_calls(report):
        for name in _REF_FIELDS:
            if isinstance(part.get(name), str):
                part[name] = change(part[name])
