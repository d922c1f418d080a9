"""Removing attempts so that their text is really gone: from the tables, the search index and the node files."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.history import space_records
from forkmind.history.read.nodes import read_attempt
from forkmind.history.records import AttemptMeta, NewAttempt
from forkmind.history.requests import RequestParser
from forkmind.history.write.passages import reply_passages, request_passages
from forkmind.store import blame_reports, graph, removal, spaces
from forkmind.store.blobs import DocumentReader, is_in_pieces
from forkmind.store.database import Connection
from forkmind.store.folder import IN_FLIGHT
from forkmind.store.packing import CompressedBody
from forkmind.store.raw_sql import Counters
from forkmind.store.removal import Outline
from forkmind.store.search import passages
from forkmind.store.search.passages import Passage, forget_mentions
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import MAX_DEPTH, as_object, dumps, loads


def erase(
    connection: Connection, folder: Path, attempts: Sequence[Outline], emptied_node_seqs: Collection[int]
) -> list[str]:
    """Remove these attempts, and the nodes that they leave empty.

    Returns the ids of the nodes that stay with fewer attempts or children, and whose files must be written again.
    """
    attempt_seqs = {attempt.seq for attempt in attempts}
    staying_node_seqs = {attempt.node_seq for attempt in attempts} - set(emptied_node_seqs)
    lost_passages = []
    for node_seq in staying_node_seqs:
        lost_passages.extend(_passages_only_in(connection, node_seq, attempt_seqs))

    ids_with_files = _remove_node_files(connection, folder, {attempt.node_id for attempt in attempts})
    messages_to_index = removal.remove(connection, attempt_seqs, emptied_node_seqs)
    forget_mentions(connection, emptied_node_seqs, lost_passages)
    _index_again(connection, messages_to_index)
    _blank_chat_turns(connection, [attempt.id for attempt in attempts])
    blame_reports.remove_quoting(connection, {attempt.id for attempt in attempts})
    _remove_in_flight_files(folder)

    with_fewer_attempts = set()
    with_fewer_children = set()
    for attempt in attempts:
        if attempt.node_seq in staying_node_seqs:
            with_fewer_attempts.add(attempt.node_id)
        elif attempt.parent_id:
            with_fewer_children.add(attempt.parent_id)
    parents_with_files = {node_id for node_id in with_fewer_children if (folder / "nodes" / f"{node_id}.json").exists()}
    return sorted((with_fewer_attempts & ids_with_files) | parents_with_files)


def _passages_only_in(connection: Connection, node_seq: int, attempt_seqs: Collection[int]) -> list[Passage]:
    """Return the passages that these attempts' replies have, and the node's other attempts lack."""
    node = graph.node_at(connection, node_seq)
    going: list[Passage] = []
    staying_texts: set[str] = set()
    for row in graph.attempts_of(connection, node_seq):
        _, outcome = read_attempt(node, row)
        in_reply = reply_passages(outcome, node_seq)
        if row.seq in attempt_seqs:
            going.extend(in_reply)
        else:
            staying_texts.update(passage.text for passage in in_reply)
    return [passage for passage in going if passage.text not in staying_texts]


def _index_again(connection: Connection, digests_by_node_seq: dict[int, set[bytes]]) -> None:
    """Index the messages that a removed node had introduced, each at the oldest node that still has it."""
    parser = RequestParser()
    documents = DocumentReader()
    counters = Counters(connection)
    for node_seq, digests in sorted(digests_by_node_seq.items()):
        node = graph.node_at(connection, node_seq)
        body = documents.read(connection, node.layout)
        dialect = dialect_named(node.dialect)
        request = parser.parse(dialect, body, path="", is_stored_in_pieces=is_in_pieces(node.layout))
        request_only = NewAttempt(
            key=node.key,
            node_id=node.id,
            parent_id=node.parent_id,
            created_us=node.created_us,
            request=request,
            meta=AttemptMeta(id="-", started_us=0),
            body=CompressedBody(),
        )
        passages.add_passages(connection, counters, list(request_passages(request_only, node_seq, digests)))
    counters.save()


def _blank_chat_turns(connection: Connection, attempt_ids: list[str]) -> None:
    """Empty the turns that these attempts answered. A session keeps its numbering, and an empty turn is never sent."""
    for session_id, record in removal.turns_from(connection, attempt_ids):
        turn = space_records.decoded(record, space_records.ChatTurn)
        blank = replace(turn, message="", reply="")
        spaces.add_turn(connection, session_id, turn.number, turn.attempt_id, dumps(blank))
        if turn.number == 1:  # The title was made from it.
            session = space_records.session_named(connection, session_id)
            space_records.put_session(connection, replace(session, title=None))


def _remove_in_flight_files(folder: Path) -> None:
    """Remove the lists of calls in flight, since one that a killed server left may quote the text."""
    with suppress(OSError):  # The folder comes and goes.
        for path in (folder / IN_FLIGHT).glob("[!.]*"):
            path.unlink(missing_ok=True)


def _remove_node_files(connection: Connection, folder: Path, node_ids: Collection[str]) -> set[str]:
    """Remove these nodes' files from nodes/. Returns the ids that had one."""
    paths = list((folder / "nodes").glob("*.json"))
    if not paths:
        return set()
    stored_ids = graph.all_node_ids(connection)
    ids_by_path = {}
    for path in paths:
        # A file under another name would bring its node back when the store is next opened.
        node_id = path.stem if path.stem in stored_ids else _id_inside(path)
        if node_id in node_ids:
            ids_by_path[path] = node_id
    for path in ids_by_path:
        path.unlink(missing_ok=True)
    return set(ids_by_path.values())


def _id_inside(path: Path) -> str:
    """Return the id that a node file gives, or the file's name if it cannot be read."""
    try:
        fields = as_object(loads(read_text(path).encode(), MAX_DEPTH + 2))
    except (InputError, ValueError):
        return path.stem
    return str(fields.get("id"))
