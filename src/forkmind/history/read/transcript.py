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
    """A conversation as one list of items in its dialect."""

    dialect: Dialect
    items: list[Any]  # The system prompt first, and the reply last if it is complete.
    node_ids: list[str]  # From the root.
    answered: bool  # The last item is the node's reply.


def transcript_at(connection: Connection, reader: RequestReader, located: Located) -> Transcript:
    """The transcript at a node. Its `node_ids` has only that node, and not its ancestors."""
    dialect = dialect_named(located.node.dialect)
    _, outcome = read_attempt(located.node, located.attempt)
    as_sent = reader.request(connection, located.node)
    request = reader.expand(connection, dialect, as_sent, Origin.of(located.attempt))
    answered = outcome.state == "complete"
    reply = dialect.editor.reply_items(as_object(outcome.response)) if answered else []
    items = [*items_of(dialect, request), *reply]
    return Transcript(dialect=dialect, items=items, node_ids=[located.node.id], answered=answered)


def conversation_at(connection: Connection, located: Located) -> Transcript:
    """The transcript at a node, with the ids of the nodes on the path to it."""
    ids = [step.node.id for step in path_to(connection, located)]
    return transcript_at(connection, RequestReader(), located)._replace(node_ids=ids)
