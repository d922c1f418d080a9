"""Takes one run's snapshots: the whole tree at the start, and then what has changed."""

import logging
import os
from pathlib import Path

from forkmind.capture.workspace.scanning import Scan, Scanner
from forkmind.capture.workspace.steps import StepTimes
from forkmind.capture.workspace.walking import MAX_FILE_BYTES
from forkmind.history.workspace.reading import compare_trees
from forkmind.history.workspace.records import Delta, StoredChange
from forkmind.history.workspace.writing import ContentsRemovedError, newest_listing, save_delta, save_start
from forkmind.settings import STORE_NAME, Settings
from forkmind.store.database import Database

log = logging.getLogger("forkmind")


class Snapshots:
    """The snapshots of one run, taken one at a time. If one fails, the next has its changes."""

    def __init__(
        self, settings: Settings, database: Database, run_id: str, root: Path, *, stored_as: Path | None = None
    ) -> None:
        """`stored_as` is given if `root` is a temporary copy. It is the path that the copy stands for."""
        self._database = database
        self._run_id = run_id
        self._root = root
        self._stored_as = stored_as
        self._max_mib = settings.workspace.max_mib
        self._scanner = Scanner(settings, database, root)
        self._last = Scan()
        self._last_step = 0  # The step in which the last scan began.
        self._saved_records = 0
        self._changed_bytes = 0

    def take_start(self) -> None:
        try:
            self._save_start(self._scan_of_earlier_run())
        except ContentsRemovedError:
            self._save_start(Scan())
        if too_large := self._last.listing.too_large:
            others = f" and {len(too_large) - 1} more" if len(too_large) > 1 else ""
            log.warning("Files over %d MiB are not recorded: %r%s.", MAX_FILE_BYTES >> 20, min(too_large), others)

    def take_changes(self, steps: StepTimes, *, is_end: bool = False) -> None:
        """Once a run has written as much as a workspace may hold, only its end is still taken."""
        if self._changed_bytes > self._max_mib << 20 and not is_end:
            return
        try:
            self._save_changes(steps, is_end)
        except ContentsRemovedError:
            self._save_changes(steps, is_end)

    def _scan_of_earlier_run(self) -> Scan:
        if self._stored_as:
            return Scan()
        tree, stamps = newest_listing(self._database, self._root)
        return Scan(tree=tree, stamps=stamps)

    def _save_start(self, earlier: Scan) -> None:
        scan = self._scanner.scan(earlier, is_running=False)
        save_start(
            self._database,
            self._run_id,
            root=self._stored_as or self._root,
            tree=scan.tree,
            stamps={} if self._stored_as else scan.stamps,  # Without them, copies of one tree share its pages.
            repository=self._scanner.repository(),
            has_store=(self._root / STORE_NAME).is_dir(),
        )
        self._last = scan
        self._saved_records = 1

    def _save_changes(self, steps: StepTimes, is_end: bool) -> None:
        began_in_step = steps.current_step
        scan = self._scanner.scan(self._last, is_running=True)
        changes = []
        for change in compare_trees(self._last.tree, scan.tree):
            # What the last scan did not see came after it, whatever the file's time says.
            step = max(self._last_step, steps.step_at(_changed_at(scan, change.path)))
            changes.append(
                StoredChange(path=os.fsencode(change.path), step=step, before=change.before, after=change.after)
            )
        if changes or is_end:
            delta = Delta(changes=changes, is_end=is_end, repository=self._scanner.repository() if is_end else None)
            save_delta(self._database, self._run_id, self._saved_records, delta)
            self._saved_records += 1
        self._last = scan
        self._last_step = began_in_step
        self._changed_bytes += sum(change.after.size for change in changes if change.after)


def _changed_at(scan: Scan, path: str) -> int:
    """When a path last changed. For one that is gone or omitted, that is when its nearest folder did."""
    while path not in scan.listing.stats:
        path, _, _ = path.rpartition("/")
    stat = scan.listing.stats[path]
    return max(stat.st_ctime_ns, stat.st_mtime_ns) if os.name == "nt" else stat.st_ctime_ns  # There ctime is creation.
