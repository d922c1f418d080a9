"""`live.branch()` and `live.branch_point()`."""

import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from forkmind.errors import InputError
from forkmind.livebranch.agent.link import RUN, BranchError, Link

if sys.platform != "win32":
    from forkmind.livebranch.agent.child_setup import SELF, WORKSPACE, own_order
    from forkmind.livebranch.agent.forking import Inventory, freeze

_PATIENCE_S, _SAFE_POINT_PATIENCE_S = 3.0, 0.5
_FROZEN = "FORKMIND_SNAPSHOT_PIDS"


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
    """`name` and `hint` are None in the parent. `pause_ms` leaves out `copy_ms`, the time to copy the workspace."""

    name: str | None
    hint: str | None
    workspace: Path | None
    snapshot: str | None = None
    pause_ms: float = 0.0
    copy_ms: float = 0.0
    results: Path | None = None
    _link: Link | None = field(default=None, repr=False)

    def wait(self, timeout_s: float | None = None) -> dict[str, Outcome]:
        """Each child's outcome, by name, once all have ended. In asyncio, use `asyncio.to_thread(branch.wait)`."""
        if self._link is None:
            raise BranchError("Only the parent waits. Call wait() where `branch.name is None`.")
        found = self._link.call("wait", snapshot=self.snapshot, timeout_s=timeout_s)
        if found is None:
            raise TimeoutError(f"Some children are still running after {timeout_s} s. Wait again, or kill them.")
        return {one["name"]: Outcome(**{**one, "log": Path(one["log"])}) for one in found}


def _this_process(snapshot: str | None = None) -> Branch:
    own, workspace = json.loads(os.environ.get(SELF, "{}")), os.environ.get(WORKSPACE)
    return Branch(own.get("name"), own_order.get("hint"), Path(workspace) if workspace else None, snapshot)


def _reap() -> None:
    """A snapshot that was removed stays as a zombie until the process that forked it asks."""
    left = []
    for pid in os.environ.pop(_FROZEN, "").split():
        with suppress(ChildProcessError):
            left += [] if os.waitpid(int(pid), os.WNOHANG)[0] else [pid]
    if left:
        os.environ[_FROZEN] = " ".join(left)


def _take(
    link: Link, hints: dict[str, str | None] | None, workspace: str | None, ignored: Sequence[str], patience_s: float
) -> Branch:
    started = time.perf_counter()
    held = Inventory.take(
        [*ignored, *filter(None, os.environ.get("FORKMIND_LIVE_IGNORE_THREADS", "").split(","))], patience_s
    )
    files = sorted({os.path.realpath(path) for one in held.connected for path in one.files.values()})
    made = link.call("snapshot", agent=os.environ[RUN], hints=hints, workspace=workspace, databases=files)
    try:
        pid = freeze(link, made["id"], made["workspace"], held)
    except OSError as error:
        link.send("rm", target=made["id"]).close()
        raise BranchError(
            f"Cannot fork: {error.strerror}. Free some memory, or raise the limit on processes."
        ) from error
    if not pid:
        return _this_process(made["id"])
    os.environ[_FROZEN] = f"{os.environ.get(_FROZEN, '')} {pid}"
    pause_ms = round((time.perf_counter() - started) * 1000 - made["copy_ms"], 2)
    link.send("paused", snapshot=made["id"], pause_ms=pause_ms).close()
    own = Path(made["workspace"]) if made["workspace"] else None
    return Branch(None, None, own, made["id"], pause_ms, made["copy_ms"], Path(made["results"]), link)


def branch(
    hints: Mapping[str, str | None],
    workspace: str | os.PathLike[str] | None = None,
    *,
    ignore_threads: Sequence[str] = (),
) -> Branch:
    """Like fork, this returns in the parent and once in each child. A child's hint is added to its later calls."""
    if sys.platform == "win32":
        raise BranchError("Live branches need fork(2), which Windows lacks. Use WSL, or `forkmind rerun --hint`.")
    if (link := Link.of_this_process()) is None:
        raise BranchError("Nothing supervises this process. Start it with `forkmind run -- python agent.py`.")
    if not (isinstance(hints, Mapping) and hints and all(isinstance(text, str | None) for text in hints.values())):
        raise InputError(
            '`hints` maps each child\'s name to its hint. Give at least one, as in {"brief": "Be brief."}.'
        )
    _reap()
    ignored = [ignore_threads] if isinstance(ignore_threads, str) else ignore_threads
    return _take(link, dict(hints), None if workspace is None else os.path.realpath(workspace), ignored, _PATIENCE_S)


def branch_point() -> Branch:
    """A place where `forkmind live branch` may take a snapshot. Returns which agent this process now is."""
    if sys.platform == "win32" or (link := Link.of_this_process()) is None:
        return Branch(None, None, None)
    _reap()
    if os.access(link.wanted_file(os.environ[RUN]), os.F_OK):
        try:
            _take(link, None, None, (), _SAFE_POINT_PATIENCE_S)
        except (BranchError, InputError) as error:  # The agent did not ask, so whoever did is told.
            with suppress(BranchError):
                link.call("refused", agent=os.environ[RUN], reason=str(error))
    return _this_process()
