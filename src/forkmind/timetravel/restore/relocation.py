"""Makes a copy that is not at the original path lead to itself, in its links, its command and its environment."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from forkmind.settings import STORE_NAME
from forkmind.timetravel.restore.folders import list_entries


def relocate_text(text: str, originals: Sequence[Path], copy: Path) -> str:
    """Replace each mention of an original folder, or of a path in it."""
    if not originals:
        return text
    longest_first = sorted(map(str, originals), key=len, reverse=True)
    folders = "|".join(map(re.escape, longest_first))
    return re.sub(rf"(?<![\w./-])(?:{folders})(?![\w.-])", lambda _: str(copy), text)


def relocate_links(originals: Sequence[Path], copy: Path) -> None:
    """Point links that would reach an original into the copy. Others that leave the copy keep their destination."""
    for path in list_entries(copy):
        link = copy / path
        if not link.is_symlink():
            continue
        target = link.readlink()
        stays_inside = not target.is_absolute() and Path(os.path.normpath(link.parent / target)).is_relative_to(copy)
        if stays_inside:
            continue
        as_before = (originals[0] / path).parent / target
        destination = Path(os.path.realpath(as_before))
        if original := next((folder for folder in originals if destination.is_relative_to(folder)), None):
            _relink(link, os.path.relpath(copy / destination.relative_to(original), link.parent))
        elif not target.is_absolute():
            _relink(link, str(destination))


def mirror_surroundings(anchor: Path, mirror: Path, *, workspace: Path, cwd: Path) -> Path:
    """Return a working folder that is like `cwd`, but from which the relative way to the workspace leads to its copy.

    `anchor` is above both, and `mirror` stands for it and holds the copy. All else there becomes a link to the real
    thing, but for repositories and stores.
    """
    on_the_way = {folder for folder in (*workspace.parents, cwd, *cwd.parents) if folder.is_relative_to(anchor)}
    on_the_way = {folder for folder in on_the_way if not folder.is_relative_to(workspace)}
    for folder in sorted(on_the_way):
        own_folder = mirror / folder.relative_to(anchor)
        own_folder.mkdir(exist_ok=True)
        with suppress(FileNotFoundError, PermissionError):
            for entry in folder.iterdir():
                if entry not in on_the_way and entry != workspace and entry.name not in (".git", STORE_NAME):
                    (own_folder / entry.name).symlink_to(entry)
    return mirror / cwd.relative_to(anchor)


def _relink(link: Path, target: str) -> None:
    folder = link.parent.stat()
    link.parent.chmod(folder.st_mode | 0o700)
    link.unlink()
    link.symlink_to(target)
    link.parent.chmod(folder.st_mode)
    os.utime(link.parent, ns=(folder.st_atime_ns, folder.st_mtime_ns))
