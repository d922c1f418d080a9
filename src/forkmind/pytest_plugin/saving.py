"""From the calls that a test made to its file. The same calls always give the same bytes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from forkmind.errors import ForkMindError, InputError
from forkmind.files import atomic_file
from forkmind.history.clock import to_datetime
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta
from forkmind.history.records import AttemptMeta
from forkmind.pytest_plugin.events import SavedEvent, in_series
from forkmind.pytest_plugin.made_call import MadeCall
from forkmind.pytest_plugin.recording import (
    RecordingFile,
    SavedCall,
    SavedOtherCall,
    SharedPrefix,
    framing_of,
    read_recording,
    render,
)
from forkmind.pytest_plugin.scrubber import Scrubber
from forkmind.regression.kept_messages import KeptMessages
from forkmind.regression.long_texts import dumps_whole
from forkmind.regression.request_pool import NewMessages, RequestChanger, RequestPool
from forkmind.wire.dialects import dialect_named
from forkmind.wire.encoding import decode_if_possible
from forkmind.wire.framing import Framing
from forkmind.wire.jsontext import Json, as_list, as_object, loads_or_text
from forkmind.wire.other_endpoints import dialect_of_other_call

_WORTH_SHARING_BYTES = 80  # A shorter field reads better in place.
_COMPARED_CALLS = 8  # How many earlier calls a request is compared with, at most.
_USUAL_TYPES = ("application/json", "text/event-stream")


def save(
    path: Path,
    attempts: Sequence[MadeCall],
    scrubber: Scrubber,
    variables: Collection[str] = (),
    other_calls: Sequence[NewOtherCall] = (),
) -> None:
    """Write a test's recording. A good one is never replaced by one that ends in a failure.

    `variables` are those that held the credentials in its requests.
    """
    for attempt in attempts:
        if attempt.meta.ending in ("unreachable", "oversize"):
            step = attempt.meta.step
            raise ForkMindError(f"{path} was not written, because step {step} failed: {attempt.outcome.problem}")
    for other in other_calls:
        if other.meta.ending in ("unreachable", "oversize"):
            why = "could not reach its upstream" if other.meta.ending == "unreachable" else "had too large an answer"
            raise ForkMindError(f"{path} was not written, because {other.meta.method} {other.meta.path} {why}.")
    answered = [attempt for attempt in attempts if attempt.meta.status is not None]
    changer = RequestChanger()
    requests = _scrubbed_requests(answered, scrubber, changer)
    calls = [_saved_call(attempt, request, scrubber) for attempt, request in zip(answered, requests, strict=True)]
    others = [_saved_other_call(other, scrubber) for other in other_calls if other.meta.has_answer]
    if not _ends_well(calls, others) and _holds_good_recording(path):
        why = _why_it_ended_badly(answered, calls, others)
        raise ForkMindError(f"{path} was kept, because {why}\nIf that is intended, delete the file and record again.")
    _take_out_shared(calls, changer.pool)
    started_us = [attempt.meta.started_us for attempt in answered] + [other.meta.started_us for other in other_calls]
    recording = RecordingFile(
        format_version=1,
        recorded_on=_days_mentioned(started_us, [*calls, *others]),
        variables=sorted(variables),
        calls=calls,
        other_calls=others,
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as stream:
            stream.writelines(render(recording))
    except OSError as error:
        raise ForkMindError(f"Cannot write {path}: {error.strerror}. Check the folder and its permissions.") from error


def _days_mentioned(started_us: Sequence[int], calls: Sequence[SavedCall | SavedOtherCall]) -> list[date]:
    """The days on which the calls started, in UTC or local time, that some request mentions."""
    days = set()
    for started in map(to_datetime, started_us):
        days.add(started.date())
        days.add(started.astimezone().date())
    mentioned: set[date] = set()
    for call in calls:
        request = dumps_whole(call.request)
        mentioned.update(day for day in days if day.isoformat().encode() in request)
    return sorted(mentioned)


def _ends_well(calls: Sequence[SavedCall], others: Sequence[SavedOtherCall]) -> bool:
    """Whether something was answered, and neither the last turn nor the last other call failed."""
    last_calls: list[SavedCall | SavedOtherCall] = [*calls[-1:], *others[-1:]]
    return bool(last_calls) and all(call.status < 400 and not call.cut for call in last_calls)


def _why_it_ended_badly(
    answered: Sequence[MadeCall], calls: Sequence[SavedCall], others: Sequence[SavedOtherCall]
) -> str:
    if calls and not _ends_well(calls, []):
        return f"the last call failed: {answered[-1].outcome.problem}"
    if others:
        return f"{others[-1].method} {others[-1].path} failed."
    return "no call was answered"


def _holds_good_recording(path: Path) -> bool:
    try:
        saved = read_recording(path)
    except InputError:
        return False
    return _ends_well(saved.calls, saved.other_calls)


def _document(data: bytes) -> Any:
    """The JSON object in these bytes, or else their text."""
    value = loads_or_text(data)
    return value if isinstance(value, dict) else data.decode(errors="replace")


def _scrubbed_requests(attempts: Sequence[MadeCall], scrubber: Scrubber, changer: RequestChanger) -> list[Json | str]:
    """The attempts' requests as a recording may hold them. A credential in any of them is hidden in all."""
    new_messages = NewMessages()
    for attempt in attempts:
        if isinstance(attempt.request, dict):
            scrubber.add_secrets_of(new_messages.only(attempt.dialect, attempt.request))

    scrubbed: list[Json | str] = []
    for attempt in attempts:
        if isinstance(attempt.request, dict):
            scrubbed.append(changer.apply(attempt.dialect, attempt.request, scrubber.hide_in))
        else:
            scrubbed.append(scrubber.hide(attempt.request.decode(errors="replace")))
    return scrubbed


