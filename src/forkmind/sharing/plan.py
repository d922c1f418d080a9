"""Plans a share: selects the run's parts, looks through them for secrets, and lists what goes in."""

from collections.abc import Iterator
from dataclasses import dataclass

from forkmind.history.files.opening import require_history
from forkmind.settings import Settings
from forkmind.sharing.findings import SecretFindings
from forkmind.sharing.key_files import key_files_near
from forkmind.sharing.known_secrets import KnownSecrets, known_secrets
from forkmind.sharing.listing import RecordTally, listing_of
from forkmind.sharing.masking import RecordMasker
from forkmind.sharing.models import ShareListing, ShareOptions
from forkmind.sharing.records import SharedRecord, selected_records
from forkmind.sharing.selection import RunSelection, select_run
from forkmind.store.database import Database


@dataclass(frozen=True, kw_only=True)
class SharePlan:
    """A run that is ready to be shared. Nothing is written yet."""

    settings: Settings
    database: Database
    options: ShareOptions
    selection: RunSelection
    findings: SecretFindings
    listing: ShareListing

    def records(self) -> Iterator[SharedRecord]:
        """What goes in, masked if that was asked for. Use each record before asking for the next."""
        masker = _masker(self.settings, self.selection, self.options, self.findings.known, self.findings)
        with self.database.read() as connection:
            for record in selected_records(connection, self.settings, self.selection, files=self.options.files):
                yield masker.masked(record) if self.listing.redacted else record


def plan_share(settings: Settings, database: Database, ref: str, options: ShareOptions | None = None) -> SharePlan:
    """Read all that would be shared of a run, and say what that is."""
    options = options or ShareOptions()
    require_history(database)
    selection = select_run(database, ref)
    known = known_secrets(settings, key_files_near(settings, database, selection.run))
    masker = _masker(settings, selection, options, known)
    tally = RecordTally()
    with database.read() as connection:
        for record in selected_records(connection, settings, selection, files=options.files):
            tally.add(record)
            masker.masked(record)
    naming = _masker(settings, selection, options, known, masker.findings).redactor
    return SharePlan(
        settings=settings,
        database=database,
        options=options,
        selection=selection,
        findings=masker.findings,
        listing=listing_of(selection, options, tally, masker, naming),
    )


def _masker(
    settings: Settings,
    selection: RunSelection,
    options: ShareOptions,
    known: KnownSecrets,
    earlier: SecretFindings | None = None,
) -> RecordMasker:
    return RecordMasker(selection, [*settings.redact, *options.patterns], SecretFindings(known), earlier)
