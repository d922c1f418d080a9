"""Totals for the whole store, or for the attempts that a filter selects."""

from forkmind.history.models import ModelTotals, Stats, Totals
from forkmind.history.read.listing import Where
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import listing, run_data
from forkmind.store.database import Database

_MAX_MODELS = 100


def stats(database: Database, where: Where) -> Stats:
    with database.read() as connection:
        wanted = where.resolved(connection)
        by_model = listing.sums_by_model(connection, wanted, _MAX_MODELS)
        return Stats(
            **listing.sizes(connection),
            **run_data.sizes(connection),
            disk_bytes=database.engine.disk_bytes(),
            totals=Totals(*listing.sums(connection, wanted)),
            models=[ModelTotals(model, Totals(*sums)) for model, sums in by_model],
        )


def leaves_and_providers(database: Database) -> tuple[int, list[str]]:
    """How many nodes have no child, and the names of the providers that were called. Reads every attempt."""
    with database.read() as connection:
        names = {decode_record(meta, AttemptMeta).provider for meta in listing.all_sendings(connection)}
        return listing.leaf_count(connection), sorted(names - {""})
