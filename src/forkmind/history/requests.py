"""Requests, cut into the pieces that are stored once.

Only what is new costs time. A request that starts as a recent one did is read on from a bookmark, and
in any other only the pieces not seen lately are decoded. Neither shortcut changes the result.
"""

import codecs
import hashlib
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from forkmind.history.lineage_keys import MessageKeys, PrefixKeys, key_of, message_keys
from forkmind.wire import jsontext
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import MAX_DEPTH, Json, NotJsonError
from forkmind.wire.neutral import Head, Part

ID_LENGTH = 12

_SHARED_FROM_BYTES = 200  # Shorter values cost less inline than as a reference.
_CACHE_BYTES = 32 << 20
_BYTES_PER_ENTRY = 700
_MAX_BOOKMARKS = 32
_BOOKMARKS_BYTES = 12 << 20
_BOOKMARK_EVERY = 8
_UNSETTLED_MESSAGES = 4  # Clients move cache markers about among the last few.


class Piece(NamedTuple):
    data: bytes
    digest: bytes
    keys: MessageKeys = MessageKeys("system")
    parts: tuple[Part, ...] = ()  # For a message or a system prompt.


def _joined(document: list[bytes | list[Piece]]) -> bytes:
    return b"".join(part if isinstance(part, bytes) else b",".join([one.data for one in part]) for part in document)


@dataclass(repr=False)
class Request:
    dialect: Dialect
    document: list[bytes | list[Piece]]
    head: Head
    history: list[Piece]
    system: list[Piece]
    prefix_keys: PrefixKeys
    hasher: "hashlib._Hash"
    size: int

    def key_under(self, parent_id: str | None) -> str:
        """The full digest of the node that this request makes under that parent."""
        hasher = self.hasher.copy()
        hasher.update((parent_id or "").encode())
        return hasher.hexdigest()

    def body(self) -> bytes:
        """Without whitespace between tokens, or as it came when it cannot be read."""
        return _joined(self.document)

    @property
    def setup(self) -> int:
        """Equal for requests with the same system prompt and model."""
        return key_of(
            self.head.model, self.prefix_keys.instructions + sum(piece.keys.instructions for piece in self.system)
        )


class _Parsed(NamedTuple):
    """A request as far as it has been read. `lists` has the pieces of the history and system fields."""

    document: list[bytes | list[Piece]]
    lists: dict[str | None, list[Piece]]
    fields: Json


class _Bookmark(NamedTuple):
    """A recent request, up to a point between two messages, from which one that starts alike is read on."""

    dialect: Dialect
    text: bytes
    parsed: _Parsed
    prefix_keys: PrefixKeys
    hasher: "hashlib._Hash"


