"""Watches a workspace while a program runs, and takes its snapshots on a thread of their own.

No call waits for a snapshot, and a snapshot that fails never fails the run.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from forkmind.capture.workspace.git import Git, GitError
from forkmind.capture.workspace.snapshots import Snapshots
from forkmind.capture.workspace.steps import StepTimes
from forkmind.errors import ForkMindError, InputError
from forkmind.settings import Settings

log = logging.getLogger("forkmind")

_FAILURES = (ForkMindError, OSError)


def choose_workspace(settings: Settings, cwd: Path, choice: Path | bool | None) -> Path | None:
    """The folder to snapshot, if any.

    True means the git work tree, or else `cwd`. None means the git work tree, unless the settings turn that off.
    """
    if isinstance(choice, Path):
        folder = (cwd / choice.expanduser()).resolve()
        if not folder.is_dir():
            raise InputError(
                f"The workspace {choice} is not a folder. Make it first, or name another.", options=("workspace",)
            )
        return folder
    if choice is False or (choice is None and not settings.workspace.record):
        return None
    git = Git(settings.env)
    here = cwd.resolve()
    if choice:
        return git.usable_work_tree(here) or here
    try:
        return git.work_tree(here)
    except GitError as error:
        log.warning("This run is recorded without its files. %s", error)
        return None


class WorkspaceWatcher:
    """Takes a snapshot whenever a call begins, which is when the program has acted on the reply before it."""

    def __init__(self) -> None:
        self._wanted = threading.Event()
        self._has_ended = False
        self.hook = StepTimes(on_call=self._wanted.set)

    @contextmanager
    def watching(self, snapshots: Snapshots) -> Iterator[None]:
        """Take the first snapshot before the block, and the last after it."""
        try:
            snapshots.take_start()
        except _FAILURES as error:
            log.warning("This run is recorded without its files. %s", error)
            has_start = False
        else:
            has_start = True
        with self._following(snapshots) if has_start else nullcontext():
            yield

    @contextmanager
    def _following(self, snapshots: Snapshots) -> Iterator[None]:
        thread = threading.Thread(target=self._take_steps, args=(snapshots,), name="forkmind-workspace", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._has_ended = True
            self._wanted.set()
            thread.join()
            try:
                snapshots.take_changes(self.hook, is_end=True)
            except _FAILURES as error:
                log.warning("This run's last changes to files are not recorded. %s", error)

    def _take_steps(self, snapshots: Snapshots) -> None:
        """Calls that begin during one snapshot share the next."""
        while True:
            self._wanted.wait()
            self._wanted.clear()
            if self._has_ended:
                return
            with suppress(*_FAILURES):  # The next snapshot has these changes too.
                snapshots.take_changes(self.hook)
