"""The two lists beside the capsules: `tombstones.json` and `replicas.json`."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from forkmind.capsules.durable import replace_private
from forkmind.capsules.models import ID_PATTERN
from forkmind.errors import InputError, StoreError
from forkmind.files import read_text
from forkmind.store.folder import newer_version
from forkmind.wire.jsontext import as_count, as_object, dumps, indent, loads


def _read(path: Path, *fields: str) -> list[str] | None:
    """None when it is damaged."""
    if not os.path.lexists(path):
        return []
    try:
        value = loads(read_text(path).encode())
    except (InputError, ValueError):
        return None
    if (as_count(as_object(value).get("formatVersion")) or 0) > 1:
        raise newer_version(path)
    names = next((value[field] for field in fields if field in as_object(value)), value)
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else None


def _write(path: Path, field: str, names: list[str]) -> None:
    replace_private(path, indent(dumps({"formatVersion": 1, field: names})) + b"\n")


def tombstones_in(folder: Path) -> set[str]:
    """A damaged list gives the ids that are left in it. The key folder has the rest."""
    if (names := _read(path := folder / "tombstones.json", "forgotten")) is None:
        with suppress(OSError):
            names = re.findall(f'"({ID_PATTERN})"', path.read_bytes().decode("latin-1"))
    return {one for one in names or [] if re.fullmatch(ID_PATTERN, one)}


def add_tombstones(folder: Path, ids: Iterable[str], *, mend: bool = False) -> None:
    """With `mend`, a damaged list is written again even when no id is new."""
    path, known = folder / "tombstones.json", tombstones_in(folder)
    if (new := set(ids) - known) or (mend and _read(path, "forgotten") is None):
        _write(path, "forgotten", sorted(known | new))


def replica_targets(store: Path) -> list[str]:
    if (targets := _read(path := store / "replicas.json", "targets", "replicas")) is None:
        raise StoreError(f"{path} is damaged. Restore it from a backup, or delete it and add the replicas again.")
    return targets


def set_replica_targets(store: Path, targets: list[str]) -> None:
    _write(store / "replicas.json", "targets", targets)
