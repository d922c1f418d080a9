"""History that the provider holds, rebuilt from the graph, so that a request stands on its own.

A request that names a previous response, a conversation or an item is incomplete without them, and
sending it again would add to the user's real conversation. If any part is missing, this refuses.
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
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_object, loads_or_text
from forkmind.wire.neutral import Reference, ToolCall, ToolResult


class MissingHistoryError(ForkMindError):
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
    inferred: bool = False  # Then a request with no parent attempt opened its conversation.

    @staticmethod
    def of(attempt: AttemptRow) -> "Origin":
        meta = decode_record(attempt.sending, AttemptMeta)
        return Origin(meta.started_us, meta.parent_attempt, meta.parent_rule not in ("header", "previous"))


class _Earlier(NamedTuple):
    node: NodeRow
    attempt: AttemptRow


class RequestReader:
    """Keep one while expanding several requests of a conversation."""

    def __init__(self) -> None:
        self._documents = DocumentReader()
        self._replies: dict[str, list[Json]] = {}

    def body(self, connection: Connection, node: NodeRow, attempt: AttemptRow | None = None) -> bytes:
        """As sent or, given an attempt that was edited in flight, as the client wrote it."""
        return self._documents.read(connection, (attempt and attempt.original_layout) or node.layout)

    def request(self, connection: Connection, node: NodeRow, attempt: AttemptRow | None = None) -> Json:
        request = loads_or_text(self.body(connection, node, attempt))
        if not isinstance(request, dict):
            raise InputError(f"Node {node.id}'s request is not a JSON object, so it cannot be edited. Choose another.")
        return request

    def expand(self, connection: Connection, dialect: Dialect, request: Json, origin: Origin) -> Json:
        """A request whose history is a list that refers to nothing. It shares its items with `request`."""
        items = listed(dialect, request)
        if dialect.held_fields:
            current, at = request, origin
            while earlier := self._held_before(connection, dialect, current, at):
                current, at = self.request(connection, *earlier), Origin.of(earlier.attempt)
                items[:0] = [*listed(dialect, current), *self._reply_items(earlier)]
            items = self._with_references_resolved(connection, dialect, items, origin)
            if any(request.get(name) for name in dialect.held_fields):
                _check_results_have_calls(dialect, items)
        kept = {name: value for name, value in request.items() if name not in dialect.held_fields or value is None}
        return {**kept, dialect.history_field: items}

    def _held_before(self, connection: Connection, dialect: Dialect, request: Json, at: Origin) -> _Earlier | None:
        head = dialect.reader.head(request)
        if head.previous_response_id:
            found = _attempt_with(connection, key_of("response", head.previous_response_id), at)
            if found is None or found.attempt.state != "complete":
                raise MissingHistoryError(f"the response {head.previous_response_id}")
            return found
        if head.conversation_id and (at.parent_attempt or not at.inferred):
            return _attempt_with(connection, key_of("conversation", head.conversation_id), at)
        return None

    def _reply_items(self, earlier: _Earlier) -> list[Json]:
        if earlier.attempt.id not in self._replies:
            response = as_object(read_attempt(*earlier)[1].response)
            self._replies[earlier.attempt.id] = dialect_named(earlier.node.dialect).editor.reply_items(response)
        return copy.deepcopy(self._replies[earlier.attempt.id])

    def _with_references_resolved(
        self, connection: Connection, dialect: Dialect, items: list[Any], at: Origin
    ) -> list[Any]:
        resolved = list(items)
        for index in reversed(range(len(items))):  # Latest first, so that each step up is to a parent.
            match dialect.reader.message(items[index]).parts:
                case (Reference(item_id),):
                    earlier = _attempt_with(connection, key_of("item", item_id), at, climb=True)
                    given = self._reply_items(earlier) if earlier else []
                    resolved[index] = next((item for item in given if item.get("id") == item_id), None)
                    if earlier is None or resolved[index] is None:
                        raise MissingHistoryError(f"the item {item_id}")
                    at = at._replace(parent_attempt=earlier.attempt.id)
        return resolved


def listed(dialect: Dialect, request: Json) -> list[Any]:
    return [{"role": "user", "content": item} if isinstance(item, str) else item for item in dialect.history(request)]


def _attempt_with(connection: Connection, key: int, at: Origin, climb: bool = False) -> _Earlier | None:
    """Ids can repeat, so an attempt that this request descends from is preferred to the newest."""
    candidates = links.attempts_with(connection, key, at.started_us)
    ancestor = at.parent_attempt
    while climb and len(candidates) > 1 and ancestor and ancestor not in candidates:
        row = graph.attempt_with_id(connection, ancestor)
        older = row is not None and row.started_us < at.started_us
        at = Origin.of(row) if row and older else Origin(0)
        ancestor = at.parent_attempt
    chosen = ancestor if ancestor in candidates else next(iter(candidates), None)
    attempt = graph.attempt_with_id(connection, chosen) if chosen else None
    return _Earlier(graph.node_at(connection, attempt.node_seq), attempt) if attempt else None


def _check_results_have_calls(dialect: Dialect, items: list[Any]) -> None:
    parts = [part for item in items for part in dialect.reader.message(item).parts]
    calls = {part.id for part in parts if isinstance(part, ToolCall)}
    for part in parts:
        if isinstance(part, ToolResult) and part.call_id not in calls:
            raise MissingHistoryError(f"the tool call {part.call_id}")
