"""Whose name goes on what is stored. An author is the name of a named token, and anyone else is unknown."""

import logging
from dataclasses import replace
from typing import TypeVar, cast

from msgspec import structs

from forkmind.access.tokens import cookie_for, digest_of, holds_named_token, state_of, stored_tokens
from forkmind.errors import StoreError
from forkmind.history.files.nodefile import NodeFile
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import RunRecord
from forkmind.settings import Settings
from forkmind.store.database import Database

log = logging.getLogger("forkmind")

_Record = TypeVar("_Record")


def own_author(settings: Settings, database: Database) -> str | None:
    """The author of what this process stores directly: the user whose token FORKMIND_TOKEN is, in this database.

    A token that the database does not know is usually that of a team's server, and gives no author.
    """
    if not settings.token or not holds_named_token(settings.token):
        return None
    digest = digest_of(cookie_for(settings.token.strip()))
    try:
        rows = stored_tokens(database)
    except (StoreError, OSError) as error:  # Recording goes on without the store.
        log.warning("FORKMIND_TOKEN cannot be checked, so this is recorded without an author. %s", error)
        return None
    row = next((row for row in rows if row.digest == digest), None)
    if row is None:
        return None
    if state_of(row) != "active":
        log.warning("The token of %s is %s, so this is recorded without an author.", row.name, state_of(row))
        return None
    return row.name


def by_author(record: _Record, author: str | None) -> _Record:
    """A record of a packed file under this name, whatever name it came with. Other kinds stay as they are."""
    changed: object = record
    if isinstance(record, RunRecord):
        changed = structs.replace(record, author=author)
    elif isinstance(record, NewOtherCall):
        changed = replace(record, meta=structs.replace(record.meta, author=author))
    elif isinstance(record, NodeFile):
        attempts = [replace(attempt, meta=structs.replace(attempt.meta, author=author)) for attempt in record.attempts]
        changed = record._replace(attempts=attempts)
    return cast(_Record, changed)
