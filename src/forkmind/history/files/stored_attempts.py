"""Reading a node's attempts back in the form that exports write."""

from forkmind.history.read.refs import Located
from forkmind.history.records import AttemptMeta, NewAttempt, decode_record
from forkmind.history.requests import RequestParser
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection
from forkmind.store.packing import CompressedBody, unpack
from forkmind.wire.dialects import dialect_named


def read_attempts(
    connection: Connection, located: Located, parser: RequestParser, documents: DocumentReader
) -> list[NewAttempt]:
    """Return a node's attempts as they were before they were stored."""
    node = located.node
    dialect = dialect_named(node.dialect)
    path = decode_record(located.attempt.sending, AttemptMeta).path
    request = parser.parse(dialect, documents.read(connection, node.layout), path)
    attempts = []
    for row in located.attempts:
        attempt = NewAttempt(
            key=node.key,
            node_id=node.id,
            parent_id=node.parent_id,
            created_us=node.created_us,
            request=request,
            meta=decode_record(row.sending, AttemptMeta),
            body=CompressedBody(unpack(row.body)),
        )
        if row.original_layout:
            original = documents.read(connection, row.original_layout)
            attempt.original = parser.parse(dialect, original, attempt.meta.path)
        attempts.append(attempt)
    return attempts