def _saved_call(attempt: MadeCall, request: Json | str, scrubber: Scrubber) -> SavedCall:
    """An attempt as the file holds it: decoded, scrubbed, and without what would differ at each recording."""
    meta = attempt.meta
    outcome = attempt.outcome
    call = SavedCall(
        dialect=attempt.dialect.name,
        path=meta.path,
        query=meta.query,
        headers=meta.headers,
        request=request,
        status=meta.status or 200,
        response_headers=_saved_headers(meta),
        cut=meta.ending in ("cut", "hangup") and outcome.state != "complete",
    )
    _add_answer(call, _decoded(bytes(attempt.body), meta), scrubber, streamed=outcome.streamed)
    return call


def _saved_other_call(other: NewOtherCall, scrubber: Scrubber) -> SavedOtherCall:
    meta = other.meta
    body = bytes(other.body)
    call = SavedOtherCall(
        method=meta.method,
        path=meta.path,
        query=meta.query,
        headers=meta.headers,
        request=scrubber.hide_in(_document(other.request)),
        status=meta.status or 200,
        response_headers=_saved_headers(meta),
        cut=meta.ending in ("cut", "hangup"),
    )
    outcome = meta.outcome(dialect_of_other_call(meta.method, meta.path), body)
    _add_answer(call, _decoded(body, meta), scrubber, streamed=outcome.streamed)
    return call


def _saved_headers(meta: AttemptMeta | OtherCallMeta) -> dict[str, str]:
    headers = {name: value for name, value in meta.response_headers.items() if not name.endswith("request-id")}
    headers.pop("content-encoding", None)
    if headers.get("content-type", "").startswith(_USUAL_TYPES):
        del headers["content-type"]
    return headers


def _decoded(body: bytes, meta: AttemptMeta | OtherCallMeta) -> bytes:
    return decode_if_possible(body, meta.response_headers.get("content-encoding", ""))


def _add_answer(call: SavedCall | SavedOtherCall, body: bytes, scrubber: Scrubber, *, streamed: bool) -> None:
    if streamed:
        call.events = _saved_events(body, framing_of(call), scrubber, cut=call.cut)
    else:
        call.response = scrubber.hide_in(_document(body))


def _saved_events(body: bytes, framing: Framing, scrubber: Scrubber, *, cut: bool) -> list[SavedEvent]:
    parser = framing.parser()
    events = parser.feed(body)
    if not cut:
        events += parser.finish()
    payloads = [_document(event.data) for event in events]
    scrubber.join_fragments(payloads)
    saved = [
        SavedEvent(event=event.name, data=scrubber.hide_in(payload))
        for event, payload in zip(events, payloads, strict=True)
    ]
    return in_series(saved)


class _Overlap(NamedTuple):
    """What a request shares with an earlier one, how many bytes that is, and the messages that are left."""

    shared: SharedPrefix
    size: int
    new_messages: list[Any]


def _take_out_shared(calls: Sequence[SavedCall], pool: RequestPool) -> None:
    """Take out of each request what it shares with the earlier one that is most like it. All are from `pool`."""
    requests = [as_object(call.request) for call in calls]
    latest_by_dialect: dict[str, dict[int, int]] = defaultdict(dict)  # The last call to have a value, by its `id`.
    for number, (call, request) in enumerate(zip(calls, requests, strict=True), 1):
        field = dialect_named(call.dialect).history_field
        values = [*as_list(request.get(field)), *_long_fields(request, field, pool).values()]
        latest = latest_by_dialect[call.dialect]
        candidates = sorted({latest.get(id(value), 0) for value in values} - {0})[-_COMPARED_CALLS:]
        latest.update(dict.fromkeys(map(id, values), number))

        overlaps = [_overlap(request, requests[earlier - 1], earlier, field, pool) for earlier in candidates]
        best = max(overlaps, key=lambda overlap: overlap.size, default=None)
        if best and best.size:
            call.extends = best.shared
            call.request = {name: value for name, value in request.items() if name not in best.shared.fields}
            if best.shared.messages or best.shared.also_kept:
                call.request[field] = best.new_messages


def _long_fields(request: Json, history_field: str, pool: RequestPool) -> Json:
    return {
        name: value
        for name, value in request.items()
        if name != history_field and pool.size_of([value]) > _WORTH_SHARING_BYTES
    }


def _overlap(request: Json, earlier: Json, number: int, history_field: str, pool: RequestPool) -> _Overlap:
    messages = as_list(request.get(history_field))
    kept = KeptMessages.between(as_list(earlier.get(history_field)), messages)
    long_fields = _long_fields(request, history_field, pool)
    fields = {name: value for name, value in long_fields.items() if earlier.get(name) is value}
    return _Overlap(
        shared=SharedPrefix(call=number, messages=kept.opening, also_kept=kept.stretches, fields=list(fields)),
        size=pool.size_of([*messages, *fields.values()]) - pool.size_of(kept.new),
        new_messages=kept.new,
    )
