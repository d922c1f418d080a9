"""The `.forkmind/` folder and its format version."""

import json
import re
import secrets
from pathlib import Path

from forkmind.errors import InputError, StoreError
from forkmind.files import read_text, write_atomically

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


def newer_version(what: object) -> StoreError:
    return StoreError(f"{what} was written by a newer ForkMind, and is left untouched. Upgrade ForkMind to open it.")


def check_format(folder: Path) -> None:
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
    """None until the first write."""
    path = folder / "store.json"
    if not path.exists():
        return None
    check_format(folder)
    found = str(json.loads(read_text(path)).get("id"))
    if not re.fullmatch("[0-9a-f]{32}", found):
        raise StoreError(f"{path} has lost its `id`. Restore that file from a backup, or delete it to get a new id.")
    return found


def create_folder(folder: Path) -> None:
    """Add what is missing. Files that exist, npm ForkMind's among them, stay as they are."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    identity = json.dumps({"formatVersion": FORMAT_VERSION, "id": secrets.token_hex(16)}, indent=2)
    for name, content in (("store.json", f"{identity}\n".encode()), (".gitignore", _GITIGNORE)):
        if not (folder / name).exists():
            write_atomically(folder / name, content, replace=False)
