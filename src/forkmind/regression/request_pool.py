"""A long run's requests in memory. Each repeats the messages of the one before, so equal ones are a single object.

Nothing may change a pooled request in place. In return, `is` tells whether two of its messages are the same. The long
texts of its messages are on disk, as `long_texts.py` describes.
"""

import hashlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from forkmind.regression.long_texts import LONG_CHARACTERS, TextFile, dumps_whole, with_texts
from forkmind.wire.decoding import RequestDecoder
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_list

_BLOCK_MESSAGES = 64


@dataclass(frozen=True, kw_only=True)
class FoldedRequest:
    """A pooled request whose messages are in blocks, most of which it shares with the request before it.

    Even the lists of a long run's messages are large: those of 1,000 steps take 12 MB.
    """

    fields: Json  # With an empty list in place of the messages.
    history_field: str
    blocks: list[list[Any]]

    def whole(self) -> Json:
        if not self.blocks:
            return self.fields
        return self.fields | {self.history_field: list(chain.from_iterable(self.blocks))}


class RequestPool:
    """Holds each message, and each value of another field, once. Values are equal if they are written alike."""

    def __init__(self) -> None:
        self._values: dict[bytes, Any] = {}  # By the digest of their text.
        self._sizes: dict[int, int] = {}  # By the value's `id`.
        self._texts = TextFile()
        self._decoder = RequestDecoder()
        self._last_given: list[Any] = []  # The messages of the last request that `share_next` got.
        self._last_shared: list[Any] = []
        self._last_blocks: list[list[Any]] = []  # Of the last request that was folded.

    def share(self, dialect: Dialect, request: Json) -> Json:
        """Return an equal request that is made of the pool's values."""
        shared = {}
        for name, value in request.items():
            if name == dialect.history_field and isinstance(value, list):
                shared[name] = [item if id(item) in self._sizes else self._shared_message(item) for item in value]
            else:
                shared[name] = self._shared(value, is_message=False)
        return shared

    def share_next(self, dialect: Dialect, request: Json) -> Json:
        """The same as `share`, but quick for a request that has the last one's very messages in the same places."""
        messages = request.get(dialect.history_field)
        if not isinstance(messages, list):
            return self.share(dialect, request)
        pairs = zip(messages, self._last_given, self._last_shared, strict=False)
        known = [shared if message is given else self._shared_message(message) for message, given, shared in pairs]
        self._last_shared = known + list(map(self._shared_message, messages[len(known) :]))
        self._last_given = list(messages)
        return self.share(dialect, request | {dialect.history_field: []}) | {dialect.history_field: self._last_shared}

    def decode(self, dialect: Dialect, body: bytes) -> Json | None:
        """Return the request in a body, or None if that is no JSON object."""
        request = self._decoder.decode(body, dialect.history_field)
        return self.share_next(dialect, request) if isinstance(request, dict) else None

    def fold(self, dialect: Dialect, request: Json) -> FoldedRequest:
        """Return a request of this pool in the form that takes least room."""
        field = dialect.history_field
        messages = as_list(request.get(field))
        blocks = [messages[start : start + _BLOCK_MESSAGES] for start in range(0, len(messages), _BLOCK_MESSAGES)]
        for index, (block, last_block) in enumerate(zip(blocks, self._last_blocks, strict=False)):
            if _are_same_objects(block, last_block):
                blocks[index] = last_block
        self._last_blocks = blocks
        fields = request | {field: []} if blocks else request
        return FoldedRequest(fields=fields, history_field=field, blocks=blocks)

    def _shared_message(self, message: Any) -> Any:
        return self._shared(message, is_message=True)

    def _shared(self, value: Any, *, is_message: bool) -> Any:
        if id(value) in self._sizes:
            return value
        text = dumps_whole(value)
        digest = hashlib.sha256(text).digest()
        if digest not in self._values:
            if is_message and isinstance(value, dict) and len(text) >= LONG_CHARACTERS:
                value = self._texts.without_texts(value)
            self._values[digest] = value
            self._sizes[id(value)] = len(text)
        return self._values[digest]

    def size_of(self, values: list[Any]) -> int:
        """Return how many bytes of JSON these values of the pool take."""
        return sum(map(self._sizes.__getitem__, map(id, values)))


def is_same_request(dialect: Dialect, first: Json, second: Json) -> bool:
    """Return whether two requests of one pool are written alike."""
    if list(first) != list(second):
        return False
    for name, value in first.items():
        if name == dialect.history_field and isinstance(value, list) and isinstance(second[name], list):
            if not _are_same_objects(value, second[name]):
                return False
        elif value is not second[name]:
            return False
    return True


def _are_same_objects(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


class NewMessages:
    """Leaves out of each request the messages that an earlier one had as the same objects."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}  # By `id`. Holding a message keeps its id from being used again.

    def only(self, dialect: Dialect, request: Json) -> Json:
        """Return the request with its other fields, and only its new messages. Its long texts are read back."""
        whole: Json = with_texts(self.only_unread(dialect, request))
        return whole

    def only_unread(self, dialect: Dialect, request: Json) -> Json:
        """The same as `only`, with its long texts left on disk."""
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
        news = self._new_messages.only_unread(dialect, request)
        whole = with_texts(news)
        result = change(whole)
        changed = self.pool.share(dialect, news if result == whole else result)
        messages = request.get(field)
        if isinstance(messages, list):
            self._changed.update(zip(map(id, news[field]), as_list(changed[field]), strict=True))
            new_messages = list(map(self._changed.__getitem__, map(id, messages)))
            # A long run's lists of messages are large themselves, so an equal one is not made again.
            changed[field] = messages if _are_same_objects(messages, new_messages) else new_messages
        return changed
