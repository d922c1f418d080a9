"""Writes a planned share as a packed file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from io import BufferedReader
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from msgspec.structs import asdict

from forkmind.capsules.sealed_files import is_sealed, sealing
from forkmind.errors import InputError, TooLargeError
from forkmind.history.files.container import is_packed, read_records
from forkmind.history.files.importing import import_path
from forkmind.history.files.packfile import PackWriter
from forkmind.sharing.models import Shared
from forkmind.sharing.output import output_file
from forkmind.sharing.plan import SharePlan
from forkmind.store.database import Database


def write_shared(plan: SharePlan, out: IO[bytes], passphrase: str | None = None) -> None:
    """Write the packed file to a stream. If that fails midway, no import takes what was written."""
    with nullcontext(out) if passphrase is None else sealing(out, passphrase) as stream:
        writer = PackWriter(stream)
        try:
            for record in plan.records():
                writer.add(record)
        except TooLargeError as error:
            raise TooLargeError(f"Run {plan.listing.run} cannot be shared: {error}.") from error
        writer.finish()


def share_packed(plan: SharePlan, target: Path, passphrase: str | None = None) -> Shared:
    with output_file(target, is_shared_file) as out:
        write_shared(plan, out, passphrase)
        size_bytes = out.tell()
    return Shared(**asdict(plan.listing), path=str(target), size_bytes=size_bytes, encrypted=passphrase is not None)


def is_shared_file(stream: BufferedReader) -> bool:
    """Whether a file holds one run. An export of a whole history may be someone's only copy."""
    if is_sealed(stream):
        return True
    if not is_packed(stream):
        return False
    kinds: Counter[str] = Counter()
    try:
        for kind, _ in read_records(stream):
            kinds[kind] += 1
            if kinds["run"] != 1 or kind in ("space", "session"):
                return False
    except InputError:
        return False
    return kinds["run"] == 1


@contextmanager
def as_store(plan: SharePlan) -> Iterator[Database]:
    """A temporary store that holds just what is shared."""
    with TemporaryDirectory(prefix="forkmind-") as folder, closing(Database(Path(folder, "store"))) as database:
        packed = Path(folder, "run.forkmind")
        with packed.open("wb") as out:
            write_shared(plan, out)
        import_path(database, packed, trust=True)
        yield database
