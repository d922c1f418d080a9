"""The conversation at a node: what the model saw there, and what it replied."""

from typing import Any, NamedTuple

from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.refs import Located, path_to
from forkmind.history.read.request_reader import Origin, RequestReader
from forkmind.store.database import Connection
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object
from forkmind.wire.transcripts import items_of


class Transcript(NamedTuple):
    dialect: Dialect
    items: list[Any]  # The system prompt first, and the reply last if it is complete.
    node_ids: list[str]  # From the root.
    answered: bool


def said_at(connection: Connection, expander: RequestReader, found: Located) -> Transcript:
    """Without the ids of its ancestors."""
    dialect, outcome = dialect_named(found.node.dialect), read_attempt(found.node, found.attempt)[1]
    request = expander.expand(connection, dialect, expander.request(connection, found.node), Origin.of(found.attempt))
    answered = outcome.state == "complete"
    reply = dialect.editor.reply_items(as_object(outcome.response)) if answered else []
    return Transcript(dialect, [*items_of(dialect, request), *reply], [found.node.id], answered)


def conversation_at(connection: Connection, found: Located) -> Transcript:
    ids = [step.node.id for step in path_to(connection, found)]
    return said_at(connection, RequestReader(), found)._replace(node_ids=ids)
