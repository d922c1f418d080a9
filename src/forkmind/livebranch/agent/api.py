"""What an agent calls: `live.branch()` and `live.branch_point()`. The fork itself is in `forking.py`."""

import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from forkmind.errors import InputError
from forkmind.livebranch.agent.link import OWN_BRANCH, RUN, WORKSPACE, BranchError, Link

if sys.platform != "win32":
    from forkmind.livebranch.agent.child_setup import own_order
    from forkmind.livebranch.agent.forking import Inventory, fork_snapshot

# How long to wait for other threads to become idle.
_BRANCH_PATIENCE_S = 3.0
_SAFE_POINT_PATIENCE_S = 0.5

_SNAPSHOT_PIDS = "FORKMIND_SNAPSHOT_PIDS"


@dataclass(frozen=True)
class Outcome:
    """How a child ended. `answer` is its model's last text, and `changed` are paths in its workspace."""

    name: str
    hint: str | None
    run: str
    ok: bool
    exit_code: int | None
    answer: str
    input_tokens: int
    output_tokens: int
    cost: float | None
    changed: list[str]
    log: Path


@dataclass(frozen=True)
class Branch:
    """Which agent this process is, after a branch.

    `name` and `hint` are None in the parent. `pause_ms` leaves out `copy_ms`, the time to copy the workspace.
    """

    name: str | None
    hint: str | None
    workspace: Path | None
    snapshot: str | None = None
    pause_ms: float = 0.0
    copy_ms: float = 0.0
    results: Path | None = None
    _link: Link | None = field(default=None, repr=False)

    def wait(self, timeout_s: float | None = None) -> dict[str, Outcome]:
        """Wait for all children, and return their outcomes by name.

        In asyncio, use `asyncio.to_thread(branch.wait)`.
        """
        if self._link is None:
            raise BranchError("Only the parent waits. Call wait() where `branch.name is None`.")
        outcomes = self._link.call("wait", snapshot=self.snapshot, timeout_s=timeout_s)
        if outcomes is None:
            raise TimeoutError(f"Some children are still running after {timeout_s} s. Wait again, or kill them.")
        return {fields["name"]: Outcome(**fields | {"log": Path(fields["log"])}) for fields in outcomes}


def branch(
    hints: Mapping[str, str | None],
    workspace: str | os.PathLike[str] | None = None,
    *,
    ignore_threads: Sequence[str] = (),
) -> Branch:
    """Start a copy of this process for each hint, which is added to that child's later calls.

    Like fork, this returns in the parent and once in each child.
    """
    if sys.platform == "win32":
        raise BranchError("Live branches need fork(2), which Windows lacks. Use WSL, or `forkmind rerun --hint`.")
    link = Link.of_this_process()
    if link is None:
        raise BranchError("Nothing supervises this process. Start it with `forkmind run -- python agent.py`.")
    if not _are_hints(hints):
        raise InputError(
            '`hints` maps each child\'s name to its hint. Give at least one, as in {"brief": "Be brief."}.'
        )
    _reap_snapshots()
    if isinstance(ignore_threads, str):
        ignore_threads = [ignore_threads]
    real_workspace = None if workspace is None else os.path.realpath(workspace)
    return _take_snapshot(link, dict(hints), real_workspace, ignore_threads, _BRANCH_PATIENCE_S)


def branch_point() -> Branch:
    """Mark a place where `forkmind live branch` may take a snapshot. Return which agent this process now is."""
    link = None if sys.platform == "win32" else Link.of_this_process()
    if link is None:
        return Branch(name=None, hint=None, workspace=None)
    _reap_snapshots()
    if os.access(link.wanted_file(os.environ[RUN]), os.F_OK):
        try:
            _take_snapshot(link, hints=None, workspace=None, ignore_threads=(), patience_s=_SAFE_POINT_PATIENCE_S)
        except (BranchError, InputError) as error:  # The agent did not ask, so whoever did is told.
            with suppress(BranchError):
                link.call("refused", agent=os.environ[RUN], reason=str(error))
    return _this_process()


def _are_hints(hints: object) -> bool:
    if not isinstance(hints, Mapping) or not hints:
        return False
    return all(isinstance(text, str | None) for text in hints.values())


def _take_snapshot(
    link: Link,
    hints: dict[str, str | None] | None,
    workspace: str | None,
    ignore_threads: Sequence[str],
    patience_s: float,
) -> Branch:
    """Have the supervisor copy the files, and then fork. This returns in the parent and in every child."""
    started = time.perf_counter()
    ignored_by_variable = [name for name in os.environ.get("FORKMIND_LIVE_IGNORE_THREADS", "").split(",") if name]
    inventory = Inventory.take([*ignore_threads, *ignored_by_variable], patience_s)
    databases = inventory.database_paths()
    snapshot = link.call("snapshot", agent=os.environ[RUN], hints=hints, workspace=workspace, databases=databases)
    try:
        pid = fork_snapshot(link, snapshot["id"], snapshot["workspace"], inventory)
    except OSError as error:
        link.send("rm", target=snapshot["id"]).close()
        raise BranchError(
            f"Cannot fork: {error.strerror}. Free some memory, or raise the limit on processes."
        ) from error
    if pid == 0:
        return _this_process(snapshot["id"])
    os.environ[_SNAPSHOT_PIDS] = f"{os.environ.get(_SNAPSHOT_PIDS, '')} {pid}"
    pause_ms = round((time.perf_counter() - started) * 1000 - snapshot["copy_ms"], 2)
    link.send("paused", snapshot=snapshot["id"], pause_ms=pause_ms, pid=pid).close()
    return Branch(
        name=None,
        hint=None,
        workspace=Path(snapshot["workspace"]) if snapshot["workspace"] else None,
        snapshot=snapshot["id"],
        pause_ms=pause_ms,
        copy_ms=snapshot["copy_ms"],
        results=Path(snapshot["results"]),
        _link=link,
    )


def _this_process(snapshot: str | None = None) -> Branch:
    own_branch = json.loads(os.environ.get(OWN_BRANCH, "{}"))
    workspace = os.environ.get(WORKSPACE)
    return Branch(
        name=own_branch.get("name"),
        hint=own_order.get("hint"),
        workspace=Path(workspace) if workspace else None,
        snapshot=snapshot,
    )


def _reap_snapshots() -> None:
    """Collect the snapshots that were removed. Each stays as a zombie until the process that forked it asks."""
    alive = []
    for pid in os.environ.pop(_SNAPSHOT_PIDS, "").split():
        with suppress(ChildProcessError):
            ended_pid, _ = os.waitpid(int(pid), os.WNOHANG)
            if not ended_pid:
                alive.append(pid)
    if alive:
        os.environ[_SNAPSHOT_PIDS] = " ".join(alive)
