"""From the calls that a test made to its file. The same calls always give the same bytes."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from forkmind.errors import ForkMindError, InputError
from forkmind.files import write_atomically
from forkmind.history.clock import to_datetime
from forkmind.history.records import NewAttempt
from forkmind.pytest_plugin.recording import Base, RecordingFile, SavedCall, SavedEvent, read_recording, render
from forkmind.pytest_plugin.scrubber import Scrubber, map_text
from forkmind.wire.dialects import dialect_named
from forkmind.wire.encoding import decode_if_possible
from forkmind.wire.jsontext import as_list, as_object, dumps, loads_or_text
from forkmind.wire.sse import SseParser

_WORTH_SHARING_BYTES = 80  # A shorter field reads better in place.
_USUAL_TYPES = ("application/json", "text/event-stream")


def save(path: Path, recordings: Sequence[NewAttempt], places: Scrubber) -> None:
    for meta, outcome in ((one.meta, one.outcome) for one in recordings):
        if meta.ending in ("unreachable", "oversize"):
            raise ForkMindError(f"{path} was not written, because step {meta.step} failed: {outcome.problem}")
    answered = [one for one in recordings if one.meta.status is not None]
    calls = [_saved_call(one, places) for one in answered]
    if not _ends_well(calls) and _holds_good_recording(path):
        why = f"the last call failed: {answered[-1].outcome.problem}" if calls else "no call was answered"
        raise ForkMindError(f"{path} was kept, because {why}\nIf that is intended, delete the file and record again.")
    moments = [to_datetime(one.meta.started_us) for one in answered]
    days = {moment.astimezone(zone).date() for moment in moments for zone in (None, moment.tzinfo)}
    _share(calls)
    asked = dumps([call.request for call in calls])
    mentioned = sorted(day for day in days if day.isoformat().encode() in asked)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, render(RecordingFile(format_version=1, recorded_on=mentioned, calls=calls)))
    except OSError as error:
        raise ForkMindError(f"Cannot write {path}: {error.strerror}. Check the folder and its permissions.") from error


def _ends_well(calls: Sequence[SavedCall]) -> bool:
    return bool(calls) and calls[-1].status < 400 and not calls[-1].cut


def _holds_good_recording(path: Path) -> bool:
    try:
        return _ends_well(read_recording(path).calls)
    except InputError:
        return False


def _document(data: bytes) -> Any:
    value = loads_or_text(data)
    return value if isinstance(value, dict) else data.decode(errors="replace")


def _saved_call(recording: NewAttempt, places: Scrubber) -> SavedCall:
    meta, outcome = recording.meta, recording.outcome
    headers = {name: value for name, value in meta.response_headers.items() if not name.endswith("request-id")}
    body = decode_if_possible(bytes(recording.body), headers.pop("content-encoding", ""))
    if headers.get("content-type", "").startswith(_USUAL_TYPES):
        del headers["content-type"]
    call = SavedCall(
        dialect=recording.request.dialect.name,  # type: ignore[arg-type]
        path=meta.path,
        query=meta.query,
        headers=meta.headers,
        request=map_text(_document(recording.request.body()), places.hide),
        status=meta.status or 200,
        response_headers=headers,
        cut=meta.ending in ("cut", "hangup") and outcome.state != "complete",
    )
    if not outcome.streamed:
        call.response = map_text(_document(body), places.hide)
        return call
    parser = SseParser()
    events = parser.feed(body) + ([] if call.cut else parser.finish())
    payloads = [_document(event.data) for event in events]
    places.join_fragments(payloads)
    call.events = [
        SavedEvent(event=event.name, data=map_text(payload, places.hide))
        for event, payload in zip(events, payloads, strict=True)
    ]
    return call


def _share(calls: Sequence[SavedCall]) -> None:
    """Takes out of each request what the earlier one that is most like it has too."""
    earlier: list[tuple[str, list[bytes], dict[str, bytes]]] = []
    for call in calls:
        field, request = dialect_named(call.dialect).history_field, as_object(call.request)
        items = list(map(dumps, as_list(request.get(field))))
        fields = {name: dumps(value) for name, value in request.items() if name != field}
        best = 0
        for number, (dialect, old_items, old_fields) in enumerate(earlier, 1):
            opening = [new for _, new in takewhile(lambda p: p[0] == p[1], zip(old_items, items, strict=False))]
            shared = [n for n, text in fields.items() if len(text) > _WORTH_SHARING_BYTES and old_fields.get(n) == text]
            size = sum(map(len, opening)) + sum(len(fields[name]) for name in shared)
            if dialect == call.dialect and size > best:
                best, call.extends = size, Base(call=number, messages=len(opening), fields=shared)
        earlier.append((call.dialect, items, fields))
        if base := call.extends:
            call.request = {name: value for name, value in request.items() if name not in base.fields}
            if base.messages:
                call.request[field] = request[field][base.messages :]
