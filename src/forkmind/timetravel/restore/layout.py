"""Decides what each path of a copy holds: today's file, the recorded one, or a merge of the two."""

import hashlib
import os
import stat
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from forkmind.history.workspace.contents import read_content
from forkmind.history.workspace.reading import PathChange
from forkmind.history.workspace.records import Entry, Tree, digest_of
from forkmind.store.database import Connection
from forkmind.timetravel.restore.folders import list_entries
from forkmind.timetravel.restore.git import CopyGit

_LISTED_PATHS = 8


@dataclass(frozen=True, kw_only=True)
class MergedFile:
    """A file with the user's change, and without the run's."""

    content: bytes
    mode: int


# An `Entry` is written from the store. A `stat_result` stands for what today's folder has at that path.
PathSource = Entry | MergedFile | os.stat_result


@dataclass(kw_only=True)
class CopyLayout:
    """The source of each path of a copy, and what the user should know of it. The top `.git` is not among them."""

    sources: dict[str, PathSource] = field(default_factory=dict)
    unopened: set[str] = field(default_factory=set)  # Today's ignored folders, whose contents are not in `sources`.
    notes: list[str] = field(default_factory=list)

    def note_paths(self, text: str, paths: Collection[str]) -> None:
        if not paths:
            return
        listed = ", ".join(sorted(paths)[:_LISTED_PATHS])
        more = f" and {len(paths) - _LISTED_PATHS} more" if len(paths) > _LISTED_PATHS else ""
        self.notes.append(f"{text}: {listed}{more}.")


def is_folder(source: PathSource | None) -> bool:
    if isinstance(source, os.stat_result):
        return stat.S_ISDIR(source.st_mode)
    return isinstance(source, Entry) and source.kind == "folder"


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def as_it_is(today: Path, store: Path, ignored: Collection[str]) -> CopyLayout:
    """Today's folder, unchanged."""
    listing = list_entries(today, store, unopened={*ignored, ".git"})
    listing.pop(".git", None)
    unopened = {path for path in ignored if is_folder(listing.get(path))}
    return CopyLayout(sources={"": today.stat(), **listing}, unopened=unopened)


def as_at_start(start: Tree, today: Path | None) -> CopyLayout:
    """The recorded tree. What was not stored comes from today's folder, if that has it."""
    layout = CopyLayout()
    missing = []
    for path, entry in start.items():
        if entry.kind != "omitted":
            layout.sources[path] = entry
        elif today and (status := _status_within(today, path)):
            layout.sources[path] = status
            if is_folder(status):
                layout.unopened.add(path)
        else:
            missing.append(path)
    layout.note_paths("These were not stored, and are not in today's folder, so the copy lacks them", missing)
    return layout


def _status_within(folder: Path, path: str) -> os.stat_result | None:
    """The status of a file, a folder or a link, unless the way to it leads through a link."""
    parent = (folder / path).parent
    try:
        status = (folder / path).lstat()
    except OSError:
        return None
    can_be_copied = stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK)
    return status if can_be_copied and parent.resolve() == parent else None


def with_changes_undone(
    connection: Connection,
    start: Tree,
    changes: list[PathChange],
    *,
    ended_us: int | None,
    today: Path,
    store: Path,
    git: CopyGit,
) -> CopyLayout:
    """Today's folder without the run's changes. Where the user's change cannot be kept, the file is as at the start."""
    ignored = {path for path, entry in start.items() if entry.kind == "omitted"}
    made_ignored = {change.path for change in changes if change.before is None and _is_omitted(change.after)}
    layout = as_it_is(today, store, ignored | made_ignored)
    layout.unopened -= made_ignored
    undoing = _Undoing(
        connection=connection, git=git, start=start, ended_us=ended_us, today=today, sources=layout.sources
    )
    for change in changes:
        undoing.undo(change)
    undoing.remove_emptied_folders()
    undoing.drop_orphans()
    layout.note_paths("You and the run both changed these, and the copy has only your change", undoing.merged)
    layout.note_paths(
        "You and the run both changed these, and the changes could not be told apart. "
        "The copy has them as before the run, without your change",
        undoing.conflicts,
    )
    layout.note_paths("The run removed these, which were not stored, so the copy lacks them", undoing.lost)
    return layout


