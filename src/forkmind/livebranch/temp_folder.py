"""A supervisor's temporary folder, which holds its agents' logs and their copies of workspaces and databases."""

import asyncio
import subprocess
from collections.abc import Callable
from pathlib import Path

from forkmind.livebranch.agent.link import BranchError, Link
from forkmind.livebranch.cleanup_process import dismiss_cleanup_process, start_cleanup_process
from forkmind.livebranch.discovery import cards_folder, write_card
from forkmind.livebranch.members import Agent
from forkmind.store.folder import create_folder
from forkmind.timetravel.restore.folders import remove_tree


class TempFolder:
    """The folder, with the card that announces the supervisor and the process that removes both after a crash.

    All three are made only when they are first needed, so a program that never branches does not pay for them.
    """

    def __init__(self, store: Path, link: Link, source: Agent) -> None:
        self.path = Path(link.folder)
        self._store = store
        self._link = link
        self._source = source
        self._card = cards_folder(store) / f"{source.run.id}.json"
        self._cleanup_process: subprocess.Popen[bytes] | None = None
        self._copies: set[asyncio.Task[None]] = set()
        self._closing = False

    @property
    def is_open(self) -> bool:
        return self._cleanup_process is not None

    def open(self) -> None:
        """Make the folder and the card, unless that has been done."""
        self._check_not_closing()
        if self.is_open:
            return
        self._cleanup_process = start_cleanup_process(str(self._link), self.path, self._card)
        self.path.mkdir(mode=0o700)
        create_folder(self._store)
        write_card(self._card, self._link)

    async def run_copy(self, copy: Callable[..., None], *args: object) -> None:
        """Call a function that copies files into the folder, on a thread.

        A thread cannot be stopped, and would make a removed folder again. So a removal first calls `finish_copies`.
        """
        self._check_not_closing()
        task = asyncio.create_task(asyncio.to_thread(copy, *args))
        self._copies.add(task)
        task.add_done_callback(self._copies.discard)
        await asyncio.shield(task)
        self._check_not_closing()

    async def finish_copies(self) -> None:
        """Wait for the copies that are under way."""
        await asyncio.gather(*self._copies, return_exceptions=True)

    def refuse_new_work(self) -> None:
        """Make `open` and `run_copy` fail from now on."""
        self._closing = True

    async def remove(self) -> None:
        """Remove the folder and the card, and let the cleanup process end."""
        cleanup_process = self._cleanup_process
        if cleanup_process is None:
            return
        self._cleanup_process = None
        remove_tree(self.path)
        self._card.unlink(missing_ok=True)
        await asyncio.to_thread(dismiss_cleanup_process, cleanup_process)

    def _check_not_closing(self) -> None:
        if self._closing:
            raise BranchError(f"{self._source.name} is being removed. Start it again.")
