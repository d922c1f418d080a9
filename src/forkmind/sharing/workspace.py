"""A run's workspace as it is shared: without key files, and on request with other contents."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from forkmind.capture.workspace.key_files import has_secret_name, holds_private_key
from forkmind.errors import StoreError
from forkmind.history.files.run_data_file import WorkspaceFile
from forkmind.history.files.stored_run_data import read_workspace_file
from forkmind.history.workspace.records import (
    OMITTED,
    Delta,
    Entry,
    Page,
    Repository,
    Start,
    StoredChange,
    decode,
    digest_of,
)
from forkmind.store import workspaces
from forkmind.store.database import Connection


@dataclass(frozen=True, kw_only=True)
class Rewriting:
    """What becomes of a workspace's paths and contents."""

    keeps_path: Callable[[str], bool] = lambda path: True  # If not, even the name is left out.
    content: Callable[[str, bytes], bytes | None]  # Given a path too. With None, only the name is kept.
    text: Callable[[str], str] = str  # For the folder's own path and the branch's name.


def shared_workspace(connection: Connection, run_id: str) -> WorkspaceFile | None:
    """A run's snapshots, if it has any. Recording leaves key files out, but a run may have come from elsewhere."""
    records = workspaces.snapshots_of_run(connection, run_id)
    if not records:
        return None
    try:
        file, _ = read_workspace_file(connection, run_id, records)
    except ValueError as error:
        raise StoreError(
            f"The files of run {run_id} are damaged: {error}. Share it without them.", options=("no_files",)
        ) from error
    return rewritten(file, Rewriting(content=_unless_key_file))


def is_key_path(path: str) -> bool:
    return any(has_secret_name(name) for name in path.split("/"))


def _unless_key_file(path: str, content: bytes) -> bytes | None:
    is_git_state = path.startswith(".git/")  # A branch may be named like a key file.
    if holds_private_key(content) or (is_key_path(path) and not is_git_state):
        return None
    return content


def start_of(file: WorkspaceFile) -> Start:
    return decode(file.snapshots[0], Start)


def entries_of(file: WorkspaceFile) -> Iterator[tuple[str, Entry]]:
    """Every state that a path had, with the path. Those of git's own files start with `.git/`."""
    start = start_of(file)
    deltas = [decode(snapshot, Delta) for snapshot in file.snapshots[1:]]
    for digest in start.pages:
        page = decode(file.read_content(digest), Page)
        yield from zip(map(os.fsdecode, page.paths), page.entries, strict=True)
    for delta in deltas:
        for change in delta.changes:
            yield from ((os.fsdecode(change.path), side) for side in (change.before, change.after) if side)
    for repository in (start.repository, *(delta.repository for delta in deltas)):
        if repository:
            yield from ((_in_git(path), entry) for path, entry in repository.files.items())


def _in_git(path: bytes) -> str:
    return f".git/{os.fsdecode(path)}"


def rewritten(file: WorkspaceFile, rewriting: Rewriting) -> WorkspaceFile:
    """The workspace with each path and content rewritten. If nothing changes, it is the same byte for byte."""
    return _Rewriter(file, rewriting).workspace()


class _Rewriter:
    """Rewrites one workspace. A changed content is made again when it is read, since all may not fit in memory."""

    def __init__(self, file: WorkspaceFile, rewriting: Rewriting) -> None:
        self._file = file
        self._rewriting = rewriting
        self._entries: dict[tuple[str, Entry], Entry] = {}
        self._digests: set[bytes] = set()
        self._pages: dict[bytes, bytes] = {}  # By digest.
        self._made_from: dict[bytes, tuple[str, bytes]] = {}  # The path and the old digest, by the new digest.

    def workspace(self) -> WorkspaceFile:
        first, *later = self._file.snapshots
        snapshots = [self._start(decode(first, Start)), *(self._delta(decode(data, Delta)) for data in later)]
        return WorkspaceFile(
            run_id=self._file.run_id,
            snapshots=[msgspec.msgpack.encode(snapshot) for snapshot in snapshots],
            digests=self._digests | self._pages.keys(),
            read_content=self._read,
        )

    def _read(self, digest: bytes) -> bytes:
        if digest in self._pages:
            return self._pages[digest]
        if digest in self._made_from:
            path, old_digest = self._made_from[digest]
            return self._rewriting.content(path, self._file.read_content(old_digest)) or b""
        return self._file.read_content(digest)

    def _start(self, start: Start) -> Start:
        stored: list[Entry] = []
        for digest in start.pages:
            page = self._page(decode(self._file.read_content(digest), Page))
            if page.paths:
                data = msgspec.msgpack.encode(page)
                self._pages[digest_of(data)] = data
                stored += [entry for entry in page.entries if entry.digest]
        return replace(
            start,
            root=os.fsencode(self._rewriting.text(os.fsdecode(start.root))),
            pages=list(self._pages),
            files=len(stored),
            size=sum(entry.size for entry in stored),
            repository=self._repository(start.repository),
        )

    def _page(self, page: Page) -> Page:
        new = Page(paths=[], entries=[], stamps=[])
        for stored_path, entry, stamp in zip(page.paths, page.entries, page.stamps, strict=True):
            path = os.fsdecode(stored_path)
            if self._rewriting.keeps_path(path):
                new_entry = self._entry(path, entry)
                new.paths.append(stored_path)
                new.entries.append(new_entry)
                new.stamps.append(stamp if new_entry == entry else 0)  # A stamp vouches for the file on the disk.
        return new

    def _delta(self, delta: Delta) -> Delta:
        changes = []
        for change in delta.changes:
            path = os.fsdecode(change.path)
            if self._rewriting.keeps_path(path):
                before = self._entry(path, change.before) if change.before else None
                after = self._entry(path, change.after) if change.after else None
                changes.append(StoredChange(path=change.path, step=change.step, before=before, after=after))
        return replace(delta, changes=changes, repository=self._repository(delta.repository))

    def _repository(self, repository: Repository | None) -> Repository | None:
        if repository is None:
            return None
        files = {}
        for path, entry in repository.files.items():
            if self._rewriting.keeps_path(_in_git(path)):
                new_entry = self._entry(_in_git(path), entry)
                if new_entry != OMITTED or entry == OMITTED:
                    files[path] = new_entry
        branch = repository.branch and self._rewriting.text(repository.branch)
        return replace(repository, branch=branch, files=files)

    def _entry(self, path: str, entry: Entry) -> Entry:
        if entry.digest is None or entry.digest not in self._file.digests:
            return entry
        if (path, entry) not in self._entries:
            self._entries[path, entry] = self._with_new_content(path, entry, entry.digest)
        return self._entries[path, entry]

    def _with_new_content(self, path: str, entry: Entry, digest: bytes) -> Entry:
        old = self._file.read_content(digest)
        new = self._rewriting.content(path, old)
        if new is None:
            return OMITTED
        if new == old:
            self._digests.add(digest)
            return entry
        new_digest = digest_of(new)
        self._digests.add(new_digest)
        self._made_from[new_digest] = (path, digest)
        return replace(entry, size=len(new), digest=new_digest)