def _is_omitted(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "omitted"


def _identity(entry: Entry | None) -> tuple[str, bytes | None] | None:
    """What is compared of an entry: its kind and its content."""
    return (entry.kind, entry.digest) if entry else None


@dataclass(kw_only=True)
class _Undoing:
    """Takes a run's changes out of `sources`, which begin as today's folder. Parents must come first."""

    connection: Connection
    git: CopyGit
    start: Mapping[str, Entry]
    ended_us: int | None
    today: Path
    sources: dict[str, PathSource]
    merged: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    _made_folders: list[str] = field(default_factory=list)

    def undo(self, change: PathChange) -> None:
        path, before, after = change.path, change.before, change.after
        if _is_omitted(before):
            if path not in self.sources:
                self.lost.append(path)
            return
        if _is_omitted(after):
            if self._was_written_since(path):
                self.conflicts.append(path)
            self._put(path, before)
            return
        now = self._entry_today(path)
        if _identity(now) in (_identity(before), _identity(after)):
            self._take_back(change, now)
        elif _identity(before) == _identity(after):
            return  # The run only touched it, so the user's version stands.
        elif after is None and now and before and now.kind == before.kind and self._was_written_since(path):
            return  # The user has brought back what the run removed, and changed it.
        elif merged := self._merge(change, now):
            self.sources[path] = merged
            self.merged.append(path)
        else:
            self._put(path, before)
            self.conflicts.append(path)

    def remove_emptied_folders(self) -> None:
        """Remove the folders that the run made, but for those in which the user has since put something."""
        made = set(self._made_folders)
        for path in self.sources.keys() - made:
            while (path := parent_of(path)) in made:
                made.remove(path)
        for path in made:
            del self.sources[path]

    def drop_orphans(self) -> None:
        """Give up what the user has put in a folder that was a file or a link before the run."""
        for path in [path for path in self.sources if path and not is_folder(self.sources.get(parent_of(path)))]:
            del self.sources[path]
            self.conflicts.append(path)

    def _was_written_since(self, path: str) -> bool:
        """Whether today's file is newer than the run. That is all there is to go by if the run left no content."""
        status = self.sources.get(path)
        if not isinstance(status, os.stat_result) or is_folder(status) or self.ended_us is None:
            return False
        return status.st_mtime_ns // 1000 > self.ended_us

    def _take_back(self, change: PathChange, now: Entry | None) -> None:
        """Undo a change whose content the user has left alone. A mode that the user has set stays."""
        before, after = change.before, change.after
        if before is None and now and now.kind == "folder":
            self._made_folders.append(change.path)
            return
        if before and after and now and before.kind == after.kind == "file" and now.mode != after.mode:
            before = Entry(kind="file", mode=now.mode, mtime_ns=before.mtime_ns, size=before.size, digest=before.digest)
        self._put(change.path, before)

    def _put(self, path: str, entry: Entry | None) -> None:
        if entry is None:
            self.sources.pop(path, None)
            return
        self.sources[path] = entry
        parent = parent_of(path)
        if not is_folder(self.sources.get(parent)):
            self._put(parent, self.start.get(parent))

    def _entry_today(self, path: str) -> Entry | None:
        status = self.sources.get(path)
        if not isinstance(status, os.stat_result):
            return None
        if stat.S_ISDIR(status.st_mode):
            return Entry(kind="folder")
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(os.fsencode(self.today / path))  # noqa: PTH115  A Path would tidy it.
            return Entry(kind="link", digest=digest_of(target))
        with (self.today / path).open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").digest()
        return Entry(kind="file", mode=stat.S_IMODE(status.st_mode), digest=digest)

    def _merge(self, change: PathChange, now: Entry | None) -> MergedFile | None:
        """Apply what the user did after the run to the file as it was before the run."""
        before, after = change.before, change.after
        if not (before and before.digest and after and after.digest and now):
            return None
        if {before.kind, after.kind, now.kind} != {"file"}:
            return None
        content = self.git.merge_texts(
            base=read_content(self.connection, after.digest),
            ours=(self.today / change.path).read_bytes(),
            theirs=read_content(self.connection, before.digest),
        )
        if content is None:
            return None
        return MergedFile(content=content, mode=before.mode if now.mode == after.mode else now.mode)
