"""Cuts a request's JSON into the pieces that are stored once: each message, system block, tool and large value.

An agent sends most of its pieces again with every call, so only those that were not seen lately are decoded.
"""

import hashlib
from typing import NamedTuple

from forkmind.history.lineage_keys import MessageKeys, message_keys
from forkmind.wire import jsontext
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import MAX_DEPTH, Json
from forkmind.wire.neutral import Part

# A piece costs about 2 KB of memory however short it is, and a decoded value about a tenth of that.
MAX_MESSAGES = 20_000
MAX_VALUES = 500_000

_SHARED_FROM_BYTES = 200  # Shorter values cost less inline than as a reference.
_CACHE_BYTES = 32 << 20
_GENERATION_BYTES = 4 << 20  # A piece is forgotten if nothing repeats it while twice this much is decoded.
_MAX_CACHED_PIECE_BYTES = _CACHE_BYTES // 8
_CACHE_BYTES_PER_ENTRY = 700


class TooManyPartsError(ValueError):
    """A request has over MAX_MESSAGES pieces or fields, or over MAX_VALUES values."""


class Piece(NamedTuple):
    """One JSON value of a request, with its tokens as they came."""

    data: bytes
    digest: bytes  # SHA-256 of the data.
    keys: MessageKeys = MessageKeys(role="system")
    parts: tuple[Part, ...] = ()  # For a message or a system prompt.


# A request's text, as literal bytes that alternate with lists of pieces. Commas go between the pieces of a list.
Document = list[bytes | list[Piece]]


def text_of_document(document: Document) -> bytes:
    chunks = []
    for part in document:
        if isinstance(part, bytes):
            chunks.append(part)
        else:
            chunks.append(b",".join([piece.data for piece in part]))
    return b"".join(chunks)


class SplitRequest(NamedTuple):
    """A request, or the start of one, cut into pieces."""

    document: Document
    messages: dict[str | None, list[Piece]]  # The lists in `document` of the history and system fields, by field.
    fields: Json  # The other fields that are short or are strings, decoded.


class Splitter:
    """Cuts requests into pieces, and remembers the pieces that it has decoded."""

    def __init__(self) -> None:
        self._caches: dict[tuple[str, str], dict[bytes, Piece]] = {}  # By dialect and field, then by the piece's text.
        self._older_caches: dict[tuple[str, str], dict[bytes, Piece]] = {}  # The generation before.
        self._cached_bytes = 0
        self._decoded_bytes = 0  # The part of `_cached_bytes` that the older generation did not have.

    def forget_unused(self) -> None:
        """Start a new generation of the cache, if one is due. An agent drops its old screenshots, and so does this."""
        is_full = self._cached_bytes > _CACHE_BYTES
        if is_full or self._decoded_bytes > _GENERATION_BYTES:
            self._older_caches = {} if is_full else self._caches
            self._caches = {}
            self._cached_bytes = 0
            self._decoded_bytes = 0

    def split(self, dialect: Dialect, text: bytes, *, is_limited: bool = True) -> SplitRequest:
        """Cut up a JSON object that has no whitespace between its tokens. Raises NotJsonError for other text.

        With `is_limited`, raises TooManyPartsError before it has decoded more than the limits allow.
        """
        if is_limited and jsontext.has_more_values(text, MAX_VALUES):
            raise TooManyPartsError
        members = jsontext.members(text)
        if is_limited and len(members) > MAX_MESSAGES:
            raise TooManyPartsError
        piece_count = 0
        document: Document = []
        messages: dict[str | None, list[Piece]] = {}
        fields = {}
        literal_start = 0
        for name, start, end in members:
            is_array = text.startswith(b"[", start)
            is_string = text.startswith(b'"', start)
            if name in dialect.system_fields:
                holds_messages = is_array or is_string or text.startswith(b"{", start)
            else:
                holds_messages = name == dialect.history_field and (is_array or is_string)
            if not holds_messages and end - start < _SHARED_FROM_BYTES:
                fields[name] = jsontext.loads(text[start:end])
                continue

            if is_array:  # Each element is a piece, and the brackets go with the literal text around them.
                values = jsontext.elements(memoryview(text)[start:end])
                start += 1
                end -= 1
            else:
                values = [text[start:end]]
            piece_count += len(values)
            if is_limited and piece_count > MAX_MESSAGES:
                raise TooManyPartsError
            pieces = self._pieces(dialect, name if holds_messages else "", values)
            document.append(text[literal_start:start])
            document.append(pieces)
            literal_start = end

            if holds_messages:
                messages[name] = pieces
            elif is_string:  # An id or a model name may be long.
                fields[name] = jsontext.loads(values[0])
        document.append(text[literal_start:])
        return SplitRequest(document, messages, fields)

    def _pieces(self, dialect: Dialect, message_field: str, values: list[bytes]) -> list[Piece]:
        """A piece for each value. `message_field` is empty for values that are not messages."""
        cache = self._caches.setdefault((dialect.name, message_field), {})
        older_cache = self._older_caches.get((dialect.name, message_field), {})
        pieces = []
        for data in values:
            piece = cache.get(data)
            if piece is None:
                size = 2 * len(data) + _CACHE_BYTES_PER_ENTRY  # Its text, and the same decoded.
                piece = older_cache.get(data)
                if piece is None:
                    piece = _decode(dialect, message_field, data)
                    self._decoded_bytes += size
                if len(data) < _MAX_CACHED_PIECE_BYTES:
                    cache[piece.data] = piece
                    self._cached_bytes += size
            pieces.append(piece)
        return pieces


def _decode(dialect: Dialect, message_field: str, data: bytes) -> Piece:
    value = jsontext.loads(data, MAX_DEPTH - 1)  # Also where the value is not needed, to refuse one nested too deep.
    digest = hashlib.sha256(data).digest()
    if not message_field:
        return Piece(data, digest)
    read = dialect.reader.message if message_field == dialect.history_field else dialect.reader.system
    message = read(value)
    return Piece(data=data, digest=digest, keys=message_keys(message), parts=message.parts)