class RequestParser:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], dict[bytes, Piece]] = {}
        self._size = 0
        self._bookmarks: list[_Bookmark] = []

    def parse(self, dialect: Dialect, body: bytes, path: str) -> Request:
        """Never fails: a body that cannot be read is kept as one piece. Some dialects name the model in `path`."""
        request = self._parse_body(dialect, body)
        request.head = dialect.paths.read(path, request.head)
        request.hasher.update(dialect.paths.identity(path).encode())
        return request

    def _parse_body(self, dialect: Dialect, body: bytes) -> Request:
        if self._size > _CACHE_BYTES:
            self._seen, self._size = {}, 0
        try:
            text = body.removeprefix(codecs.BOM_UTF8)
            if bookmark := self._bookmark_for(dialect, text):
                return self._read_on(bookmark, text)
            text = jsontext.compact(text)
            if len(text) != len(body) and (bookmark := self._bookmark_for(dialect, text)):
                return self._read_on(bookmark, text)
            return self._read_whole(dialect, text)
        except NotJsonError:
            hasher = hashlib.sha256(body)
            return Request(dialect, [[Piece(body, hasher.digest())]], Head(), [], [], PrefixKeys(), hasher, len(body))

    def _bookmark_for(self, dialect: Dialect, text: bytes) -> _Bookmark | None:
        return next((one for one in self._bookmarks if one.dialect is dialect and text.startswith(one.text)), None)

    def _read_whole(self, dialect: Dialect, text: bytes) -> Request:
        return self._finish(dialect, self._split(dialect, text), text, None)

    def _read_on(self, bookmark: _Bookmark, text: bytes) -> Request:
        dialect, earlier = bookmark.dialect, bookmark.parsed
        opening = b'{"%s":[' % dialect.history_field.encode()
        rest = jsontext.compact(opening + text[len(bookmark.text) :])
        later = self._split(dialect, rest)
        added = later.document[1]
        if not added or added is not later.lists[dialect.history_field]:  # A stray comma, or a repeated field.
            return self._read_whole(dialect, jsontext.compact(text))
        history = [*earlier.lists[dialect.history_field], *later.lists[dialect.history_field]]
        parsed = _Parsed(
            [*earlier.document, history, *later.document[2:]],
            {**earlier.lists, **later.lists, dialect.history_field: history},
            earlier.fields | later.fields,
        )
        return self._finish(dialect, parsed, rest[len(opening) :], bookmark)

    def _finish(self, dialect: Dialect, parsed: _Parsed, unhashed: bytes, bookmark: _Bookmark | None) -> Request:
        head, history = dialect.reader.head(parsed.fields), parsed.lists.get(dialect.history_field, [])
        held = head.previous_response_id or head.conversation_id
        # What follows history held by the provider must not be mistaken for a conversation's start.
        trail = PrefixKeys(key_of(held)) if held else bookmark.prefix_keys if bookmark else PrefixKeys()
        hasher = bookmark.hasher.copy() if bookmark else hashlib.sha256()
        settled = len(history) - _UNSETTLED_MESSAGES
        if not held and settled >= trail.length + _BOOKMARK_EVERY:
            trail = trail.extended([piece.keys for piece in history[trail.length : settled]])
            self._add_bookmark(dialect, parsed, trail, bookmark)
        hasher.update(unhashed)
        trail = trail.extended([piece.keys for piece in history[trail.length :]])
        system = parsed.lists.get(dialect.system_field, [])
        size = len(unhashed) + (len(bookmark.text) if bookmark else 0)
        return Request(dialect, parsed.document, head, history, system, trail, hasher, size)

    def _add_bookmark(self, dialect: Dialect, parsed: _Parsed, trail: PrefixKeys, replaced: _Bookmark | None) -> None:
        history = parsed.lists[dialect.history_field]
        before = parsed.document[: next(at for at, part in enumerate(parsed.document) if part is history)]
        text = _joined([*before, history[: trail.length], b","])
        if len(text) > _BOOKMARKS_BYTES:
            return
        # What follows the history is read anew every time, so it is left out here.
        start = self._split(dialect, _joined([*before, b"]}"]))
        start = _Parsed(before, {**start.lists, dialect.history_field: history[: trail.length]}, start.fields)
        kept = [_Bookmark(dialect, text, start, trail, hashlib.sha256(text))]
        kept += [one for one in self._bookmarks[: _MAX_BOOKMARKS - 1] if one is not replaced]
        sizes = accumulate(len(one.text) for one in kept)
        self._bookmarks = [one for one, size in zip(kept, sizes, strict=True) if size <= _BOOKMARKS_BYTES]

    def _split(self, dialect: Dialect, text: bytes) -> _Parsed:
        document: list[bytes | list[Piece]] = []
        lists: dict[str | None, list[Piece]] = {}
        fields, at = {}, 0
        for name, start, end in jsontext.members(text):
            is_array = text.startswith(b"[", start)
            holds_messages = name in (dialect.history_field, dialect.system_field) and text[start] in b'["'
            if not holds_messages and end - start < _SHARED_FROM_BYTES:
                fields[name] = jsontext.loads(text[start:end])
                continue
            values = jsontext.elements(memoryview(text)[start:end]) if is_array else [text[start:end]]
            role = name if holds_messages else ""
            seen = self._seen.setdefault((dialect.name, role), {})
            lists[role] = [seen.get(value) or self._read(dialect, role, value, seen) for value in values]
            document += [text[at : start + is_array], lists[role]]
            at = end - is_array
            if not holds_messages and text.startswith(b'"', start):  # An id or a model name may be long.
                fields[name] = jsontext.loads(values[0])
        document.append(text[at:])
        return _Parsed(document, lists, fields)

    def _read(self, dialect: Dialect, field: str, data: bytes, seen: dict[bytes, Piece]) -> Piece:
        value: Any = jsontext.loads(data, MAX_DEPTH - 1)
        digest = hashlib.sha256(data).digest()
        if field:
            message = dialect.reader.message(value) if field == dialect.history_field else dialect.reader.system(value)
            piece = Piece(data, digest, message_keys(message), message.parts)
        else:
            piece = Piece(data, digest)
        if len(data) < _CACHE_BYTES // 8:
            seen[data] = piece
            self._size += 2 * len(data) + _BYTES_PER_ENTRY
        return piece
