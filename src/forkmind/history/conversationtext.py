"""The conversation at a node: what the model saw there, and what it replied."""

from typing import Any, NamedTuple

from forkmind.history.expansion import Expander, Origin
from forkmind.history.nodes import read_attempt
from forkmind.history.refs import path_to, resolve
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


def conversation_at(connection: Connection, ref: str) -> Transcript:
    found, expander = resolve(connection, ref), Expander()
    dialect, outcome = dialect_named(found.node.dialect), read_attempt(found.node, found.attempt)[1]
    request = expander.expand(connection, dialect, expander.request(connection, found.node), Origin.of(found.attempt))
    answered = outcome.state == "complete"
    reply = dialect.editor.reply_items(as_object(outcome.response)) if answered else []
    ids = [step.node.id for step in path_to(connection, found)]
    return Transcript(dialect, [*items_of(dialect, request), *reply], ids, answered)
