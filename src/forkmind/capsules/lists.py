"""The two lists beside the capsules: `tombstones.json` and `replicas.json`."""

import re
from collections.abc import Iterable
from pathlib import Path

from forkmind.capsules.durable import replace_private
from forkmind.capsules.models import ID_PATTERN
from forkmind.errors import InputError, StoreError
from forkmind.files import read_text
from forkmind.store.folder import newer_version
from forkmind.wire.jsontext import as_count, as_object, dumps, indent, loads


def _read(path: Path, *fields: str) -> list[str]:
    if not path.exists():
        return []
    try:
        value = loads(read_text(path).encode())
    except (InputError, ValueError):
        value = None
    if (as_count(as_object(value).get("formatVersion")) or 0) > 1:
        raise newer_version(path)
    names = next((value[field] for field in fields if field in as_object(value)), value)
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise StoreError(f'{path} is damaged. Restore it from a backup, or make it {{"{fields[0]}": [...]}} again.')
    return names


def _write(path: Path, field: str, names: list[str]) -> None:
    replace_private(path, indent(dumps({"formatVersion": 1, field: names})) + b"\n")


def tombstones_in(folder: Path) -> set[str]:
    return {one for one in _read(folder / "tombstones.json", "forgotten") if re.fullmatch(ID_PATTERN, one)}


def add_tombstones(folder: Path, ids: Iterable[str], *, mend: bool = False) -> None:
    """With `mend`, a damaged list is started again."""
    try:
        known = tombstones_in(folder)
    except StoreError:
        if not mend:
            raise
        known = set()
    if new := set(ids) - known:
        _write(folder / "tombstones.json", "forgotten", sorted(known | new))


def replica_targets(store: Path) -> list[str]:
    return _read(store / "replicas.json", "targets", "replicas")


def set_replica_targets(store: Path, targets: list[str]) -> None:
    _write(store / "replicas.json", "targets", targets)
