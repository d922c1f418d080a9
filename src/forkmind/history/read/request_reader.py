"""Reads stored requests back, and puts into them the history that the provider holds.

A request that names a previous response, a conversation, a thread or an item is incomplete without them, and sending it
again would add to the user's real conversation. So that history is rebuilt from the graph. If any part is missing, this
refuses.
"""

import copy
from typing import Any, NamedTuple

from forkmind.errors import ForkMindError, InputError
from forkmind.history.lineage_keys import key_of
from forkmind.history.read.nodes import read_attempt
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph, links
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.wire.decoding import RequestDecoder
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_object, loads_or_text
from forkmind.wire.neutral import Reference, ToolCall, ToolResult


class MissingHistoryError(ForkMindError):
    """A request depends on history that was not recorded."""

    http_status = 409
    title = "history not recorded"

    def __init__(self, what: str) -> None:
        super().__init__(
            f"This request depends on {what}, which the provider holds and ForkMind did not record. "
            "Record the conversation from its first call, or give a whole request in its place."
        )


class Origin(NamedTuple):
    """Where in the graph a request was made."""

    started_us: int
    parent_attempt: str | None = None
    inferred: bool = False  # No header set its parent. If it then has none, it opened its conversation.

    @staticmethod
    def of(attempt: AttemptRow) -> "Origin":
        meta = decode_record(attempt.sending, AttemptMeta)
        return Origin(meta.started_us, meta.parent_attempt, inferred=meta.parent_rule not in ("header", "previous"))


class _Earlier(NamedTuple):
    """An attempt that a request builds on, with its node."""

    node: NodeRow
    attempt: AttemptRow


class RequestReader:
    """Reads and expands requests. Keep one for several requests of a conversation, since it remembers what it read."""

    def __init__(self) -> None:
        self._documents = DocumentReader()
        self._decoder = RequestDecoder()
        self._replies: dict[str, list[Json]] = {}  # By the attempt's id.

    def body(self, connection: Connection, node: NodeRow, attempt: AttemptRow | None = None) -> bytes:
        """The request's text as sent or, given an attempt that was edited in flight, as the client wrote it."""
        if attempt and attempt.original_layout:
            return self._documents.read(connection, attempt.original_layout)
        return self._documents.read(connection, node.layout)

    def request(self, connection: Connection, node: NodeRow, attempt: AttemptRow | None = None) -> Json:
        """The same as `body`, decoded."""
        return _as_request(node, loads_or_text(self.body(connection, node, attempt)))

    def shared_request(self, node: NodeRow, body: bytes) -> Json:
        """A node's body, decoded. It shares its parts with the last one, so nothing may change it."""
        history_field = dialect_named(node.dialect).history_field
        return _as_request(node, self._decoder.decode(body, history_field))

    def expand(self, connection: Connection, dialect: Dialect, request: Json, origin: Origin) -> Json:
        """A request whose history is a list that refers to nothing. It shares its items with `request`."""
        items = listed(dialect, request)
        inherited: Json = {}
        if dialect.held_fields:
            held_items, inherited = self._held(connection, dialect, request, origin)
            items = held_items + items
            items = self._with_references_resolved(connection, dialect, items, origin)
            if any(request.get(name) for name in dialect.held_fields):
                _check_results_have_calls(dialect, items)
        kept = {name: value for name, value in request.items() if name not in dialect.held_fields or value is None}
        return {**inherited, **kept, dialect.history_field: items}

    def _held(self, connection: Connection, dialect: Dialect, request: Json, origin: Origin) -> tuple[list[Any], Json]:
        """What the provider adds to this request: earlier inputs and replies, oldest first, and inherited fields."""
        items: list[Any] = []
        inherited: Json = {}
        while earlier := _call_before(connection, dialect, request, origin):
            request = self.request(connection, earlier.node, earlier.attempt)
            origin = Origin.of(earlier.attempt)
            items = [*listed(dialect, request), *self._reply_items(earlier), *items]
            for name in dialect.inherited_fields:
                if name in request:
                    inherited.setdefault(name, request[name])
        return items, inherited

    def _reply_items(self, earlier: _Earlier) -> list[Json]:
        """An attempt's reply as history items, which the caller may change."""
        if earlier.attempt.id not in self._replies:
            _, outcome = read_attempt(earlier.node, earlier.attempt)
            editor = dialect_named(earlier.node.dialect).editor
            self._replies[earlier.attempt.id] = editor.reply_items(as_object(outcome.response))
        return copy.deepcopy(self._replies[earlier.attempt.id])

    def _with_references_resolved(
        self, connection: Connection, dialect: Dialect, items: list[Any], origin: Origin
    ) -> list[Any]:
        """The items, with each reference replaced by the item of an earlier reply that it names."""
        resolved = list(items)
        for index in reversed(range(len(items))):  # Latest first, so that each step up is to a parent.
            match dialect.reader.message(items[index]).parts:
                case (Reference(item_id),):
                    earlier = _attempt_with(connection, key_of("item", item_id), origin, any_ancestor=True)
                    reply_items = self._reply_items(earlier) if earlier else []
                    matches = [item for item in reply_items if item.get("id") == item_id]
                    if earlier is None or not matches:
                        raise MissingHistoryError(f"the item {item_id}")
                    resolved[index] = matches[0]
                    origin = origin._replace(parent_attempt=earlier.attempt.id)
        return resolved


