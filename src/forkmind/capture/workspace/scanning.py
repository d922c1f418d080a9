"""Scans a workspace into a tree, and stores the files that have changed since an earlier scan.

A file that is written while it is read may be stored half-written. Its stamp is from before the reading, so the next
scan reads it again.
"""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_IMODE, S_ISDIR

from forkmind.capture.workspace.git import Git
from forkmind.capture.workspace.storing import storable_time, store_files
from forkmind.capture.workspace.walking import Listing, Walker
from forkmind.history.workspace.records import OMITTED, Entry, Repository, Stamps, Tree
from forkmind.settings import Settings
from forkmind.store.database import Database

# A file system's clock moves in ticks, so a file that changed a moment ago can change again and keep its times.
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000  # Where times are whole seconds.


@dataclass(frozen=True, kw_only=True)
class Scan:
    """A workspace at one moment."""

    tree: Tree = field(default_factory=dict)
    stamps: Stamps = field(default_factory=dict)
    listing: Listing = field(default_factory=Listing)


class Scanner:
    """Scans one workspace, as often as asked."""

    def __init__(self, settings: Settings, database: Database, root: Path) -> None:
        self._database = database
        self._root = root
        self._git = Git(settings.env)
        self._walker = Walker(settings, self._git, root)

    def scan(self, earlier: Scan, *, is_running: bool) -> Scan:
        """Only files whose stamp differs from the earlier one are read. `is_running` says whether the program is."""
        started_ns = time.time_ns()
        listing = self._walker.walk()
        if is_running and (new_paths := listing.stats.keys() - earlier.listing.stats.keys()):
            self._walker.omit_newly_ignored(listing, new_paths)

        tree = dict.fromkeys(listing.omitted, OMITTED)
        stamps = {}
        unread = {}
        for path, stat in listing.stats.items():
            if S_ISDIR(stat.st_mode):
                tree[path] = Entry(kind="folder", mode=S_IMODE(stat.st_mode), mtime_ns=storable_time(stat.st_mtime_ns))
                continue
            stamp = hash((stat.st_ino, stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size))
            if earlier.stamps.get(path) == stamp:
                tree[path] = earlier.tree[path]
                stamps[path] = stamp
                continue
            unread[path] = stat
            if _has_settled(stat, started_ns):
                stamps[path] = stamp

        stored = store_files(self._database, self._root, unread)
        for path in unread:
            if stored.get(path, OMITTED) is OMITTED:  # It is tried again by the next scan.
                stamps.pop(path, None)
        return Scan(tree=tree | stored, stamps=stamps, listing=listing)

    def repository(self) -> Repository | None:
        """Store the state of the repository that the workspace is in, if it is in one."""
        top = self._git.usable_work_tree(self._root)
        if top is None:
            return None
        commit, branch = self._git.head(top)
        if top != self._root:
            return Repository(commit=commit, branch=branch)
        locations = dict(self._git.state_files(top))
        stored = store_files(self._database, top, {str(path): path.stat() for path in locations.values()})
        files = {os.fsencode(name): stored.get(str(path), OMITTED) for name, path in locations.items()}
        readable = {name: entry for name, entry in files.items() if entry.digest}
        return Repository(commit=commit, branch=branch, files=readable)


def _has_settled(stat: os.stat_result, now_ns: int) -> bool:
    """Whether any further change to the file would change its times."""
    tick_ns = _FINE_TICK_NS if stat.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    return max(stat.st_ctime_ns, stat.st_mtime_ns) + tick_ns < now_ns
