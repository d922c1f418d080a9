"""Parses a request's body into what recording needs: its pieces, its lineage keys, and the hash for its node's id.

Only what is new in a request costs time. `bookmarks.py` skips a start that was read before, and `pieces.py` decodes
only the pieces that it has not seen lately. Neither shortcut changes the result.
"""

import codecs
import hashlib
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from forkmind.history.bookmarks import Bookmark, Bookmarks, position_for_bookmark
from forkmind.history.lineage_keys import PrefixKeys, key_of
from forkmind.history.pieces import Document, Piece, SplitRequest, Splitter, TooManyPartsError, text_of_document
from forkmind.wire import jsontext
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import NotJsonError
from forkmind.wire.neutral import Head

ID_LENGTH = 12  # A node's id is this many digits of its key.


@dataclass(kw_only=True, repr=False)
class Request:
    """A parsed request. One that cannot be read, or has too many parts, is a single piece, with no history."""

    dialect: Dialect
    document: Document
    head: Head
    history: list[Piece]
    system: list[Piece]  # Where the dialect has a field for the system prompt.
    prefix_keys: PrefixKeys
    hasher: "hashlib._Hash"  # Has been fed all that a node's key depends on, but for the parent's id.
    size: int  # Of `body()`, in bytes.
    has_too_many_parts: bool = False

    def key_under(self, parent_id: str | None) -> str:
        """The full digest of the node that this request makes under that parent."""
        hasher = self.hasher.copy()
        hasher.update((parent_id or "").encode())
        return hasher.hexdigest()

    def body(self) -> bytes:
        """The request's text: without whitespace between tokens, or as it came when it cannot be read."""
        return text_of_document(self.document)

    @property
    def setup(self) -> int:
        """A key that is equal for requests with the same system prompt and model."""
        instructions = self.prefix_keys.instructions + sum(piece.keys.instructions for piece in self.system)
        return key_of(self.head.model, instructions)


class RequestParser:
    """Parses requests. Keep one for many of them, since it remembers what it has read."""

    def __init__(self) -> None:
        self._splitter = Splitter()
        self._bookmarks = Bookmarks(self._splitter)

    def parse(self, dialect: Dialect, body: bytes, path: str, *, is_stored_in_pieces: bool = False) -> Request:
        """Parse a body, which never fails. Some dialects name the model in `path`.

        The limit on parts does not apply to a request that is stored in pieces already, as earlier releases stored all.
        """
        self._splitter.forget_unused()
        try:
            request = self._parse_json(dialect, body)
        except NotJsonError:
            request = _unreadable_request(dialect, body)
        except TooManyPartsError:
            request = self._parse_past_limit(dialect, body) if is_stored_in_pieces else _uncut_request(dialect, body)
        request.head = dialect.paths.read(path, request.head)
        request.hasher.update(dialect.paths.identity(path).encode())
        return request

    def _parse_json(self, dialect: Dialect, body: bytes) -> Request:
        text = body.removeprefix(codecs.BOM_UTF8)
        # Bookmarks hold compact text. Many clients send that, and then there is no need to compact it all again.
        bookmark = self._bookmarks.find(dialect, text)
        if bookmark is None:
            text = jsontext.compact(text)
            if len(text) != len(body):
                bookmark = self._bookmarks.find(dialect, text)
        if bookmark is None:
            return self._parse_whole(dialect, text)

        resumed = self._bookmarks.read_on(bookmark, text)
        if resumed is None:
            return self._parse_whole(dialect, jsontext.compact(text))
        split, rest = resumed
        return self._request_of(dialect, split, bookmark, rest)

    def _parse_past_limit(self, dialect: Dialect, text: bytes) -> Request:
        """Parse a stored request's text, which is compact. It gets no bookmark, since the limit holds for those."""
        split = self._splitter.split(dialect, text, is_limited=False)
        return self._request_of(dialect, split, bookmark=None, rest=text, leaves_bookmark=False)

    def _parse_whole(self, dialect: Dialect, text: bytes) -> Request:
        return self._request_of(dialect, self._splitter.split(dialect, text), bookmark=None, rest=text)

    def _request_of(
        self,
        dialect: Dialect,
        split: SplitRequest,
        bookmark: Bookmark | None,
        rest: bytes,
        leaves_bookmark: bool = True,
    ) -> Request:
        """Hash and key a split request. `rest` is its text after the bookmark, or all of it if there is none."""
        head = dialect.reader.head(split.fields)
        if bookmark:
            hasher = bookmark.hasher.copy()
            size = len(bookmark.text) + len(rest)
        else:
            hasher = hashlib.sha256()
            size = len(rest)
        hasher.update(rest)
        return Request(
            dialect=dialect,
            document=split.document,
            head=head,
            history=split.messages.get(dialect.history_field, []),
            system=[piece for name in dialect.system_fields for piece in split.messages.get(name, [])],
            prefix_keys=self._prefix_keys(dialect, split, head, bookmark, leaves_bookmark),
            hasher=hasher,
            size=size,
        )

    def _prefix_keys(
        self, dialect: Dialect, split: SplitRequest, head: Head, bookmark: Bookmark | None, leaves_bookmark: bool
    ) -> PrefixKeys:
        """Key the request's history. On the way, it may leave a new bookmark in it if it has grown enough."""
        history = split.messages.get(dialect.history_field, [])
        held_history_id = head.previous_response_id or head.conversation_id
        if held_history_id:  # What follows history held by the provider must not pass for a conversation's start.
            return _extended(PrefixKeys(key=key_of(held_history_id)), history, up_to=len(history))

        prefix_keys = bookmark.prefix_keys if bookmark else PrefixKeys()
        position = position_for_bookmark(len(history), prefix_keys.length)
        if leaves_bookmark and position is not None:
            prefix_keys = _extended(prefix_keys, history, up_to=position)
            self._bookmarks.add(dialect, split, prefix_keys, replaces=bookmark)
        return _extended(prefix_keys, history, up_to=len(history))


def _extended(prefix_keys: PrefixKeys, history: list[Piece], up_to: int) -> PrefixKeys:
    """The keys of the history's first `up_to` messages, from the keys of fewer."""
    return prefix_keys.extended([piece.keys for piece in history[prefix_keys.length : up_to]])


class _Heading(msgspec.Struct):
    """The fields that are still read from a request with too many parts. Decoding skips the rest."""

    model: str | None = None
    stream: bool | None = None


def _uncut_request(dialect: Dialect, body: bytes) -> Request:
    """A request with too many parts, as one piece. It has the text and the key that it would have had in pieces."""
    try:
        text = jsontext.compact(body.removeprefix(codecs.BOM_UTF8))
    except NotJsonError:
        return _unreadable_request(dialect, body)
    request = _unreadable_request(dialect, text)
    request.has_too_many_parts = True
    with suppress(ValueError, RecursionError):
        heading = msgspec.json.decode(text, type=_Heading)
        request.head = dialect.reader.head(msgspec.structs.asdict(heading))
    return request


def _unreadable_request(dialect: Dialect, body: bytes) -> Request:
    hasher = hashlib.sha256(body)
    return Request(
        dialect=dialect,
        document=[[Piece(body, hasher.digest())]],
        head=Head(),
        history=[],
        system=[],
        prefix_keys=PrefixKeys(),
        hasher=hasher,
        size=len(body),
    )