def _as_request(node: NodeRow, decoded: Any) -> Json:
    if not isinstance(decoded, dict):
        raise InputError(f"Node {node.id}'s request is not a JSON object, so it cannot be edited. Choose another.")
    return decoded


def listed(dialect: Dialect, request: Json) -> list[Any]:
    """A request's history as a list of items, in which a bare string has become a user's message."""
    return [{"role": "user", "content": item} if isinstance(item, str) else item for item in dialect.history(request)]


def _call_before(connection: Connection, dialect: Dialect, request: Json, origin: Origin) -> _Earlier | None:
    """The call whose response or conversation this request continues. None if the provider holds nothing for it."""
    head = dialect.reader.head(request)
    if head.previous_response_id:
        earlier = _attempt_with(connection, key_of("response", head.previous_response_id), origin)
        if earlier is None or earlier.attempt.state != "complete":
            raise MissingHistoryError(f"the response {head.previous_response_id}")
        return earlier
    opened_conversation = origin.inferred and not origin.parent_attempt
    if head.conversation_id and not opened_conversation:
        return _attempt_with(connection, key_of("conversation", head.conversation_id), origin)
    return None


def _attempt_with(connection: Connection, key: int, origin: Origin, any_ancestor: bool = False) -> _Earlier | None:
    """The earlier attempt that has this lineage key.

    A provider's ids can repeat, so the request's parent is preferred to the newest. With `any_ancestor`, so is an
    attempt further up.
    """
    candidate_ids = links.attempts_with(connection, key, origin.started_us)
    if not candidate_ids:
        return None
    preferred_id = origin.parent_attempt
    if any_ancestor and len(candidate_ids) > 1:
        preferred_id = _nearest_ancestor_among(connection, candidate_ids, origin)
    chosen_id = preferred_id if preferred_id in candidate_ids else candidate_ids[0]
    attempt = graph.attempt_with_id(connection, chosen_id)
    if attempt is None:
        return None
    return _Earlier(graph.node_at(connection, attempt.node_seq), attempt)


def _nearest_ancestor_among(connection: Connection, attempt_ids: list[str], origin: Origin) -> str | None:
    while origin.parent_attempt and origin.parent_attempt not in attempt_ids:
        parent = graph.attempt_with_id(connection, origin.parent_attempt)
        if parent is None or parent.started_us >= origin.started_us:  # Each step goes back in time, so none can loop.
            return None
        origin = Origin.of(parent)
    return origin.parent_attempt


def _check_results_have_calls(dialect: Dialect, items: list[Any]) -> None:
    """Raise if a tool result has no call, which shows that some of the held history is missing."""
    parts = [part for item in items for part in dialect.reader.message(item).parts]
    calls = {part.id for part in parts if isinstance(part, ToolCall)}
    for part in parts:
        if isinstance(part, ToolResult) and part.call_id not in calls:
            raise MissingHistoryError(f"the tool call {part.call_id}")
