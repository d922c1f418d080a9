"""Masking a response's body so that it keeps its form. A stream stays a stream, though a secret spans its events."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from forkmind.history.files.redaction import MASK, without_logprobs
from forkmind.sharing.redactor import ShareRedactor
from forkmind.wire.framing import Framing
from forkmind.wire.jsontext import Json, dumps, loads_or_text

_Address = tuple[str, ...]
_NEVER_FRAGMENTS = ("type", "role", "id", "item_id", "object", "model", "status", "obfuscation", "p")
_WHOLE_OBJECTS = ("response", "item", "part", "logprobs")  # Responses repeats the first three once they are done.


def masked_document(redactor: ShareRedactor, body: bytes) -> bytes:
    """A body that is no stream. If it holds no secret, it stays as it is."""
    document = loads_or_text(body)
    if not isinstance(document, dict | list):
        return redactor.data(body)
    copy = without_logprobs(document)
    if isinstance(copy, list) and b'"candidates"' in body:  # Gemini sends a stream's events as a list too.
        _mask_joined_texts(redactor, copy)
    masked = redactor.document(copy)
    return body if masked == document else dumps(masked)


def masked_stream(redactor: ShareRedactor, body: bytes, framing: Framing) -> bytes:
    """A stream of events. If it holds no secret, it stays as it is."""
    parser = framing.parser()
    events = [*parser.feed(body), *parser.finish()]
    if not events:
        return masked_document(redactor, body)
    holders = [{"data": loads_or_text(event.data)} for event in events]
    _mask_joined_texts(redactor, holders)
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


def _mask_joined_texts(redactor: ShareRedactor, holders: list[Json]) -> None:
    """Mask each text that came in fragments. One that holds a secret then comes whole, in its first fragment."""
    texts: dict[_Address, list[Json]] = defaultdict(list)
    for address, holder in _strings_in(holders, ()):
        texts[address].append(holder)
    for (*_, name), fragment_holders in texts.items():
        fragments = [holder[name] for holder in fragment_holders]
        if len(set(fragments)) == 1 and len(fragments[0]) > len(MASK):  # Each event repeats it.
            continue
        text = "".join(fragments)
        masked = redactor.value(text)
        if masked == text or text in fragments:
            continue
        for holder in fragment_holders:
            holder[name] = ""
        first = next(holder for holder, fragment in zip(fragment_holders, fragments, strict=True) if fragment)
        first[name] = masked


def _strings_in(value: Any, address: _Address) -> Iterator[tuple[_Address, Json]]:
    """The object that holds each string, with an address that the fragments of one text share. It ends in the field."""
    if isinstance(value, list):
        for item in value:
            yield from _strings_in(item, address)
    elif isinstance(value, dict):
        indexes = [str(inner) for name, inner in value.items() if name.lower().endswith("index")]
        for name, inner in value.items():
            inner_address = (*address, *indexes, name)
            if isinstance(inner, str):
                if name not in _NEVER_FRAGMENTS:
                    yield inner_address, value
            elif name not in _WHOLE_OBJECTS:
                yield from _strings_in(inner, inner_address)
