"""Confirming the recorded command of someone else's run, before it first runs.

A confirmation is an empty file in the user's configuration folder, where no import, clone or teammate can put one. Its
name is a digest of the command and of what that command is given, so it does not cover files that arrive later.
"""

import hashlib
import shlex
from pathlib import Path
from typing import NamedTuple

from forkmind.errors import ForkMindError, InputError
from forkmind.history.read.runs import find_run
from forkmind.history.records import RunRecord
from forkmind.settings import Settings
from forkmind.store import run_inputs, workspaces
from forkmind.store.database import Database
from forkmind.wire.jsontext import dumps


class UnconfirmedCommand(NamedTuple):
    """A run whose command waits for the user's word, and the text that shows it to them."""

    run_id: str
    warning: str


def unconfirmed_command(settings: Settings, database: Database, run: str) -> UnconfirmedCommand | None:
    """None if the run's recorded command may be executed."""
    with database.read() as connection:
        recorded = find_run(connection, run)
    if not recorded.received or not recorded.command or _confirmation_file(settings, database, recorded).exists():
        return None
    lines = [
        f"Run {_visible(recorded.name or recorded.id)} is someone else's. Its command runs with your rights, "
        "and is not in a sandbox:",
        f"  {_visible(shlex.join(recorded.command))}",
    ]
    if destination := recorded.upstream or recorded.provider:
        lines.append(f"Unless you name a provider, its live calls go to {_visible(destination)}.")
    return UnconfirmedCommand(run_id=recorded.id, warning="\n".join(lines))


def require_confirmed(settings: Settings, database: Database, recorded: RunRecord) -> None:
    if unconfirmed := unconfirmed_command(settings, database, recorded.id):
        raise InputError(
            f"{unconfirmed.warning}\nNothing was run. Confirm that command on the command line, "
            "or with `confirm_command` in Python, or give a command of your own.",
            options=("yes",),
        )


def confirm_command(settings: Settings, database: Database, run: str) -> None:
    """Remember, for this user on this machine, that the run's recorded command may be executed."""
    with database.read() as connection:
        recorded = find_run(connection, run)
    if not recorded.received:
        return
    file = _confirmation_file(settings, database, recorded)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    except OSError as error:
        raise ForkMindError(
            f"The confirmation cannot be kept in {file.parent}: {error.strerror}. "
            "Make that folder writable, or set XDG_CONFIG_HOME."
        ) from error


def _confirmation_file(settings: Settings, database: Database, recorded: RunRecord) -> Path:
    with database.read() as connection:
        first_snapshot = b"".join(workspaces.snapshots_of_run(connection, recorded.id)[:1])
        piped_input = run_inputs.input_of(connection, recorded.id) or b""
    digest = hashlib.sha256()
    for part in (dumps([recorded.id, recorded.command, recorded.cwd]), first_snapshot, piped_input):
        digest.update(hashlib.sha256(part).digest())
    return settings.token_file.parent / "confirmed-commands" / digest.hexdigest()


def _visible(text: str) -> str:
    """The text on one line, with an escape for each character that a terminal would obey or would not show."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
