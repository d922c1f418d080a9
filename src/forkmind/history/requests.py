"""Requests, cut into the pieces that are stored once. Only pieces not seen lately are decoded."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from forkmind.history.traces import Trace, Trail, key_of, trace_of
from forkmind.wire import jsontext
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import MAX_DEPTH, NotJsonError
from forkmind.wire.neutral import Head, Message

ID_LENGTH = 12

_SHARED_FROM_BYTES = 200  # Shorter values cost less inline than as a reference.
_CACHE_BYTES = 24 << 20
_BYTES_PER_ENTRY = 500
_NO_TRACE = Trace("system")


class Piece(NamedTuple):
    data: bytes
    digest: bytes
    trace: Trace


@dataclass
class Request:
    dialect: Dialect
    document: list[bytes | list[Piece]]
    head: Head
    history: list[Piece]
    system: list[Piece]
    hasher: "hashlib._Hash"

    def key_under(self, parent_id: str | None) -> str:
        """The full digest of the node that this request makes under that parent."""
        hasher = self.hasher.copy()
        hasher.update((parent_id or "").encode())
        return hasher.hexdigest()

    def body(self) -> bytes:
        """Without whitespace between tokens, or as it came when it cannot be read."""
        parts = self.document
        return b"".join(p if isinstance(p, bytes) else b",".join([piece.data for piece in p]) for p in parts)

    @cached_property
    def trail(self) -> Trail:
        held = self.head.previous_response_id or self.head.conversation_id
        instructions = sum(piece.trace.instructions for piece in self.system)
        return Trail([piece.trace for piece in self.history], key_of(held) if held else 1, instructions)

    @cached_property
    def setup(self) -> int:
        """Equal for requests with the same system prompt and model."""
        return key_of(self.head.model, self.trail.instructions)

    def message(self, piece: Piece) -> Message:
        return self.dialect.reader.message(jsontext.loads(piece.data))


class RequestParser:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], dict[bytes, Piece]] = {}
        self._size = 0

    def parse(self, dialect: Dialect, body: bytes) -> Request:
        """Never fails: a body that cannot be read is kept as one piece."""
        if self._size > _CACHE_BYTES:
            self._seen, self._size = {}, 0
        try:
            return self._parse(dialect, jsontext.compact(body.removeprefix(b"\xef\xbb\xbf")))
        except NotJsonError:
            hasher = hashlib.sha256(body)
            return Request(dialect, [[Piece(body, hasher.digest(), _NO_TRACE)]], Head(), [], [], hasher)

    def _parse(self, dialect: Dialect, text: bytes) -> Request:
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
        history, system = lists.get(dialect.history_field, []), lists.get(dialect.system_field, [])
        return Request(dialect, document, dialect.reader.head(fields), history, system, hashlib.sha256(text))

    def _read(self, dialect: Dialect, field: str, data: bytes, seen: dict[bytes, Piece]) -> Piece:
        value: Any = jsontext.loads(data, MAX_DEPTH - 1)
        if field == dialect.history_field:
            trace = trace_of(dialect.reader.message(value))
        else:
            trace = trace_of(dialect.reader.system(value)) if field else _NO_TRACE
        piece = Piece(data, hashlib.sha256(data).digest(), trace)
        if len(data) < _CACHE_BYTES // 4:
            seen[data] = piece
            self._size += len(data) + _BYTES_PER_ENTRY
        return piece
