"""Masking a response's body so that it keeps its form. A stream stays a stream, though a secret spans its events."""

from forkmind.history.files.redaction import without_logprobs
from forkmind.sharing.redactor import ShareRedactor
from forkmind.wire.framing import Framing
from forkmind.wire.jsontext import dumps, loads_or_text
from forkmind.wire.stream_texts import rewrite_joined_texts


def masked_document(redactor: ShareRedactor, body: bytes) -> bytes:
    """A body that is no stream. If it holds no secret, it stays as it is."""
    document = loads_or_text(body)
    if not isinstance(document, dict | list):
        return redactor.data(body)
    copy = without_logprobs(document)
    if isinstance(copy, list) and b'"candidates"' in body:  # Gemini sends a stream's events as a list too.
        rewrite_joined_texts(copy, redactor.value)
    masked = redactor.document(copy)
    return body if masked == document else dumps(masked)


def masked_stream(redactor: ShareRedactor, body: bytes, framing: Framing) -> bytes:
    """A stream of events. If it holds no secret, it stays as it is."""
    parser = framing.parser()
    events = [*parser.feed(body), *parser.finish()]
    if not events:
        return masked_document(redactor, body)
    holders = [{"data": loads_or_text(event.data)} for event in events]
    rewrite_joined_texts(holders, redactor.value)
    payloads = [redactor.document(without_logprobs(holder["data"])) for holder in holders]
    is_unchanged = all(payload == loads_or_text(event.data) for payload, event in zip(payloads, events, strict=True))
    if is_unchanged and not _has_secret_in_comment(redactor, body):
        return body
    frames = []
    for event, payload in zip(events, payloads, strict=True):
        data = payload.encode(errors="replace") if isinstance(payload, str) else dumps(payload)
        frames.append(framing.frame(redactor.text(event.name), data))
    return b"".join(frames)


def _has_secret_in_comment(redactor: ShareRedactor, body: bytes) -> bool:
    """Whether there is one in a line of a server-sent stream that is no event's data."""
    lines = [line for line in body.splitlines() if line.startswith((b":", b"id:", b"event:"))]
    text = b"\n".join(set(lines)).decode(errors="replace")
    return redactor.text(text) != text
