"""The conversation at a node: what the model saw there, and what it replied."""

from itertools import pairwise
from typing import Any, NamedTuple

from forkmind.errors import InputError
from forkmind.history.expansion import Expander, MissingHistoryError, Origin
from forkmind.history.nodes import read_attempt
from forkmind.history.records import Sending, decode_record
from forkmind.history.refs import Located, path_to
from forkmind.history.traces import Trace, trace_of
from forkmind.store.database import Connection
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object
from forkmind.wire.transcripts import items_of

_REPEATS_ITS_PARENT = ("prefix", "previous_response_id", "conversation")


class Transcript(NamedTuple):
    dialect: Dialect
    items: list[Any]  # The system prompt first, and the reply last if it is complete.
    node_ids: list[str]  # From the root.
    answered: bool


class LeftOut(NamedTuple):
    items: list[Any]  # Oldest first, each in its node's dialect.
    node_ids: list[str]
    unreadable: list[str]  # Nodes of which nothing can be said.


def _said_at(connection: Connection, expander: Expander, found: Located) -> Transcript:
    dialect, outcome = dialect_named(found.node.dialect), read_attempt(found.node, found.attempt)[1]
    request = expander.expand(connection, dialect, expander.request(connection, found.node), Origin.of(found.attempt))
    answered = outcome.state == "complete"
    reply = dialect.editor.reply_items(as_object(outcome.response)) if answered else []
    return Transcript(dialect, [*items_of(dialect, request), *reply], [found.node.id], answered)


def conversation_at(connection: Connection, found: Located) -> Transcript:
    ids = [step.node.id for step in path_to(connection, found)]
    return _said_at(connection, Expander(), found)._replace(node_ids=ids)


def _traced(said: Transcript) -> list[tuple[Trace, Any]]:
    return [(trace_of(said.dialect.reader.message(item)), item) for item in said.items]


def left_out_of(connection: Connection, last: Located) -> LeftOut:
    """What a node's ancestors said and its own conversation lacks: dropped messages, and calls that were only chained.

    Messages are compared as for lineage. A system prompt comes along with other messages, and does not count alone.
    """
    expander, left = Expander(), LeftOut([], [], [])
    kept = {trace for trace, _ in _traced(_said_at(connection, expander, last))}
    earlier: set[Trace] = set()
    for step, child in pairwise(path_to(connection, last)):
        if decode_record(child.attempt.sending, Sending).parent_rule in _REPEATS_ITS_PARENT:
            continue
        try:
            traced = _traced(_said_at(connection, expander, step))
        except (InputError, MissingHistoryError):
            left.unreadable.append(step.node.id)
            continue
        start = next((at for at, (trace, _) in enumerate(traced) if trace.atoms and trace not in earlier), len(traced))
        if any(trace.atoms and trace not in kept for trace, _ in traced[start:]):
            prompts = [item for trace, item in traced[:start] if trace.role == "system" and trace not in earlier]
            left.items.extend([*prompts, *(item for _, item in traced[start:])])
            left.node_ids.append(step.node.id)
            earlier = {trace for trace, _ in traced}
    return left
