"""Finished attempts, for tests of what stands between a call and the store."""

from forkmind.history.clock import now_us
from forkmind.history.records import AttemptMeta, NewAttempt, new_attempt_id
from forkmind.history.requests import ID_LENGTH, RequestParser
from forkmind.store import graph
from forkmind.store.packing import CompressedBody
from forkmind.wire.dialects import dialect_at
from tests.support import encode, user
from tests.support.sandbox import CHAT
from tests.support.upstream import completion


def new_attempt(text="", *, body=None):
    """A root that asks `text`, or whose request is `body`."""
    if body is None:
        body = encode({"model": "m", "messages": [user(text)]})
    request = RequestParser().parse(dialect_at(CHAT), body, CHAT)
    key = request.key_under(None)
    started_us = now_us()
    return NewAttempt(
        key=key,
        node_id=key[:ID_LENGTH],
        parent_id=None,
        created_us=started_us,
        request=request,
        meta=AttemptMeta(id=new_attempt_id(started_us), started_us=started_us, path=CHAT, status=200),
        body=CompressedBody(encode(completion("OK"))),
    )


def stored_count(database):
    with database.read() as connection:
        return len(graph.all_node_ids(connection))
