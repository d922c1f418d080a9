"""Makes a copy that is not at the original path lead to itself, in its links, its command and its environment."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from forkmind.timetravel.restore.folders import list_entries


def relocate_text(text: str, originals: Sequence[Path], copy: Path) -> str:
    """Replace each mention of an original folder, or of a path in it."""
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


def _relink(link: Path, target: str) -> None:
    folder = link.parent.stat()
    link.parent.chmod(folder.st_mode | 0o700)
    link.unlink()
    link.symlink_to(target)
    link.parent.chmod(folder.st_mode)
    os.utime(link.parent, ns=(folder.st_atime_ns, folder.st_mtime_ns))
