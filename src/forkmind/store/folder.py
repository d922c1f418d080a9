"""The `.forkmind/` folder and its format version."""

import json
import re
import secrets
from pathlib import Path

from forkmind.errors import InputError, StoreError
from forkmind.files import read_text, write_atomically
from forkmind.settings import STORE_NAME

FORMAT_VERSION = 1
IN_FLIGHT = "in-flight"  # Its files quote prompts, and their owners write them anew while they live.

_GITIGNORE = b"""\
# History holds prompts and stays out of git. Tests and settings are made to be committed.
/*
!/.gitignore
!/config.toml
!/regressions/
!/trajectories/
!/recordings/
"""
# For a folder that holds other things too, which `/*` would hide from git.
_OWN_ENTRIES = (
    "history.db*",
    "store.json",
    "spool/",
    f"{IN_FLIGHT}/",
    "nodes/",
    "runs/",
    "live/",
    "results/",
    "contexts/",
    "contexts.lock",
    "offloads/",
    "tombstones.json",
    "replicas.json",
)


def newer_version(what: object) -> StoreError:
    return StoreError(f"{what} was written by a newer ForkMind, and is left untouched. Upgrade ForkMind to open it.")


def check_format(folder: Path) -> None:
    """Raise unless this version can open the store. A folder with no store in it passes."""
    path = folder / "store.json"
    if not path.exists():
        return
    try:
        newer = json.loads(read_text(path))["formatVersion"] > FORMAT_VERSION
    except (InputError, ValueError, KeyError, TypeError) as error:
        raise StoreError(
            f"Cannot read the format version in {path}, so the store is left untouched. "
            "Restore that file from a backup, or upgrade ForkMind if a newer one wrote it."
        ) from error
    if newer:
        raise newer_version(folder)


def store_id(folder: Path) -> str | None:
    """The store's random id. None until the first write."""
    path = folder / "store.json"
    if not path.exists():
        return None
    check_format(folder)
    identifier = str(json.loads(read_text(path)).get("id"))
    if not re.fullmatch("[0-9a-f]{32}", identifier):
        raise StoreError(f"{path} has lost its `id`. Restore that file from a backup, or delete it to get a new id.")
    return identifier


def create_folder(folder: Path) -> None:
    """Make the folder, and add the files that it lacks. Those that exist, npm ForkMind's among them, stay as they
    are.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    identity = json.dumps({"formatVersion": FORMAT_VERSION, "id": secrets.token_hex(16)}, indent=2)
    if not (folder / ".gitignore").exists():
        is_ours = folder.name == STORE_NAME or not any(folder.iterdir())
        ignored = _GITIGNORE if is_ours else "".join(f"/{entry}\n" for entry in _OWN_ENTRIES).encode()
        write_atomically(folder / ".gitignore", ignored, replace=False)
    if not (folder / "store.json").exists():
        write_atomically(folder / "store.json", f"{identity}\n".encode(), replace=False)
