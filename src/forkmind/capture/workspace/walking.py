"""Lists a workspace, and decides from names and sizes which of its paths may be stored. It reads no file."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISLNK, S_ISREG

from forkmind.capture.workspace.git import Git
from forkmind.capture.workspace.key_files import has_secret_name
from forkmind.errors import ForkMindError
from forkmind.settings import STORE_NAME, Settings

MAX_FILE_BYTES = 50 << 20
MAX_PATHS = 200_000


class WorkspaceTooLargeError(ForkMindError):
    """A workspace is past a limit."""


@dataclass(kw_only=True)
class Listing:
    """What one walk found. Paths are relative to the workspace."""

    stats: dict[str, os.stat_result] = field(default_factory=dict)  # Of files, links and folders.
    omitted: set[str] = field(default_factory=set)
    too_large: list[str] = field(default_factory=list)  # The files that are omitted for their size.
    repositories: list[str] = field(default_factory=list)  # The folders whose own ignore rules were applied.
    size: int = 0


class Walker:
    """Lists one workspace, as often as asked. Links are not followed."""

    def __init__(self, settings: Settings, git: Git, root: Path) -> None:
        self._git = git
        self._root = root
        self._max_mib = settings.workspace.max_mib
        self._unlisted = {".git", STORE_NAME, *self._inside(settings.store_dir)}
        self._private = self._inside(settings.key_dir, settings.token_file, settings.user_config)

    def _inside(self, *paths: Path) -> set[str]:
        real_paths = [path.resolve() for path in paths]
        return {path.relative_to(self._root).as_posix() for path in real_paths if self._root in path.parents}

    def walk(self) -> Listing:
        listing = Listing(repositories=[""])
        ignored = self._private | self._ignored_in("")
        folders = [""]
        while folders:
            folders += self._list_folder(folders.pop(), listing, ignored)
            if listing.size > self._max_mib << 20:
                raise WorkspaceTooLargeError(
                    f"{self._root} holds more than {self._max_mib} MiB. Add what is large to .gitignore, "
                    "or raise `max_mib` under [workspace] in config.toml."
                )
            if len(listing.stats) > MAX_PATHS:
                raise WorkspaceTooLargeError(
                    f"{self._root} holds more than {MAX_PATHS:,} files and folders. Add some of them to .gitignore."
                )
        return listing

    def omit_newly_ignored(self, listing: Listing, new_paths: Collection[str]) -> None:
        """Ask git again about these paths. It knew nothing of one that appeared while the walk was under way."""
        ignored = set().union(*(self._ignored_in(folder) for folder in listing.repositories))
        late = ignored.intersection(new_paths)
        if not late:
            return
        prefixes = tuple(f"{path}/" for path in late)
        kept = [path for path in listing.stats if path not in late and not path.startswith(prefixes)]
        listing.stats = {path: listing.stats[path] for path in kept}
        listing.omitted = late | {path for path in listing.omitted if not path.startswith(prefixes)}

    def _ignored_in(self, folder: str) -> set[str]:
        prefix = f"{folder}/" if folder else ""
        return {prefix + path for path in self._git.ignored(self._root / folder)}

    def _list_folder(self, folder: str, listing: Listing, ignored: set[str]) -> list[str]:
        """Add a folder to the listing with its files, and return its subfolders."""
        location = self._root / folder
        try:
            subfolders = self._list_children(folder, os.scandir(location), listing, ignored)
            # Only now, since the folder's time of change dates the deletion of any child that was not seen.
            listing.stats[folder] = location.lstat()
        except OSError as error:
            if not folder:
                raise
            if isinstance(error, FileNotFoundError):
                parent, _, _ = folder.rpartition("/")
                with suppress(OSError):
                    listing.stats[parent] = (self._root / parent).lstat()
            else:
                listing.omitted.add(folder)
            return []
        return subfolders

    def _list_children(
        self, folder: str, found: Iterable[os.DirEntry[str]], listing: Listing, ignored: set[str]
    ) -> list[str]:
        children = {child.name: child for child in found}
        if folder and ".git" in children:  # A submodule, or another repository: it has rules of its own.
            ignored |= self._ignored_in(folder)
            listing.repositories.append(folder)

        prefix = f"{folder}/" if folder else ""
        subfolders = []
        for name, child in children.items():
            path = prefix + name
            if path in self._unlisted:
                continue
            if path in ignored or name in (".git", STORE_NAME) or has_secret_name(name):
                listing.omitted.add(path)
            elif child.is_dir(follow_symlinks=False):
                subfolders.append(path)
            else:
                _list_file(path, child, listing)
        return subfolders


def _list_file(path: str, file: os.DirEntry[str], listing: Listing) -> None:
    try:
        stat = file.stat(follow_symlinks=False)
    except FileNotFoundError:
        return
    except OSError:
        listing.omitted.add(path)
        return
    if stat.st_size > MAX_FILE_BYTES:
        listing.omitted.add(path)
        listing.too_large.append(path)
    elif S_ISREG(stat.st_mode) or S_ISLNK(stat.st_mode):
        listing.stats[path] = stat
        listing.size += stat.st_size
    else:
        listing.omitted.add(path)
