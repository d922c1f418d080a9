"""Gathering a run's parts on the receiving side, and putting its packed file together again.

Parts wait in the database, so a transfer goes on after a restart, and through any server of a team.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO

import msgspec

from forkmind.errors import ForkMindError, InputError, TooLargeError
from forkmind.history.clock import now_us
from forkmind.history.files.container import RecordWriter, check_container, read_records
from forkmind.history.records import RunRecord, decode_record
from forkmind.store import by_digest, graph, other_calls, run_data, run_inputs, runs, staged_parts
from forkmind.store.database import Connection, Database
from forkmind.store.packing import unpack
from forkmind.store.rows import storable
from forkmind.sync.parts import REFERRING_KINDS, PieceReference, decode_reference, digest_of

MAX_STAGED_BYTES = 8 << 30  # Of all unfinished transfers, as stored.
MAX_RUN_BYTES = 16 << 30  # Unpacked.
MAX_PIECES = 2_000_000


class _NodeKey(msgspec.Struct):
    """All that is read of an index's `node` record."""

    key: str


class PartsGoneError(ForkMindError):
    """What a transfer relied on was removed before the run could be put together."""

    http_status = 409
    title = "parts gone"

    def __init__(self) -> None:
        super().__init__("Nothing was stored, since some parts of the run were removed meanwhile. Try again.")


def stage(database: Database, run_id: str, parts: Iterable[bytes]) -> None:
    """Keep parts until their run is stored, or for a day."""
    parts_by_digest = {digest_of(part): part for part in parts}
    with database.write() as connection:
        staged_parts.remove_expired(connection, now_us())
        staged_parts.add(connection, run_id, parts_by_digest, now_us())
        if staged_parts.stored_bytes(connection) > MAX_STAGED_BYTES:
            raise TooLargeError(
                f"Unfinished pushes and pulls would take more than the limit of {MAX_STAGED_BYTES >> 30} GiB. "
                "Leave the run's files out, or try again tomorrow, when older ones have been dropped.",
                options=("no_files",),
            )


class Assembly:
    """An index, and the places where this store has what it refers to."""

    def __init__(self, connection: Connection, run_id: str, index: IO[bytes]) -> None:
        check_container(index)
        self._connection = connection
        self._run_id = run_id
        self._index = index
        self._references: dict[bytes, PieceReference] = {}  # By digest.
        # By digest, how to read a body. The store does not keep those by digest, so only likely ones are looked at.
        self._bodies: dict[bytes, Callable[[], bytes | None]] = {}
        for kind, data in read_records(index):
            if kind in REFERRING_KINDS:
                self._add_reference(decode_reference(data))
        for read in self._likely_bodies():
            digest = digest_of(read() or b"")
            if digest in self._references:
                self._bodies[digest] = read

    def missing_parts(self) -> list[bytes]:
        """The digests of the parts that are neither stored nor staged."""
        stored = by_digest.stored_among(self._connection, self._references.keys()) | self._bodies.keys()
        staged = staged_parts.digests_of_run(self._connection, self._run_id)
        lacking = [reference for digest, reference in self._references.items() if digest not in stored]
        return list(dict.fromkeys(part for reference in lacking for part in reference.parts if part not in staged))

    def write_packed(self, out: IO[bytes]) -> None:
        """Write the packed file that the index was made from."""
        writer = RecordWriter(out)
        size = 0
        for kind, indexed in read_records(self._index):
            data = self._read(decode_reference(indexed)) if kind in REFERRING_KINDS else indexed
            size += len(data)
            if size > MAX_RUN_BYTES:
                raise TooLargeError(f"it is over the limit of {MAX_RUN_BYTES >> 30} GiB. Share it as a file")
            writer.write(kind, data)
        writer.finish()

    def _add_reference(self, reference: PieceReference) -> None:
        if len(self._references) == MAX_PIECES:
            raise TooLargeError(f"it is over the limit of {MAX_PIECES:,} pieces. Share it as a file")
        self._references[reference.digest] = reference

    def _read(self, reference: PieceReference) -> bytes:
        if reference.digest in self._bodies:
            data = self._bodies[reference.digest]()
        else:
            data = by_digest.read(self._connection, reference.digest)
        if data is None:
            data = b"".join(map(self._read_staged, reference.parts))
        if digest_of(data) != reference.digest:
            raise InputError("one of its pieces does not match its digest. Run `forkmind verify` on both sides")
        return data

    def _read_staged(self, digest: bytes) -> bytes:
        part = staged_parts.read(self._connection, self._run_id, digest)
        if part is None:
            raise PartsGoneError
        return part

    def _likely_bodies(self) -> Iterator[Callable[[], bytes | None]]:
        """The responses to the same requests, and the other calls and the input of a run like this one."""
        for kind, data in read_records(self._index):
            try:
                if kind == "node":
                    yield from self._responses_of(msgspec.msgpack.decode(data, type=_NodeKey).key)
                elif kind == "run":
                    yield from self._bodies_of_similar_run(decode_record(data, RunRecord))
            except (ValueError, RecursionError) as error:
                raise InputError(f"its index has a {kind} that is not valid ({error})") from error

    def _responses_of(self, node_key: str) -> Iterator[Callable[[], bytes | None]]:
        for node_seq in graph.node_seqs(self._connection, [storable(node_key)]).values():
            for attempt in graph.attempts_of(self._connection, node_seq):
                yield partial(self._read_response, attempt.seq)

    def _read_response(self, attempt_seq: int) -> bytes | None:
        attempt = graph.attempt_at(self._connection, attempt_seq)
        return unpack(attempt.body) if attempt else None

    def _bodies_of_similar_run(self, run: RunRecord) -> Iterator[Callable[[], bytes | None]]:
        similar_ids = {run.rerun_of} if run.rerun_of else set()
        if run.name and (namesake := runs.newest_run_named(self._connection, storable(run.name))):
            similar_ids.add(decode_record(namesake, RunRecord).id)
        for run_id in similar_ids:
            yield partial(run_inputs.input_of, self._connection, run_id)
        for call in run_data.other_call_outlines(self._connection) if similar_ids else ():
            if call.run_id in similar_ids:
                yield from (partial(self._read_other_call, call.id, is_request) for is_request in (True, False))

    def _read_other_call(self, call_id: str, is_request: bool) -> bytes | None:
        packed = other_calls.packed_part(self._connection, call_id, "request" if is_request else "body")
        return None if packed is None else unpack(packed)
