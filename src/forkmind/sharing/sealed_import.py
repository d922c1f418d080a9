"""Imports a shared file that is under a passphrase."""

from contextlib import nullcontext, suppress
from io import BufferedReader
from pathlib import Path

from forkmind.capsules.sealed_files import is_sealed, unsealed
from forkmind.errors import InputError
from forkmind.history.files.container import is_packed
from forkmind.history.files.importing import import_stream
from forkmind.history.models import Transfer
from forkmind.store.database import Database


def needs_passphrase(origin: Path | BufferedReader) -> bool:
    if not isinstance(origin, Path):
        return is_sealed(origin)
    with suppress(OSError):  # The import says why it cannot be read.
        if origin.is_file():
            with origin.open("rb") as stream:
                return is_sealed(stream)
    return False


def import_sealed(
    database: Database, origin: Path | BufferedReader, passphrase: str | None, *, trust: bool = False
) -> Transfer:
    """Decrypt all of the file, and then import it as any packed file."""
    name = str(origin) if isinstance(origin, Path) else "standard input"
    if passphrase is None:
        raise InputError(
            f"Nothing was imported from {name}, which is encrypted. Give its passphrase.", options=("passphrase",)
        )
    opened = origin.open("rb") if isinstance(origin, Path) else nullcontext(origin)
    with opened as stream, unsealed(stream, passphrase, name) as packed:
        if not is_packed(packed):  # Plain JSON would be taken on trust.
            raise InputError(f"Nothing was imported from {name}, which holds no packed file. Ask for it again.")
        return import_stream(database, packed, name, trust=trust)
