"""Makes a copy of a workspace, and shows it to a program at the original path where the system allows."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from forkmind.errors import ForkMindError
from forkmind.mounts import Alias, MountView, command_in
from forkmind.settings import STORE_NAME, Settings
from forkmind.store.database import Connection, Database
from forkmind.timetravel.restore.folders import remove_tree, why_never_mount
from forkmind.timetravel.restore.git import CopyGit
from forkmind.timetravel.restore.layout import CopyLayout, as_at_start, as_it_is, parent_of, with_changes_undone
from forkmind.timetravel.restore.mounting import try_mounts
from forkmind.timetravel.restore.received import (
    add_empty_env_files,
    confine_links,
    env_files_of,
    screen_layout,
    why_not_cover,
)
from forkmind.timetravel.restore.relocation import mirror_surroundings, relocate_links, relocate_text
from forkmind.timetravel.restore.repository import (
    copy_repository,
    git_folders,
    lend_objects,
    repository_around,
    restore_state,
    run_changed_state,
)
from forkmind.timetravel.restore.sources import CopySources
from forkmind.timetravel.restore.writing import copy_contents, finish_folders, write_sources


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """A command with its environment and its working folder."""

    command: list[str]
    env: dict[str, str]
    cwd: Path


@dataclass(frozen=True, kw_only=True)
class WorkspaceCopy:
    """A finished copy."""

    path: Path  # Where it is on disk.
    seen_at: Path  # Where its program sees it.
    cwd: Path  # The program's working folder, as the program sees it.
    originals: list[Path]  # The paths that it stands in for.
    moved_from: str | None  # The workspace's recorded path, if the program sees the copy at another.
    view: MountView | None  # None if it is not mounted.
    store_seen_at: Path | None  # Where its program can reach the real store, if that takes another path.
    notes: list[str]

    def invocation(self, command: Sequence[str], env: Mapping[str, str]) -> Invocation:
        """How to start a command so that it works in the copy."""
        if self.view:
            return Invocation(command=command_in(self.view, command), env={**env, "PWD": str(self.cwd)}, cwd=self.path)
        own_env = {name: relocate_text(value, self.originals, self.path) for name, value in env.items()}
        own_command = [relocate_text(word, self.originals, self.path) for word in command]
        return Invocation(command=own_command, env={**own_env, "PWD": str(self.cwd)}, cwd=self.cwd)


@contextmanager
def workspace_copy(
    settings: Settings, database: Database, sources: CopySources, *, keep: bool, show_store: bool
) -> Iterator[WorkspaceCopy]:
    """A copy that is removed after the block, unless it is to be kept.

    A mounted copy hides a store that is in the workspace. With `show_store`, it can be read at another path.
    """
    original = sources.today or (None if sources.received else sources.root)
    place = _place_for_copy(original) if original else Path(tempfile.gettempdir()).resolve()
    holder = Path(tempfile.mkdtemp(prefix="forkmind-rerun-", dir=place))
    is_kept = False
    try:
        try:
            with database.read() as connection:
                copy = _CopyMaker(settings, sources, holder, show_store=show_store).make(connection)
        except (OSError, ValueError, OverflowError) as error:
            raise ForkMindError(
                f"The workspace could not be copied to {holder.parent}: {error}. "
                "Check that its files can be read, and that the disk has room."
            ) from error
        is_kept = keep
        yield copy
    finally:
        remove_tree(holder / "mounts" if is_kept else holder)


def _place_for_copy(original: Path) -> Path:
    """A folder outside the original and outside any work tree, since git in the copy would find that repository.

    It is on the original's file system if possible: another would list files in another order.
    """
    device = next(folder for folder in (original, *original.parents) if os.path.isdir(folder)).stat().st_dev  # noqa: PTH112
    temporary = Path(tempfile.gettempdir()).resolve()
    candidates = (temporary, Path("/var/tmp").resolve(), original.parent)
    usable = [folder for folder in candidates if os.access(folder, os.W_OK) and not folder.is_relative_to(original)]
    outside_git = [folder for folder in usable if not repository_around(folder)]
    on_same_device = [folder for folder in outside_git if folder.stat().st_dev == device]
    return [*on_same_device, *outside_git, *usable, temporary][0]


class _CopyMaker:
    """Makes one copy in `holder`, which also takes what its mounts need."""

    def __init__(self, settings: Settings, sources: CopySources, holder: Path, *, show_store: bool) -> None:
        self._settings = settings
        self._sources = sources
        self._show_store = show_store
        self._git = CopyGit(settings.env)
        self._place = sources.today if sources.today and sources.today_is_workspace else sources.root
        self._works_inside = sources.cwd.is_relative_to(sources.root)
        # The copy lies in `_top` as the workspace lies in `_anchor`, so that a way into it from outside can be kept.
        self._anchor = self._place.parent
        if not self._works_inside:
            self._anchor = Path(os.path.commonpath([self._anchor, sources.cwd]))
        self._top = holder / "copy"
        self._path = self._top / self._place.relative_to(self._anchor)
        self._mounts = holder / "mounts"
        self._unfilled: dict[Path, Path] = {}  # Empty folders of the copy, each with the original that it is to show.
        self._notes: list[str] = []

    def make(self, connection: Connection) -> WorkspaceCopy:
        sources = self._sources
        layout = self._layout(connection)
        if sources.received:
            screen_layout(connection, layout, max_mib=self._settings.workspace.max_mib)
            add_empty_env_files(layout, sources.start)
        self._notes += layout.notes
        self._path.mkdir(parents=True)
        folders = write_sources(connection, layout.sources, sources.today, self._path)
        if sources.received:
            self._notes += confine_links(layout, sources.root, self._path)
        self._add_store()
        if sources.today:
            self._unfilled = {self._path / path: sources.today / path for path in sorted(layout.unopened & folders)}
            self._detach_inner_repositories(layout, folders, sources.today)
        self._add_repository(connection)

        originals = self._originals()
        cwd = self._cwd(folders)
        objection = why_not_cover(originals, layout, self._settings.env) if sources.received else None
        view, reason = (None, objection) if objection else self._mount_view(originals, cwd)
        if view and sources.received and sources.root != sources.today and sources.root.is_dir():
            self._notes.append(f"The program sees the run's files at {sources.root}, in place of your folder there.")
        self._fill_folders(view)
        finish_folders(layout.sources, folders, self._path)
        if view is None:
            relocate_links(originals, self._path)
            if self._works_inside:
                cwd = self._path / cwd.relative_to(sources.root)
            else:
                cwd = mirror_surroundings(self._anchor, self._top, workspace=self._place, cwd=cwd)
            self._notes.append(
                f"The copy is at {self._path} and not at {sources.root}, because {reason}. "
                "A path that the program has in its code still leads to the real folder."
            )
        seen_at = sources.root if view else self._path
        return WorkspaceCopy(
            path=self._path,
            seen_at=seen_at,
            cwd=cwd,
            originals=[] if objection else originals,
            moved_from=self._moved_from(seen_at),
            view=view,
            store_seen_at=Path(view["aliases"][0]["target"]) if view and view["aliases"] else None,
            notes=self._notes,
        )

    def _moved_from(self, seen_at: Path) -> str | None:
        """The root of a file system is never moved, since every path starts with it."""
        root = self._sources.workspace.root if self._sources.workspace else self._sources.root
        return str(root) if Path(root).name and Path(root) != seen_at else None

    def _layout(self, connection: Connection) -> CopyLayout:
        sources = self._sources
        if sources.today and sources.today != sources.root and sources.today_is_workspace:
            self._notes.append(f"The run's workspace was {sources.root}. {sources.today} is taken as today's.")
        if sources.restore == "all":
            emptied = env_files_of(sources.start) if sources.received else set()
            start = {path: entry for path, entry in sources.start.items() if path not in emptied}
            return as_at_start(start, sources.today)
        assert sources.today
        store = self._settings.store_dir.resolve()
        ignored = self._git.ignored(sources.today)
        if sources.workspace is None:
            return as_it_is(sources.today, store, ignored)
        if not sources.workspace.is_complete:
            self._notes.append("The end of the run was not recorded, so its last changes may not be undone.")
        return with_changes_undone(
            connection,
            sources.start,
            sources.workspace.changes(),
            ended_us=sources.ended_us,
            today=sources.today,
            store=store,
            git=self._git,
        )

    def _add_store(self) -> None:
        """The program saw the store's folder, but must not reach the store through it. It gets an empty one."""
        today = self._sources.today
        workspace = self._sources.workspace
        store = self._path / STORE_NAME
        has_one_today = today and self._sources.today_is_workspace and (today / STORE_NAME).is_dir()
        had_one = workspace and workspace.start.has_store
        if not (has_one_today or had_one) or os.path.lexists(store):
            return
        store.mkdir(mode=0o700)
        (store / ".gitignore").write_text("*\n")
        if today and has_one_today:
            shutil.copystat(today / STORE_NAME, store)

    def _detach_inner_repositories(self, layout: CopyLayout, folders: set[str], today: Path) -> None:
        """Give its own repository to each inner work tree whose `.git` would lead out of the copy."""
        for path in layout.sources:
            if not path.endswith("/.git") or path in folders or parent_of(path) not in folders:
                continue
            inner = git_folders(today / parent_of(path))
            pointer = self._path / path
            is_submodule = inner and inner.own.is_relative_to(today / ".git" / "modules")
            if inner and not (is_submodule and pointer.read_bytes().startswith(b"gitdir: ..")):
                pointer.unlink()
                self._unfilled |= copy_repository(self._git, inner, pointer)

    def _add_repository(self, connection: Connection) -> None:
        sources = self._sources
        workspace = sources.workspace
        start = workspace.start.repository if workspace else None
        had_own = start is not None and bool(start.files)
        if workspace and not had_own:
            made_by_run = workspace.repository_at_end is not None and bool(workspace.repository_at_end.files)
            if sources.restore == "all" or made_by_run:
                return
        today = sources.today
        folders = git_folders(today) if today else None
        if start and had_own and not (today and folders and self._has_history(today, start.commit)):
            self._git.start_repository(self._path, start.branch)
            self._notes.append("The run's git history is not here, so the copy has a new repository with one commit.")
            return
        if not today or not folders:
            return
        self._unfilled |= copy_repository(self._git, folders, self._path / ".git")
        if not (workspace and start and had_own):
            return
        if sources.restore == "all" or run_changed_state(workspace, self._git.head(today)[0]):
            restore_state(connection, start, self._path / ".git")

    def _has_history(self, today: Path, commit: str | None) -> bool:
        return self._git.has_commit(today, commit) if commit else self._sources.today_is_workspace

    def _originals(self) -> list[Path]:
        """The workspace's recorded path, and its path today if that is another."""
        root = self._sources.root
        today = self._sources.today
        if today is None or not self._sources.today_is_workspace:
            return [root]
        if today.is_relative_to(root) or root.is_relative_to(today):
            return [root]
        return [today, root]

    def _cwd(self, folders: set[str]) -> Path:
        """The program's working folder. If the copy lacks it, that is the nearest folder above it."""
        cwd = self._sources.cwd
        if not self._works_inside:
            return cwd
        path = "/".join(cwd.relative_to(self._sources.root).parts)
        is_in_unfilled = any((self._path / path).is_relative_to(folder) for folder in self._unfilled)
        while path not in folders and not is_in_unfilled:
            path = parent_of(path)
        return self._sources.root / path

    def _mount_view(self, originals: list[Path], cwd: Path) -> tuple[MountView | None, str | None]:
        if reason := why_never_mount(self._settings.env):
            return None, reason
        aliases = self._store_aliases(originals)
        return try_mounts(self._path, originals, cwd, unfilled=self._unfilled, aliases=aliases, scratch=self._mounts)

    def _store_aliases(self, originals: list[Path]) -> list[Alias]:
        """A second path to the store, if one is wanted and the copy will cover the first."""
        store = self._settings.store_dir.resolve()
        is_covered = store.is_dir() and any(map(store.is_relative_to, originals))
        if not (self._show_store and is_covered):
            return []
        target = self._mounts / "store"
        target.mkdir(parents=True)
        return [Alias(folder=str(store), target=str(target))]

    def _fill_folders(self, view: MountView | None) -> None:
        """Copy what the folders hold that no overlay shows."""
        overlaid = {Path(overlay["target"]) for overlay in view["overlays"]} if view else set()
        for copy, original in self._unfilled.items():
            if copy not in overlaid:
                copy_contents(original, copy)
            if copy.parts[-2:] == (".git", "objects"):
                lend_objects(copy, original, is_overlaid=copy in overlaid)
