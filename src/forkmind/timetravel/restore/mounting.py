"""Finds the mounts that show a copy at the original path, by trying them."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from forkmind.mounts import Alias, MountView, Overlay, command_in
from forkmind.timetravel.restore.folders import why_trial_fails
from forkmind.timetravel.restore.repository import repository_around

# A smaller ignored folder is copied, since an overlay changes what `ls -l` says of a folder.
_HEAVY_ENTRIES = 300
_HEAVY_BYTES = 20 * 1024 * 1024
_MAX_OVERLAYS = 100  # They are all named in one argument of a command.


def try_mounts(
    copy: Path, originals: list[Path], cwd: Path, *, unfilled: Mapping[Path, Path], aliases: list[Alias], scratch: Path
) -> tuple[MountView | None, str | None]:
    """The mounts that work here, or else why none do.

    `unfilled` has the copy's empty folders, each with the original that it is to show. The heavy ones get an overlay,
    whose changes go into that empty folder.
    """
    if any(original == original.parent for original in originals):
        return None, "the root folder cannot be covered"
    heavy = [(folder, original) for folder, original in unfilled.items() if _is_heavy(original)]
    layers = [(original, folder, folder) for folder, original in heavy[:_MAX_OVERLAYS]]
    outer = None if (copy / ".git").exists() else repository_around(originals[-1].parent)
    if outer:
        layers.append((outer, scratch / "outer", outer))
    overlays = []
    for number, (lower, upper, target) in enumerate(layers):
        work = scratch / str(number)
        work.mkdir(parents=True)
        upper.mkdir(exist_ok=True)
        overlays.append(Overlay(lower=str(lower), upper=str(upper), work=str(work), target=str(target)))

    view = MountView(
        source=str(copy),
        overlays=overlays,
        aliases=aliases,
        targets=[str(original) for original in originals],
        scaffold=str(scratch / "scaffold"),
        cwd=os.sep,
    )
    reason = why_trial_fails(command_in(view, []))
    if reason and overlays and not outer:  # Heavy folders can be copied, but only an overlay shields that repository.
        view["overlays"] = []
        reason = why_trial_fails(command_in(view, []))
    if reason:
        return None, f"it could not be mounted there ({reason})"
    view["cwd"] = str(cwd)
    return view, None


def _is_heavy(folder: Path) -> bool:
    entries = 0
    size = 0
    for parent, folders, files in os.walk(folder):
        entries += len(folders) + len(files)
        if entries > _HEAVY_ENTRIES:
            return True
        with suppress(OSError):
            size += sum(Path(parent, name).lstat().st_size for name in files)
    return size > _HEAVY_BYTES
