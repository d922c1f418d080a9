"""The two lists beside the capsules: forgotten ids in `tombstones.json`, and replicas' paths in `replicas.json`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from forkmind.capsules.durable import replace_private
from forkmind.capsules.models import ID_PATTERN
from forkmind.errors import InputError, StoreError
from forkmind.files import read_text
from forkmind.store.folder import newer_version
from forkmind.wire.jsontext import as_count, as_object, dumps, indent, loads

_FORMAT_VERSION = 1
_TOMBSTONES = "tombstones.json"
_REPLICAS = "replicas.json"


def tombstones_in(folder: Path) -> set[str]:
    """Return the forgotten ids. A damaged list gives those that are left in it; the key folder has the rest."""
    path = folder / _TOMBSTONES
    names = _read_list(path, "forgotten")
    if names is None:
        names = _salvage_ids(path)
    return {name for name in names if re.fullmatch(ID_PATTERN, name)}


def _salvage_ids(path: Path) -> list[str]:
    try:
        data = path.read_bytes()
    except OSError:
        return []
    quoted_id = f'"({ID_PATTERN})"'.encode()
    return [capsule_id.decode() for capsule_id in re.findall(quoted_id, data)]


def add_tombstones(folder: Path, ids: Iterable[str], *, mend: bool = False) -> None:
    """Add ids to the list. With `mend`, a damaged list is written again even when no id is new."""
    path = folder / _TOMBSTONES
    known_ids = tombstones_in(folder)
    new_ids = set(ids) - known_ids
    needs_mending = mend and _read_list(path, "forgotten") is None
    if new_ids or needs_mending:
        _write_list(path, "forgotten", sorted(known_ids | new_ids))


def replica_targets(store: Path) -> list[str]:
    """Return the paths of the replicas, as they are written in the list."""
    path = store / _REPLICAS
    targets = _read_list(path, "targets", "replicas")
    if targets is None:
        raise StoreError(f"{path} is damaged. Restore it from a backup, or delete it and add the replicas again.")
    return targets


def set_replica_targets(store: Path, targets: list[str]) -> None:
    _write_list(store / _REPLICAS, "targets", targets)


def _read_list(path: Path, *field_names: str) -> list[str] | None:
    """Return a file's list of texts, which stands alone or under one of these names. None means that it is damaged."""
    if not os.path.lexists(path):
        return []
    try:
        value = loads(read_text(path).encode())
    except (InputError, ValueError):
        return None
    fields = as_object(value)
    version = as_count(fields.get("formatVersion")) or 0
    if version > _FORMAT_VERSION:
        raise newer_version(path)
    for name in field_names:
        if name in fields:
            value = fields[name]
            break
    if isinstance(value, list) and all(isinstance(entry, str) for entry in value):
        return value
    return None


def _write_list(path: Path, field_name: str, entries: list[str]) -> None:
    data = dumps({"formatVersion": _FORMAT_VERSION, field_name: entries})
    replace_private(path, indent(data) + b"\n")
