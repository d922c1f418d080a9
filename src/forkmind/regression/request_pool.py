"""A long run's requests in memory. Each repeats the messages of the one before, so equal ones are a single object.

Nothing may change a pooled request in place. In return, `is` tells whether two of its messages are the same.
"""

import hashlib
from collections.abc import Callable
from typing import Any

import msgspec

from forkmind.wire import jsontext
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import MAX_DEPTH, Json, NotJsonError, as_list, dumps

_LONGEST_KEY_BYTES = 8192  # A longer text is known by its digest, so that it is not held twice.
_FIELD_TEXTS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class RequestPool:
    """Holds each message, and each value of another field, once. Values are equal if they are written alike."""

    def __init__(self) -> None:
        self._values: dict[bytes, Any] = {}  # By their text, or its digest.
        self._sizes: dict[int, int] = {}  # By the value's `id`.
        self._last_text = bytearray()  # Of the history that was decoded last, up to its last message's end.
        self._last_history: list[Any] = []

    def share(self, dialect: Dialect, request: Json) -> Json:
        """Return an equal request that is made of the pool's values."""
        shared = {}
        for name, value in request.items():
            if name == dialect.history_field and isinstance(value, list):
                shared[name] = [item if id(item) in self._sizes else self.share_value(item) for item in value]
            else:
                shared[name] = self.share_value(value)
        return shared

    def share_value(self, value: Any) -> Any:
        """Return the pool's value that is equal to this one."""
        if id(value) in self._sizes:
            return value
        text = dumps(value)
        shared = self._values.setdefault(_key_of(text), value)
        self._sizes[id(shared)] = len(text)
        return shared

    def decode(self, dialect: Dialect, body: bytes) -> Json | None:
        """Return the request in a body, or None if that is no JSON object. Only what is new in it is decoded."""
        request = {}
        try:
            for name, text in _field_texts(body).items():
                if name == dialect.history_field and bytes(text[:1]) == b"[":
                    request[name] = self._decode_history(text)
                else:
                    request[name] = self._decode_value(bytes(text), MAX_DEPTH - 1)
        except NotJsonError:
            return None
        return request

    def _decode_history(self, text: memoryview) -> list[Any]:
        """Decode a list of messages. If it only adds to the last one, the start is neither read nor copied."""
        start = len(self._last_text)
        goes_on = bytes(text[start : start + 1]) in (b",", b"]")
        if not (self._last_history and goes_on and self._last_text == text[:start]):
            start = 1
            self._last_text = bytearray(b"[")
            self._last_history = []
        rest = bytes(text[start:])
        items = jsontext.elements(jsontext.compact(b"[" + rest.removeprefix(b",")))
        self._last_history += [self._decode_value(item, MAX_DEPTH - 2) for item in items]
        self._last_text += rest[:-1].rstrip()
        return list(self._last_history)

    def _decode_value(self, text: bytes, max_depth: int) -> Any:
        key = _key_of(text)
        if key not in self._values:
            self._values[key] = self.share_value(jsontext.loads(text, max_depth))
        return self._values[key]

    def size_of(self, values: list[Any]) -> int:
        """Return how many bytes of JSON these values of the pool take."""
        return sum(map(self._sizes.__getitem__, map(id, values)))


def _field_texts(body: bytes) -> dict[str, memoryview]:
    try:
        return {name: memoryview(text) for name, text in _FIELD_TEXTS.decode(body).items()}
    except (ValueError, RecursionError):  # msgspec refuses some text that JSON allows.
        text = jsontext.compact(body)
        return {name: memoryview(text)[start:end] for name, start, end in jsontext.members(text)}


def _key_of(text: bytes) -> bytes:
    return text if len(text) <= _LONGEST_KEY_BYTES else hashlib.sha256(text).digest()


class NewMessages:
    """Leaves out of each request the messages that an earlier one had as the same objects."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}  # By `id`. Holding a message keeps its id from being used again.

    def only(self, dialect: Dialect, request: Json) -> Json:
        """Return the request with its other fields, and only its new messages."""
        messages = request.get(dialect.history_field)
        if not isinstance(messages, list):
            return request
        new = {id(message): message for message in messages if id(message) not in self._seen}
        self._seen |= new
        return request | {dialect.history_field: list(new.values())}


class RequestChanger:
    """Makes one kind of change to many requests, and to each of their messages only once."""

    def __init__(self) -> None:
        self._new_messages = NewMessages()
        self._changed: dict[int, Any] = {}  # By the `id` of the message as it was.
        self.pool = RequestPool()  # Of the changed requests.

    def apply(self, dialect: Dialect, request: Json, change: Callable[[Json], Json]) -> Json:
        """Return the changed request. `change` gets only its new messages, and must keep their number and order."""
        field = dialect.history_field
        news = self._new_messages.only(dialect, request)
        changed = self.pool.share(dialect, change(news))
        if isinstance(request.get(field), list):
            self._changed.update(zip(map(id, news[field]), as_list(changed[field]), strict=True))
            changed[field] = list(map(self._changed.__getitem__, map(id, request[field])))
        return changed
