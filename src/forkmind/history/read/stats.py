"""Totals for the whole store, or for the attempts that a filter selects."""

from forkmind.history.models import AuthorTotals, ModelTotals, Stats, Totals
from forkmind.history.read.listing import Where
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import listing, run_data, totals
from forkmind.store.authors import author_names
from forkmind.store.database import Connection, Database
from forkmind.store.listing import Filter

_MAX_MODELS = 100
_MAX_AUTHORS = 1000


def stats(database: Database, where: Where) -> Stats:
    with database.read() as connection:
        wanted = where.resolved(connection)
        by_model = totals.sums_by_model(connection, wanted, _MAX_MODELS)
        return Stats(
            **listing.sizes(connection),
            **run_data.sizes(connection),
            disk_bytes=database.engine.disk_bytes(),
            totals=Totals(*totals.sums(connection, wanted)),
            models=[ModelTotals(model, Totals(*sums)) for model, sums in by_model],
            authors=_totals_by_author(connection, wanted),
        )


def _totals_by_author(connection: Connection, wanted: Filter) -> list[AuthorTotals]:
    if not author_names(connection, limit=1):  # Most stores have none, and are spared another pass over their calls.
        return []
    by_author = totals.sums_by_author(connection, wanted, _MAX_AUTHORS)
    if all(author is None for author, _ in by_author):
        return []
    return [AuthorTotals(author, Totals(*sums)) for author, sums in by_author]


def authors(database: Database) -> list[str]:
    """The names that calls and runs can be filtered by."""
    with database.read() as connection:
        return author_names(connection, _MAX_AUTHORS)


def leaves_and_providers(database: Database) -> tuple[int, list[str]]:
    """How many nodes have no child, and the names of the providers that were called. Reads every attempt."""
    with database.read() as connection:
        names = {decode_record(meta, AttemptMeta).provider for meta in listing.all_sendings(connection)}
        return listing.leaf_count(connection), sorted(names - {""})
