"""Push and pull, as the user's side carries them out."""

from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from forkmind.errors import ForbiddenError, ForkMindError, InputError, TooLargeError
from forkmind.history.files.receiving import ReceivedRuns
from forkmind.history.models import Model
from forkmind.settings import Settings
from forkmind.sharing.selection import RunSelection
from forkmind.store.database import Database
from forkmind.sync.arrival import RemovedRunError, missing_parts, store_run
from forkmind.sync.client import TeamServer
from forkmind.sync.messages import (
    MAX_INDEX_PARTS,
    PART_BYTES,
    Arrival,
    Offer,
    OfferAnswer,
    PartsRequest,
    PullRequest,
    PushedParts,
    PushEnd,
    PushOffer,
    PushProgress,
    Wanted,
)
from forkmind.sync.offers import offer_of_selection
from forkmind.sync.parts import digest_of, in_batches, outgoing, scratch_file
from forkmind.sync.screening import Terms, screen
from forkmind.sync.staging import stage

_MAX_ROUNDS = 12  # Of asking for missing parts. A large run needs a few, and a removal meanwhile one more.


class SyncedRun(Model, frozen=True, kw_only=True):
    """What a push or a pull did."""

    run: str  # Its id, which is the same on both sides.
    url: str  # Of its page on the server.
    added: ReceivedRuns
    removed: str | None  # In words, what was left out because the receiving side had removed it.
    notes: list[str]
    bytes_sent: int  # Of the messages, without HTTP's headers.
    bytes_received: int


def check_may_push(server: TeamServer) -> None:
    if not server.status().may_push:
        raise ForbiddenError(f"A push to {server.url} needs the role member or admin. Ask an admin for another token.")


def push(
    settings: Settings, database: Database, server: TeamServer, selection: RunSelection, *, files: bool, force: bool
) -> SyncedRun:
    """Send the server what it lacks of a run. Call `check_may_push` first."""
    with database.read() as connection:
        offer = offer_of_selection(connection, selection, files=files)
    answer = server.ask("/api/sync/push/offer", PushOffer(offer=offer, force=force), OfferAnswer)
    if answer.is_refused:
        raise RemovedRunError(offer.run, is_push=True)
    answer.wanted.workspace &= files  # The server gets nothing that was not offered.

    def send() -> Arrival:
        with outgoing(settings, database, selection, answer.wanted) as packed:
            end = PushEnd(run=offer.run, index=[digest_of(part) for part in packed.index_parts()], force=force)
            for _ in range(_MAX_ROUNDS):
                progress = server.ask("/api/sync/push/finish", end, PushProgress)
                if progress.arrival:
                    return progress.arrival
                for batch in in_batches(packed.parts(progress.missing)):
                    server.ask("/api/sync/push/parts", PushedParts(run=offer.run, parts=batch), bool)
        raise ForkMindError(f"{server.url} keeps losing parts of the run, as a removal there makes it. Try again.")

    return _carry_out(server, offer, answer, send)


def pull(database: Database, server: TeamServer, ref: str, *, files: bool, force: bool) -> SyncedRun:
    """Fetch what this store lacks of a server's run. `ref` names the run there, or is its link."""
    ref = _without_link(server, ref)
    server.status()
    offer = server.ask("/api/sync/pull/offer", PullRequest(run=ref, files=files), Offer)
    terms = Terms(force=force)
    with database.read() as connection:
        answer = screen(connection, offer, terms)
    if answer.is_refused:
        raise RemovedRunError(offer.run, is_push=False)
    answer.wanted.workspace &= files
    return _carry_out(server, offer, answer, lambda: _fetch(database, server, answer.wanted, terms))


def _without_link(server: TeamServer, ref: str) -> str:
    """A link does not choose the server, or pasting one would send the token wherever it leads."""
    if not ref.isprintable():
        raise InputError(f"{ref!r} cannot name a run. Give its name, its id or its link.")
    if not ref.startswith(("http://", "https://")):
        return ref
    if not ref.startswith(server.link_to("")):
        raise InputError(
            f"That is no link to a run of {server.url}. If you trust its server with your token, name that server.",
            options=("server",),
        )
    return unquote(urlsplit(ref.removeprefix(server.url)).path.removeprefix("/runs/"))


def _fetch(database: Database, server: TeamServer, wanted: Wanted, terms: Terms) -> Arrival:
    with scratch_file() as index:
        for batch in server.batches("/api/sync/pull/index", wanted):
            index.writelines(batch)
            if index.tell() > MAX_INDEX_PARTS * PART_BYTES:
                raise TooLargeError("The run's index is over the limit of 1 GiB. Ask for the run as a file.")
        for _ in range(_MAX_ROUNDS):
            missing = missing_parts(database, wanted.run, index)
            if not missing:
                return store_run(database, wanted.run, index, terms)
            for batch in server.batches("/api/sync/pull/parts", PartsRequest(wanted=wanted, digests=missing)):
                stage(database, wanted.run, batch)
    raise ForkMindError(f"Nothing was stored, since {server.url} no longer has all parts of the run. Try again.")


def _carry_out(server: TeamServer, offer: Offer, answer: OfferAnswer, move: Callable[[], Arrival]) -> SyncedRun:
    """Move the run if anything of it is wanted, and report."""
    nothing = ReceivedRuns(nodes=0, attempts=0, runs=0, skipped=[], received=[])
    arrival = move() if answer.wanted.is_anything else Arrival(added=nothing, removed=None)
    return SyncedRun(
        run=offer.run,
        url=server.link_to(offer.run),
        added=arrival.added,
        removed=", ".join(filter(None, (answer.removed, arrival.removed))) or None,
        notes=answer.notes,
        bytes_sent=server.bytes_sent,
        bytes_received=server.bytes_received,
    )
