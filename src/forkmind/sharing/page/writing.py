"""Plans a page, and writes it."""

import dataclasses
from io import BufferedReader
from pathlib import Path

from msgspec.structs import asdict

from forkmind.errors import InputError, TooLargeError
from forkmind.history.files.opening import require_history
from forkmind.settings import Settings
from forkmind.sharing.models import Shared, ShareOptions
from forkmind.sharing.output import output_file
from forkmind.sharing.packed import as_store
from forkmind.sharing.page.contents import page_data
from forkmind.sharing.page.document import GENERATOR_MARK, html_document
from forkmind.sharing.plan import SharePlan, plan_share
from forkmind.sharing.selection import select_run
from forkmind.store.database import Database

MAX_CALLS = 2000  # Each request is laid out whole, so the time grows with the square of a conversation's length.

_HEAD_BYTES = 1024


def has_page_name(target: Path) -> bool:
    return target.suffix.lower() in (".html", ".htm")


def check_no_passphrase(passphrase: str | None) -> None:
    if passphrase is not None:
        raise InputError("A page cannot be encrypted. Drop the passphrase, or write a .forkmind file.")


def plan_page(settings: Settings, database: Database, ref: str, options: ShareOptions) -> SharePlan:
    """As `plan_share`, for a run that is short enough for a page."""
    require_history(database)
    counts = select_run(database, ref).counts
    calls = counts.total() - counts["probe"]
    if calls > MAX_CALLS:
        raise TooLargeError(
            f"A page holds at most {MAX_CALLS:,} steps and forks, and this run has {calls:,}. "
            "Share it as a .forkmind file."
        )
    return plan_share(settings, database, ref, dataclasses.replace(options, as_page=True))


def render_page(plan: SharePlan) -> bytes:
    """The page is read from a store that holds only what is shared, so previews and findings are of masked text too."""
    with as_store(plan) as database:
        data = page_data(plan.settings, database, plan.listing.run, is_masked=plan.listing.redacted)
    return html_document(data)


def share_page(plan: SharePlan, target: Path) -> Shared:
    with output_file(target, is_shared_page) as out:
        size_bytes = out.write(render_page(plan))
    return Shared(**asdict(plan.listing), path=str(target), size_bytes=size_bytes, encrypted=False)


def is_shared_page(stream: BufferedReader) -> bool:
    return GENERATOR_MARK in stream.read(_HEAD_BYTES)
