"""Storing a run whose parts have all arrived. It is checked as a shared file is, and stored whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from msgspec.structs import replace

from forkmind.access.authors import by_author
from forkmind.errors import ForbiddenError, ForkMindError, InputError
from forkmind.history.clock import now_us
from forkmind.history.files.importing import store_received
from forkmind.history.files.packfile import PackReader, PackRecord
from forkmind.history.records import RunRecord
from forkmind.store import removals, staged_parts
from forkmind.store.database import Database
from forkmind.sync.messages import MAX_DIGESTS, Arrival, PushEnd, PushProgress, Wanted
from forkmind.sync.offers import offer_of_records, wanted_part
from forkmind.sync.parts import scratch_file
from forkmind.sync.screening import Terms, screen
from forkmind.sync.staging import Assembly, PartsGoneError


class RemovedRunError(ForkMindError):
    """The receiving store has removed the run."""

    http_status = 409
    title = "run removed"

    def __init__(self, run_id: str, *, is_push: bool) -> None:
        place = "the server" if is_push else "this store"
        who = "An admin" if is_push else "You"
        super().__init__(
            f"Run {run_id}, or each of its steps, was removed from {place}, so all of it is left out. "
            f"{who} can force it back.",
            options=("force",),
        )


def finish_push(database: Database, end: PushEnd, terms: Terms) -> PushProgress:
    """Store a pushed run, or else name the parts that must come first. Its index comes as parts too."""
    with scratch_file() as index:
        with database.read() as connection:
            staged = staged_parts.digests_of_run(connection, end.run)
            if missing := [digest for digest in end.index if digest not in staged]:
                return PushProgress(missing=missing)
            for digest in end.index:
                part = staged_parts.read(connection, end.run, digest)
                if part is None:
                    raise PartsGoneError
                index.write(part)
        if missing := missing_parts(database, end.run, index):
            return PushProgress(missing=missing)
        return PushProgress(arrival=store_run(database, end.run, index, terms))


def missing_parts(database: Database, run_id: str, index: IO[bytes]) -> list[bytes]:
    """The digests of the parts that the store still lacks, or as many as fit in a message."""
    with _refusing(database, run_id), database.read() as connection:
        return Assembly(connection, run_id, index).missing_parts()[:MAX_DIGESTS]


def store_run(database: Database, run_id: str, index: IO[bytes], terms: Terms) -> Arrival:
    """Put the packed file together, check it, and store what this store takes of it."""
    with scratch_file() as packed, scratch_file() as for_pieces, scratch_file() as for_contents:
        with _refusing(database, run_id):
            with database.read() as connection:
                Assembly(connection, run_id, index).write_packed(packed)
            pack = PackReader(packed, for_pieces=for_pieces, for_contents=for_contents)
            if pack.unknown_kinds:
                raise InputError("it has kinds of record that are unknown here. Upgrade the ForkMind that receives it")
            offer = offer_of_records(run_id, (record for record, _ in pack.records()))

        # The sender's first answer is not relied on: a removal may have come since, or the sender may ignore it.
        with _refusing(database, run_id), database.write() as connection:
            answer = screen(connection, offer, terms)
            if answer.is_refused:
                raise RemovedRunError(run_id, is_push=terms.is_push)
            returning = removals.among(connection, "attempt", answer.wanted.attempts)
            added = store_received(connection, _admitted(pack, answer.wanted, terms), returning=returning)
            staged_parts.remove_of_runs(connection, [run_id])
            staged_parts.remove_expired(connection, now_us())
    return Arrival(added=added, removed=answer.removed)


def _admitted(pack: PackReader, wanted: Wanted, terms: Terms) -> Iterator[tuple[PackRecord, int]]:
    """What is pushed has the token's user as its author, whatever it says. What is pulled keeps the server's."""
    pusher = terms.user.name if terms.user else None
    for record, size in pack.records():
        if isinstance(record, RunRecord) and not wanted.record:  # It is here already, and this sender cannot change it.
            yield replace(record, ended_us=None, exit_code=None, ignore=[], ignore_fields=[]), size
        elif part := wanted_part(record, wanted):
            yield by_author(part, pusher) if terms.is_push else part, size


@contextmanager
def _refusing(database: Database, run_id: str) -> Iterator[None]:
    """Make a sentence of the reason why a run is refused, and drop its staged parts, since it would be again."""
    try:
        yield
    except ForbiddenError:
        raise  # An admin can go on from here.
    except (InputError, RemovedRunError) as error:
        with database.write() as connection:
            staged_parts.remove_of_runs(connection, [run_id])
        if isinstance(error, RemovedRunError):
            raise
        raise type(error)(f"Nothing of run {run_id} was stored: {error}.") from error
