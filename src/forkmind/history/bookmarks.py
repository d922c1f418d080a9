"""Bookmarks let the request parser skip the start of a request that it has read before.

An agent's next request is its last one with a few more messages. A bookmark keeps all that was worked out for a recent
request up to a point between two messages. A request that starts with the same bytes is read on from there, and the
result is the same as from reading it whole.

They are here for a measured reason. On a request of 200 messages and 200 KB, parsing takes 0.07 ms of CPU with a
bookmark and 0.74 ms without, and the server's CPU for the whole call is 0.84 ms against 1.55.
"""

import hashlib
from dataclasses import dataclass

from forkmind.history.lineage_keys import PrefixKeys
from forkmind.history.pieces import MAX_MESSAGES, Document, Piece, SplitRequest, Splitter, text_of_document
from forkmind.wire import jsontext
from forkmind.wire.dialect import Dialect

_MAX_BOOKMARKS = 32
_MAX_TOTAL_BYTES = 12 << 20
_MIN_NEW_MESSAGES = 8  # Making a bookmark costs a pass over the request, so one is moved only by this many or more.
_UNSETTLED_MESSAGES = 4  # Clients move cache markers about among the last few, so a bookmark stays before them.


@dataclass(frozen=True, kw_only=True, slots=True)
class Bookmark:
    """The start of a recent request, up to and including the comma between two of its messages."""

    dialect: Dialect
    text: bytes
    split: SplitRequest  # Its document stops at the history's opening bracket, and its history at the bookmark.
    prefix_keys: PrefixKeys
    hasher: "hashlib._Hash"  # Has been fed `text`. Copy it to go on.


def position_for_bookmark(history_length: int, last_position: int) -> int | None:
    """After how many messages a new bookmark should go. None if that is too near the last one to be worth it."""
    position = history_length - _UNSETTLED_MESSAGES
    return position if position >= last_position + _MIN_NEW_MESSAGES else None


class Bookmarks:
    """The bookmarks of one parser, newest first."""

    def __init__(self, splitter: Splitter) -> None:
        self._splitter = splitter
        self._bookmarks: list[Bookmark] = []

    def find(self, dialect: Dialect, text: bytes) -> Bookmark | None:
        """A bookmark whose text this request starts with."""
        for bookmark in self._bookmarks:
            if bookmark.dialect is dialect and text.startswith(bookmark.text):
                return bookmark
        return None

    def read_on(self, bookmark: Bookmark, text: bytes) -> tuple[SplitRequest, bytes] | None:
        """Split a request that starts with the bookmark's text. Returns it whole, with the compact text of its rest.

        None when the rest does not simply go on with the history, so that the request must be read from its start.
        """
        history_field = bookmark.dialect.history_field
        # With this before it, the rest is a request of its own, whose history is the messages after the bookmark.
        opening = b'{"%s":[' % history_field.encode()
        rest_as_request = jsontext.compact(opening + text[len(bookmark.text) :])
        rest = self._splitter.split(bookmark.dialect, rest_as_request)
        _, added, *after_history = rest.document
        has_stray_comma = not added
        repeats_history_field = added is not rest.messages[history_field]
        if has_stray_comma or repeats_history_field:
            return None

        start = bookmark.split
        history = start.messages[history_field] + rest.messages[history_field]
        whole = SplitRequest(
            document=[*start.document, history, *after_history],
            messages={**start.messages, **rest.messages, history_field: history},
            fields=start.fields | rest.fields,
        )
        if sum(len(part) for part in whole.document if isinstance(part, list)) > MAX_MESSAGES:
            return None
        return whole, rest_as_request[len(opening) :]

    def add(self, dialect: Dialect, split: SplitRequest, prefix_keys: PrefixKeys, replaces: Bookmark | None) -> None:
        """Put a bookmark into a request, after the messages that `prefix_keys` covers."""
        before_history = _before_history(dialect, split)
        history = split.messages[dialect.history_field][: prefix_keys.length]
        text = text_of_document([*before_history, history, b","])
        if len(text) > _MAX_TOTAL_BYTES:
            return
        # What follows the history is read anew every time, so the fields that precede it are split on their own.
        leading = self._splitter.split(dialect, text_of_document([*before_history, b"]}"]))
        start = SplitRequest(
            document=before_history,
            messages={**leading.messages, dialect.history_field: history},
            fields=leading.fields,
        )
        newest = Bookmark(dialect=dialect, text=text, split=start, prefix_keys=prefix_keys, hasher=hashlib.sha256(text))
        older = [bookmark for bookmark in self._bookmarks[: _MAX_BOOKMARKS - 1] if bookmark is not replaces]
        if replaces is None:
            older = [bookmark for bookmark in older if not _was_rewritten(bookmark, history)]
        self._keep_those_that_fit([newest, *older])

    def _keep_those_that_fit(self, newest_first: list[Bookmark]) -> None:
        kept = []
        total_bytes = 0
        for bookmark in newest_first:
            total_bytes += len(bookmark.text)
            if total_bytes > _MAX_TOTAL_BYTES:
                break
            kept.append(bookmark)
        self._bookmarks = kept


def _was_rewritten(bookmark: Bookmark, history: list[Piece]) -> bool:
    """Whether a history that no bookmark fitted has most of this one's last messages in the same places.

    Its client has then changed something earlier, as by dropping a screenshot, and will not send the old start again.
    """
    marked = bookmark.split.messages[bookmark.dialect.history_field]
    start = max(0, len(marked) - _MIN_NEW_MESSAGES)
    pairs = zip(marked[start:], history[start : len(marked)], strict=False)
    return sum(old.digest == new.digest for old, new in pairs) > _MIN_NEW_MESSAGES // 2


def _before_history(dialect: Dialect, split: SplitRequest) -> Document:
    """The request's document, up to and including the history's opening bracket."""
    history = split.messages[dialect.history_field]
    before: Document = []
    for part in split.document:
        if part is history:
            break
        before.append(part)
    return before
