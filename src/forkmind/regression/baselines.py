"""A test's baseline in the graph, where its results can be compared with it.

The file is the truth. A recorded attempt stands for a step only while it still says what the file says;
otherwise, as on a clean clone, the step is added to the history, once.
"""

import hashlib

from forkmind.errors import ForkMindError
from forkmind.history.clock import now_us
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located, locate, nodes_with_id
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.records import AttemptMeta, NewAttempt, decode_record
from forkmind.history.requests import ID_LENGTH, RequestParser
from forkmind.history.write.append import append
from forkmind.regression.model import BaselineAnswer, Pinned, Step
from forkmind.store import graph
from forkmind.store.database import Connection, Database
from forkmind.store.packing import CompressedBody
from forkmind.timetravel.edit.prepare import Source
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Part, Text, Usage


def _recorded(connection: Connection, expander: RequestReader, step: Step) -> Located | None:
    for node in nodes_with_id(connection, step.node_id) if step.node_id and step.node_id.isascii() else []:
        try:
            found = locate(connection, node, step.attempt_id)
            request = Source.load(connection, expander, found).request
        except ForkMindError:
            continue
        turn = turn_of(read_attempt(node, found.attempt)[1])
        same_request = node.dialect == step.dialect.name and dumps(request) == dumps(step.request)
        if same_request and turn.state == "complete" and BaselineAnswer.of(turn) == step.answer:
            return found
    return None


def _from_file(database: Database, test: Pinned, step: Step, parent: Located | None) -> Located:
    parent_id, parent_attempt = (parent.node.id, parent.attempt.id) if parent else (None, None)
    request = RequestParser().parse(step.dialect, dumps(step.request), step.target.path)
    key = request.key_under(parent_id)
    attempt_id = hashlib.sha256(dumps([key, parent_attempt, step.answer.text, step.answer.calls])).hexdigest()[:24]
    parts: list[Part] = [*([Text(step.answer.text)] if step.answer.text else []), *step.answer.calls]
    body = dumps(step.dialect.renderer.response(attempt_id, request.head.model or "", parts, Usage()))
    meta = AttemptMeta(
        id=attempt_id,
        started_us=now_us(),
        status=200,
        cost=0.0,
        parent_rule="origin",
        parent_attempt=parent_attempt,
        served_from=step.attempt_id or attempt_id,
        notes=[f"The baseline of the {test.kind} {test.name}, rebuilt from its file."],
    )
    made = NewAttempt(
        key, key[:ID_LENGTH], parent_id, meta.started_us, request, step.target.applied_to(meta), CompressedBody(body)
    )
    with database.write() as connection:
        append(connection, [made])
        return locate(connection, graph.nodes_starting_with(connection, key, 1)[0], attempt_id)


def anchor(database: Database, test: Pinned) -> list[Located]:
    """Each step's node and attempt, to be sent where the file says."""
    path: list[Located] = []
    expander = RequestReader()
    for step in test.steps:
        with database.read() as connection:
            found = _recorded(connection, expander, step)
        found = found or _from_file(database, test, step, path[-1] if path else None)
        meta = step.target.applied_to(decode_record(found.attempt.sending, AttemptMeta))
        attempt = found.attempt._replace(sending=dumps(meta))
        path.append(Located(found.node, [attempt], attempt))
    return path
