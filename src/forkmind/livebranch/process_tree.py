"""A supervisor's record of one agent, its snapshots and their children.

`taking_snapshots.py` and `child_orders.py` add to the tree, and `removal.py` takes away from it.
"""

import asyncio
import logging
import os
from collections.abc import Coroutine
from copy import copy
from typing import Any

from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.errors import ForkMindError
from forkmind.history.clock import now_us
from forkmind.livebranch import results, workspaces
from forkmind.livebranch.agent.link import Link
from forkmind.livebranch.members import Agent, Snapshot
from forkmind.livebranch.models import FanOut, LiveFamily
from forkmind.livebranch.names import not_live
from forkmind.livebranch.temp_folder import TempFolder
from forkmind.settings import Settings

log = logging.getLogger("forkmind")


class ProcessTree:
    """The agents and snapshots that came of one source agent. It is used only on the proxy's event loop."""

    def __init__(self, settings: Settings, link: Link, source: Agent, proxy: EmbeddedProxy) -> None:
        self.settings = settings
        self.link = link
        self.source = source
        self.proxy = proxy
        self.agents = {source.run.id: source}
        self.snapshots: dict[str, Snapshot] = {}
        self.temp_folder = TempFolder(settings.store_dir, link, source)
        self.results_lock = asyncio.Lock()  # Held while results are written, or their sources are removed.
        self._overlay_probe: asyncio.Task[str | None] | None = None
        self._background_tasks: set[asyncio.Task[Any]] = set()

    def describe(self) -> LiveFamily:
        return LiveFamily(
            name=self.source.name,
            pid=os.getpid(),
            agents=[agent.describe() for agent in self.agents.values()],
            snapshots=[snapshot.describe() for snapshot in self.snapshots.values()],
        )

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        """Start work that nobody waits for."""
        task = asyncio.create_task(work)
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)

    def cancel_background_work(self) -> None:
        for task in list(self._background_tasks):
            task.cancel()

    def start_overlay_probe(self) -> None:
        """Begin to find out, once, whether overlay mounts work here."""
        if self._overlay_probe is None:
            self._overlay_probe = asyncio.create_task(asyncio.to_thread(workspaces.why_not_overlay, self.settings.env))

    async def overlays_work(self) -> bool:
        """Return the probe's finding, or False if none was started."""
        if self._overlay_probe is None:
            return False
        obstacle = await self._overlay_probe
        return obstacle is None

    def save_run(self, agent: Agent) -> None:
        """Store the agent's run as it now stands."""
        agent.run.author = self.proxy.sender.author
        self.proxy.sender.recorder.save_run(copy(agent.run))

    def mark_ended(self, agent: Agent, status: int) -> None:
        """Note that an agent has ended, and write the results of each fan-out that this completes.

        A negative `status` is the signal that ended it.
        """
        if agent.ended.is_set():
            return
        agent.run.exit_code = 128 - status if status < 0 else status
        agent.run.ended_us = now_us()
        if agent.killed:
            agent.state = "killed"
        elif status:
            agent.state = "failed"
        else:
            agent.state = "finished"
        agent.close_port()
        self.save_run(agent)
        agent.started.set()
        agent.ended.set()
        for snapshot in self.snapshots.values():
            takes_part = agent is snapshot.source or agent.snapshot is snapshot
            if takes_part and snapshot.children and not snapshot.unfinished_children():
                self.in_background(self.save_results_or_warn(snapshot))

    async def save_results(self, snapshot: Snapshot) -> FanOut:
        """Write a fan-out's results folder, and return its summary."""
        async with self.results_lock:
            if snapshot.id not in self.snapshots:
                raise not_live(snapshot.id)
            return await asyncio.to_thread(results.save, snapshot)

    async def save_results_or_warn(self, snapshot: Snapshot) -> None:
        try:
            await self.save_results(snapshot)
        except (ForkMindError, OSError) as error:
            if snapshot.id in self.snapshots:
                log.warning("The results of snapshot %s could not be written: %s", snapshot.id, error)
