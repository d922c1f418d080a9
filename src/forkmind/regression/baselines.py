"""Placing a test's baseline in the graph, where a trial's results can be compared with it.

The file is the truth. A recorded attempt stands for a step only while it still says what the file says;
otherwise, as on a clean clone, the step is added to the history, once.
"""

import hashlib

from forkmind.errors import ForkMindError
from forkmind.history.clock import now_us
from forkmind.history.read.refs import Located, locate, nodes_with_id
from forkmind.history.records import AttemptMeta, NewAttempt, decode_record
from forkmind.history.requests import ID_LENGTH, RequestParser
from forkmind.history.write.append import append
from forkmind.regression.long_texts import dumps_whole
from forkmind.regression.model import Pinned, Step
from forkmind.regression.step_reader import StepReader
from forkmind.store import graph
from forkmind.store.database import Connection, Database
from forkmind.store.packing import CompressedBody
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Part, Text, Usage


def locate_baseline(database: Database, test: Pinned) -> list[Located]:
    """Return each step's node and attempt, adding those that the history lacks. Each is aimed where the file says."""
    path: list[Located] = []
    reader = StepReader()
    parser = RequestParser()
    for step in test.steps:
        with database.read() as connection:
            located = _find_recorded(connection, reader, step)
        if located is None:
            parent = path[-1] if path else None
            located = _add_from_file(database, parser, test, step, parent)
        meta = step.target.applied_to(decode_record(located.attempt.sending, AttemptMeta))
        attempt = located.attempt._replace(sending=dumps(meta))
        path.append(Located(located.node, [attempt], attempt))
    return path


def _find_recorded(connection: Connection, reader: StepReader, step: Step) -> Located | None:
    """Find the attempt that a step was pinned from, if it still says what the file says."""
    if not step.node_id or not step.node_id.isascii():
        return None
    for node in nodes_with_id(connection, step.node_id):
        try:
            located = locate(connection, node, step.attempt_id)
            if reader.says_same(connection, located, step):
                return located
        except ForkMindError:
            continue
    return None


def _add_from_file(
    database: Database, parser: RequestParser, test: Pinned, step: Step, parent: Located | None
) -> Located:
    """Add a step to the history. Its ids follow from its content, so adding it again changes nothing."""
    parent_id = parent.node.id if parent else None
    parent_attempt = parent.attempt.id if parent else None
    request = parser.parse(step.dialect, dumps_whole(step.request), step.target.path)
    key = request.key_under(parent_id)
    attempt_id = hashlib.sha256(dumps([key, parent_attempt, step.answer.text, step.answer.calls])).hexdigest()[:24]
    parts: list[Part] = [Text(step.answer.text)] if step.answer.text else []
    parts += step.answer.calls
    response = step.dialect.renderer.response(attempt_id, request.head.model or "", parts, Usage())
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
    attempt = NewAttempt(
        key=key,
        node_id=key[:ID_LENGTH],
        parent_id=parent_id,
        created_us=meta.started_us,
        request=request,
        meta=step.target.applied_to(meta),
        body=CompressedBody(dumps(response)),
    )
    with database.write() as connection:
        append(connection, [attempt])
        node = graph.nodes_starting_with(connection, key, 1)[0]
        return locate(connection, node, attempt_id)
