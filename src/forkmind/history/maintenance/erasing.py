"""Removing attempts so that their text is really gone: from the tables, the search index and the node files."""

from collections.abc import Collection, Iterator, Sequence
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
from forkmind.store import graph, removal, spaces
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection
from forkmind.store.folder import IN_FLIGHT
from forkmind.store.packing import CompressedBody
from forkmind.store.raw_sql import Counters
from forkmind.store.removal import Outline
from forkmind.store.search import passages
from forkmind.store.search.passages import Passage
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import MAX_DEPTH, as_object, dumps, loads


def erase(connection: Connection, folder: Path, doomed: Sequence[Outline], emptied: Collection[int]) -> list[str]:
    """Returns the nodes that stay with fewer attempts or children, and whose files must be written again."""
    attempt_seqs, thinned = {one.seq for one in doomed}, {one.node_seq for one in doomed} - set(emptied)
    unsaid = [passage for seq in thinned for passage in _said_only_by(connection, seq, attempt_seqs)]
    removed_files = _remove_node_files(connection, folder, {one.node_id for one in doomed})
    heirs = removal.remove(connection, attempt_seqs, emptied)
    passages.forget_mentions(connection, emptied, unsaid)
    _index_again(connection, heirs)
    _blank_turns(connection, [one.id for one in doomed])
    with suppress(OSError):  # The folder comes and goes.
        for path in (folder / IN_FLIGHT).glob("[!.]*"):
            path.unlink(missing_ok=True)
    parents = {one.parent_id for one in doomed if one.parent_id and one.node_seq not in thinned}
    bereft = {one for one in parents if (folder / "nodes" / f"{one}.json").exists()}
    return sorted({one.node_id for one in doomed if one.node_seq in thinned} & removed_files | bereft)


def _said_only_by(connection: Connection, node_seq: int, attempt_seqs: Collection[int]) -> list[Passage]:
    node, said = graph.node_at(connection, node_seq), dict[bool, list[Passage]]()
    for row in graph.attempts_of(connection, node_seq):
        said.setdefault(row.seq in attempt_seqs, []).extend(reply_passages(read_attempt(node, row)[1], node_seq))
    staying = {passage.text for passage in said.get(False, ())}
    return [passage for passage in said[True] if passage.text not in staying]


def _index_again(connection: Connection, heirs: dict[int, set[bytes]]) -> None:
    """A shared message is now found at the oldest node that still has it."""
    parser, documents, counters = RequestParser(), DocumentReader(), Counters(connection)
    for seq, digests in sorted(heirs.items()):
        node = graph.node_at(connection, seq)
        request = parser.parse(dialect_named(node.dialect), documents.read(connection, node.layout), path="")
        one = NewAttempt(
            node.key,
            node.id,
            node.parent_id,
            node.created_us,
            request,
            AttemptMeta(id="-", started_us=0),
            CompressedBody(),
        )
        passages.add_passages(connection, counters, list(request_passages(one, seq, digests)))
    counters.save()


def _blank_turns(connection: Connection, attempt_ids: list[str]) -> None:
    """A session keeps its numbering. An empty turn is never sent."""
    for session_id, record in removal.turns_from(connection, attempt_ids):
        turn = replace(space_records.decoded(record, space_records.ChatTurn), message="", reply="")
        spaces.add_turn(connection, session_id, turn.number, turn.attempt_id, dumps(turn))
        if turn.number == 1:
            space_records.put_session(
                connection, replace(space_records.session_named(connection, session_id), title=None)
            )


def _node_files(connection: Connection, folder: Path) -> Iterator[tuple[str, Path]]:
    paths = list((folder / "nodes").glob("*.json"))
    known = graph.all_node_ids(connection) if paths else set()
    for path in paths:
        node_id = path.stem
        if node_id not in known:  # Named otherwise, it would bring its node back at the next opening.
            with suppress(InputError, ValueError):
                node_id = str(as_object(loads(read_text(path).encode(), MAX_DEPTH + 2)).get("id"))
        yield node_id, path


def _remove_node_files(connection: Connection, folder: Path, node_ids: Collection[str]) -> set[str]:
    found = [(node_id, path) for node_id, path in _node_files(connection, folder) if node_id in node_ids]
    for _, path in found:
        path.unlink(missing_ok=True)
    return {node_id for node_id, _ in found}
