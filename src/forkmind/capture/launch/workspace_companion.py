"""The companion that records the files of a program's workspace."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from forkmind.capture.hooks import Hook
from forkmind.capture.launch.companions import Companion, Launch
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.capture.workspace.snapshots import Snapshots
from forkmind.capture.workspace.watching import WorkspaceWatcher, choose_workspace
from forkmind.settings import Settings
from forkmind.store.database import Database


class WorkspaceCompanion(Companion):
    """Snapshots a folder at the start of one program, after each of its steps and at its end."""

    def __init__(
        self, settings: Settings, database: Database, root: Path | Callable[[], Path], stored_as: Path | None = None
    ) -> None:
        """For a temporary copy, `root` may tell its path once it is made, and `stored_as` is the original's path."""
        self._settings = settings
        self._database = database
        self._root = root
        self._stored_as = stored_as
        self._watcher = WorkspaceWatcher()

    @property
    def hooks(self) -> Sequence[Hook]:
        return [self._watcher.hook]

    def around(self, launch: Launch, proxy: EmbeddedProxy) -> AbstractContextManager[None]:
        root = self._root() if callable(self._root) else self._root
        snapshots = Snapshots(self._settings, self._database, launch.run.id, root.resolve(), stored_as=self._stored_as)
        return self._watcher.watching(snapshots)


def workspace_companions(
    settings: Settings, database: Database, cwd: Path, choice: Path | bool | None
) -> list[Companion]:
    """The companion for the workspace that `choose_workspace` picks, or none."""
    root = choose_workspace(settings, cwd, choice)
    return [WorkspaceCompanion(settings, database, root)] if root else []
