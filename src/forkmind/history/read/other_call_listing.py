"""A run's other calls as readers get them: numbered in a list, or one at a time with its bodies."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import asdict

from forkmind.errors import NotFoundError, TooLargeError
from forkmind.history.clock import to_iso
from forkmind.history.models import Model, Page
from forkmind.history.other_calls import OtherCallKind, OtherCallMeta, RecordedOtherCall
from forkmind.history.paging import DEFAULT_LIMIT, page_of
from forkmind.history.read.excerpts import Excerpt, excerpt_of
from forkmind.history.read.other_calls import other_calls_in, other_calls_of
from forkmind.history.read.runs import find_run
from forkmind.store.database import Database
from forkmind.wire.encoding import decode_if_possible
from forkmind.wire.neutral import State

_BODY_CHARACTERS = 100_000


class OtherCall(Model, frozen=True, kw_only=True):
    """A call of a run that is no step: to the provider, to the web or to an MCP server.

    `number` counts them from 1, and `after_step` is the last step that had begun. `target` is a URL, or an MCP server.
    `served` says that a rerun answered it from a recording, and `refused` that ForkMind did not send it.
    """

    number: int
    kind: OtherCallKind
    after_step: int
    timestamp: str
    method: str
    target: str
    state: State
    status: int | None
    duration_ms: float | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    served: bool
    refused: bool
    notes: list[str]
    author: str | None


class OtherCallDetails(OtherCall, frozen=True, kw_only=True):
    """An other call, with what was sent and what came back."""

    headers: dict[str, str]
    request: Excerpt
    response_headers: dict[str, str]
    response: Excerpt


def all_other_calls(database: Database, run: str) -> list[OtherCall]:
    """A run's other calls, oldest first."""
    with database.read() as connection:
        metas = other_calls_in(connection, find_run(connection, run).id)
    return [_listed(meta, number) for number, meta in enumerate(metas, 1)]


def list_other_calls(
    database: Database, run: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None
) -> Page[OtherCall]:
    return page_of(all_other_calls(database, run), limit, cursor)


def get_other_call(database: Database, run: str, number: int, *, full: bool = False) -> OtherCallDetails:
    """One of a run's other calls. Unless `full`, long bodies are cut."""
    with database.read() as connection:
        run_id = find_run(connection, run).id
    calls = other_calls_of(database, run_id)
    if not 1 <= number <= len(calls):
        raise NotFoundError("call", f"Run {run_id} has no other call {number}. {_numbers_to_use(calls)}")
    return _with_bodies(calls[number - 1], number, full=full)


def all_other_call_details(database: Database, run_id: str) -> list[OtherCallDetails]:
    """A run's other calls, oldest first, with long bodies cut."""
    calls = other_calls_of(database, run_id)
    return [_with_bodies(call, number, full=False) for number, call in enumerate(calls, 1)]


def _with_bodies(call: RecordedOtherCall, number: int, *, full: bool) -> OtherCallDetails:
    response = call.response()
    with suppress(TooLargeError):  # It is then shown as it was received.
        response = decode_if_possible(response, call.meta.response_headers.get("content-encoding", ""))
    max_characters = None if full else _BODY_CHARACTERS
    return OtherCallDetails(
        **asdict(_listed(call.meta, number)),
        headers=call.meta.headers,
        request=excerpt_of(call.request(), max_characters),
        response_headers=call.meta.response_headers,
        response=excerpt_of(response, max_characters),
    )


def _numbers_to_use(calls: Sequence[object]) -> str:
    return f"Use 1 to {len(calls)}." if calls else "It has none recorded."


def _listed(meta: OtherCallMeta, number: int) -> OtherCall:
    return OtherCall(
        number=number,
        kind=meta.kind,
        after_step=meta.after_step,
        timestamp=to_iso(meta.started_us),
        method=meta.method,
        target=_target(meta),
        state=_state(meta),
        status=None if meta.kind == "mcp" else meta.status,  # MCP has no HTTP status.
        duration_ms=meta.duration_ms,
        model=meta.model,
        input_tokens=meta.input_tokens,
        output_tokens=meta.output_tokens,
        cost=meta.cost,
        served=meta.served_from is not None,
        refused=meta.unsent,
        notes=meta.notes,
        author=meta.author,
    )


def _target(meta: OtherCallMeta) -> str:
    if meta.kind == "mcp":
        return f"{meta.upstream} {meta.path}".strip()
    url = meta.upstream + meta.path
    return f"{url}?{meta.query}" if meta.query else url


def _state(meta: OtherCallMeta) -> State:
    if meta.unsent or meta.status is None or meta.status >= 400:
        return "error"
    return "complete" if meta.ending == "clean" else "incomplete"
