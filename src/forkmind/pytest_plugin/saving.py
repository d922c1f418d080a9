"""From the calls that a test made to its file. The same calls always give the same bytes."""

from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from forkmind.errors import ForkMindError, InputError
from forkmind.files import write_atomically
from forkmind.history.clock import to_datetime
from forkmind.history.records import NewAttempt
from forkmind.pytest_plugin.recording import RecordingFile, SavedCall, SavedEvent, SharedPrefix, read_recording, render
from forkmind.pytest_plugin.scrubber import Scrubber
from forkmind.wire.dialects import dialect_named
from forkmind.wire.encoding import decode_if_possible
from forkmind.wire.jsontext import as_list, as_object, dumps, loads_or_text
from forkmind.wire.sse import SseParser

_WORTH_SHARING_BYTES = 80  # A shorter field reads better in place.
_USUAL_TYPES = ("application/json", "text/event-stream")


def save(path: Path, attempts: Sequence[NewAttempt], scrubber: Scrubber, variables: Collection[str] = ()) -> None:
    """Write a test's recording. A good one is never replaced by one that ends in a failure.

    `variables` are those that held the credentials in its requests.
    """
    for attempt in attempts:
        if attempt.meta.ending in ("unreachable", "oversize"):
            step = attempt.meta.step
            raise ForkMindError(f"{path} was not written, because step {step} failed: {attempt.outcome.problem}")
    answered = [attempt for attempt in attempts if attempt.meta.status is not None]
    for attempt in answered:
        scrubber.add_secrets_of(_document(attempt.request.body()))
    calls = [_saved_call(attempt, scrubber) for attempt in answered]
    if not _ends_well(calls) and _holds_good_recording(path):
        why = f"the last call failed: {answered[-1].outcome.problem}" if calls else "no call was answered"
        raise ForkMindError(f"{path} was kept, because {why}\nIf that is intended, delete the file and record again.")
    _take_out_shared(calls)
    recording = RecordingFile(
        format_version=1, recorded_on=_days_mentioned(answered, calls), variables=sorted(variables), calls=calls
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, render(recording))
    except OSError as error:
        raise ForkMindError(f"Cannot write {path}: {error.strerror}. Check the folder and its permissions.") from error


def _days_mentioned(attempts: Sequence[NewAttempt], calls: Sequence[SavedCall]) -> list[date]:
    """The days of the attempts, in UTC or local time, that some request mentions."""
    days = set()
    for attempt in attempts:
        started = to_datetime(attempt.meta.started_us)
        days.add(started.date())
        days.add(started.astimezone().date())
    requests = dumps([call.request for call in calls])
    return sorted(day for day in days if day.isoformat().encode() in requests)


def _ends_well(calls: Sequence[SavedCall]) -> bool:
    return bool(calls) and calls[-1].status < 400 and not calls[-1].cut


def _holds_good_recording(path: Path) -> bool:
    try:
        return _ends_well(read_recording(path).calls)
    except InputError:
        return False


def _document(data: bytes) -> Any:
    """The JSON object in these bytes, or else their text."""
    value = loads_or_text(data)
    return value if isinstance(value, dict) else data.decode(errors="replace")


def _saved_call(attempt: NewAttempt, scrubber: Scrubber) -> SavedCall:
    """An attempt as the file holds it: decoded, scrubbed, and without what would differ at each recording."""
    meta = attempt.meta
    outcome = attempt.outcome
    headers = {name: value for name, value in meta.response_headers.items() if not name.endswith("request-id")}
    encoding = headers.pop("content-encoding", "")
    body = decode_if_possible(bytes(attempt.body), encoding)
    if headers.get("content-type", "").startswith(_USUAL_TYPES):
        del headers["content-type"]
    call = SavedCall(
        dialect=attempt.request.dialect.name,
        path=meta.path,
        query=meta.query,
        headers=meta.headers,
        request=scrubber.hide_in(_document(attempt.request.body())),
        status=meta.status or 200,
        response_headers=headers,
        cut=meta.ending in ("cut", "hangup") and outcome.state != "complete",
    )
    if outcome.streamed:
        call.events = _saved_events(body, scrubber, cut=call.cut)
    else:
        call.response = scrubber.hide_in(_document(body))
    return call


def _saved_events(body: bytes, scrubber: Scrubber, *, cut: bool) -> list[SavedEvent]:
    parser = SseParser()
    events = parser.feed(body)
    if not cut:
        events += parser.finish()
    payloads = [_document(event.data) for event in events]
    scrubber.join_fragments(payloads)
    return [
        SavedEvent(event=event.name, data=scrubber.hide_in(payload))
        for event, payload in zip(events, payloads, strict=True)
    ]


class _EncodedRequest(NamedTuple):
    """A request's messages and its other fields, each as JSON text, for comparing."""

    dialect: str
    messages: list[bytes]
    fields: dict[str, bytes]


def _take_out_shared(calls: Sequence[SavedCall]) -> None:
    """Take out of each request what it shares with the earlier one that is most like it."""
    earlier: list[_EncodedRequest] = []
    for call in calls:
        history_field = dialect_named(call.dialect).history_field
        request = as_object(call.request)
        encoded = _EncodedRequest(
            dialect=call.dialect,
            messages=[dumps(message) for message in as_list(request.get(history_field))],
            fields={name: dumps(value) for name, value in request.items() if name != history_field},
        )
        shared = _largest_shared_prefix(encoded, earlier)
        earlier.append(encoded)
        if shared:
            call.extends = shared
            call.request = {name: value for name, value in request.items() if name not in shared.fields}
            if shared.messages:
                call.request[history_field] = request[history_field][shared.messages :]


def _largest_shared_prefix(request: _EncodedRequest, earlier: Sequence[_EncodedRequest]) -> SharedPrefix | None:
    best = None
    best_bytes = 0
    for number, other in enumerate(earlier, 1):
        if other.dialect != request.dialect:
            continue
        messages = _common_opening(request.messages, other.messages)
        fields = {
            name: text
            for name, text in request.fields.items()
            if len(text) > _WORTH_SHARING_BYTES and other.fields.get(name) == text
        }
        shared_bytes = sum(map(len, messages)) + sum(map(len, fields.values()))
        if shared_bytes > best_bytes:
            best = SharedPrefix(call=number, messages=len(messages), fields=list(fields))
            best_bytes = shared_bytes
    return best


def _common_opening(messages: list[bytes], other_messages: list[bytes]) -> list[bytes]:
    common = []
    for message, other in zip(messages, other_messages, strict=False):
        if message != other:
            break
        common.append(message)
    return common
