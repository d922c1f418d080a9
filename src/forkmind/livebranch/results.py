"""A fan-out's results folder. It holds all that `diff` and `keep` need, so they work after its processes have gone.

summary.json, summary.md   the agents side by side
branch.json                the snapshot, and each child's hint
NAME.jsonl, NAME.log       an agent's calls and its output
files/NAME/                the files that an agent added or changed
base/                      changed and removed files, as they were before

The folder is saved again while others read it. So every file is replaced in one step, and never written in place.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from forkmind.files import atomic_file, write_atomically
from forkmind.history.clock import to_iso
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import attempt_ref
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.livebranch import overwriting, workspaces
from forkmind.livebranch.markdown_summary import as_markdown
from forkmind.livebranch.members import Agent, Snapshot, Workspace
from forkmind.livebranch.models import CONTROL, AgentResult, FanOut, FileChange
from forkmind.store.database import Database
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.restore.folders import remove_tree
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object, dumps, indent, loads, loads_or_text
from forkmind.wire.neutral import text_of
from forkmind.wire.transcripts import items_of

FORMAT_VERSION = 1
COPY_FOLDERS = ("files", "base")

_RecordedStep = tuple[NodeRow, AttemptRow]


def results_folder(store: Path) -> Path:
    return store / "results"


def summarise(snapshot: Snapshot, rescan: bool = False) -> FanOut:
    """Describe a fan-out as it stands. With `rescan`, the files of children that have ended are read again."""
    return FanOut(
        format_version=FORMAT_VERSION,
        name=snapshot.source.name,
        snapshot=snapshot.describe(),
        origin=str(snapshot.workspace.origin) if snapshot.workspace else None,
        agents=[_agent_result(snapshot, agent, rescan) for agent in (snapshot.source, *snapshot.children)],
        shared_ref=_shared_ref(snapshot),
    )


def _shared_ref(snapshot: Snapshot) -> str | None:
    """Name the attempt of the last call before a snapshot."""
    source = snapshot.source
    with source.database.read() as connection:
        for node, attempt in reversed(steps_of(connection, source.run.id)):
            if node.id == snapshot.node and _step_number(attempt) <= snapshot.steps:
                return attempt_ref(connection, node.id, attempt.id)
    # A child that was branched before its first call still stands where it was spawned.
    return _shared_ref(source.snapshot) if source.snapshot else None


def _last_ref(database: Database, steps: list[_RecordedStep]) -> str | None:
    if not steps:
        return None
    node, attempt = steps[-1]
    with database.read() as connection:
        return attempt_ref(connection, node.id, attempt.id)


def _agent_result(snapshot: Snapshot, agent: Agent, rescan: bool) -> AgentResult:
    steps = _steps_since_snapshot(snapshot, agent)
    attempts = [attempt for _, attempt in steps]
    changed = _changed_files(snapshot, agent, rescan)
    has_origin = snapshot.workspace is not None and snapshot.workspace.origin.is_dir()
    return AgentResult(
        name=CONTROL if agent is snapshot.source else agent.name,
        run=agent.run.id,
        hint=agent.hint,
        state=agent.state,
        exit_code=agent.run.exit_code,
        answer=_last_text(steps),
        node=steps[-1][0].id if steps else None,
        calls=len(attempts),
        input_tokens=sum(attempt.input_tokens or 0 for attempt in attempts),
        output_tokens=sum(attempt.output_tokens or 0 for attempt in attempts),
        cost=_total_cost(attempts),
        changed=changed,
        workspace=agent.workspace.kind if agent.workspace else None,
        ref=_last_ref(agent.database, steps),
        can_keep=agent is not snapshot.source and has_origin and bool(changed),
    )


def _total_cost(attempts: list[AttemptRow]) -> float | None:
    """One answer without a price makes the sum unknown."""
    if any(attempt.cost is None and attempt.state != "error" for attempt in attempts):
        return None
    costs = [attempt.cost for attempt in attempts if attempt.cost is not None]
    return sum(costs) if costs else None


def _steps_since_snapshot(snapshot: Snapshot, agent: Agent) -> list[_RecordedStep]:
    with agent.database.read() as connection:
        steps = steps_of(connection, agent.run.id)
    # A forked child's run begins at the snapshot. The control's and a rerun's begin with the program.
    began_earlier = agent is snapshot.source or bool(agent.run.rerun_of)
    skipped = snapshot.steps if began_earlier else 0
    return [(node, attempt) for node, attempt in steps if _step_number(attempt) > skipped]


def _step_number(attempt: AttemptRow) -> int:
    return decode_record(attempt.sending, AttemptMeta).step or 0


def _last_text(steps: list[_RecordedStep]) -> str:
    """Return the text of the latest complete reply that has any."""
    for node, attempt in reversed(steps):
        if attempt.state != "complete":
            continue
        _, outcome = read_attempt(node, attempt)
        if text := text_of(outcome.reply.parts):
            return text
    return ""


def _workspace_of(snapshot: Snapshot, agent: Agent) -> Workspace | None:
    if agent is not snapshot.source:
        return agent.workspace
    if not agent.pid:  # A rerun's control ran long ago, so what the folder holds now is not its work.
        return None
    return snapshot.workspace


def _changed_files(snapshot: Snapshot, agent: Agent, rescan: bool) -> list[FileChange]:
    workspace = _workspace_of(snapshot, agent)
    if workspace is None:
        return []
    is_child = agent is not snapshot.source
    if is_child and agent.final_changes is not None and not rescan:
        return agent.final_changes
    had_ended = agent.ended.is_set()  # Asked first: a scan that began while it ran may miss its last changes.
    changes = workspaces.changes(snapshot.baseline, workspace.view, agent.database.folder, workspace.path)
    if not is_child:
        return overwriting.without_kept(snapshot, changes)
    if had_ended:
        agent.final_changes = changes
    return changes


def expect_keep(snapshot: Snapshot, kept: dict[Path, str | None]) -> None:
    """See to it that the control is not credited with the changes that are about to be kept."""
    own_changes = _changed_files(snapshot, snapshot.source, rescan=True)
    overwriting.set_aside(snapshot, own_changes, kept)


def save(snapshot: Snapshot) -> FanOut:
    """Write a fan-out's results folder, and return its summary."""
    fan_out = summarise(snapshot, rescan=True)
    folder = snapshot.results
    folder.mkdir(parents=True, exist_ok=True)
    for agent, result in zip((snapshot.source, *snapshot.children), fan_out.agents, strict=True):
        _save_agent(snapshot, agent, result)
    old_paths = {change.path for result in fan_out.agents for change in result.changed if change.before}
    _copy_paths(dict.fromkeys(old_paths, snapshot.baseline), folder / "base")
    hints = {child.name: child.hint for child in snapshot.children}
    about = {"formatVersion": FORMAT_VERSION, **msgspec.to_builtins(fan_out.snapshot), "hints": hints}
    del about["canSpawn"]  # It would outlast the process that it speaks of.
    write_atomically(folder / "branch.json", indent(dumps(about)) + b"\n")
    write_atomically(folder / "summary.md", as_markdown(fan_out).encode(errors="replace"))
    write_atomically(folder / "summary.json", indent(dumps(fan_out)) + b"\n")
    return fan_out


def _save_agent(snapshot: Snapshot, agent: Agent, result: AgentResult) -> None:
    folder = snapshot.results
    with atomic_file(folder / f"{result.name}.jsonl") as stream:
        stream.writelines(_transcript(snapshot, agent))
    with (
        suppress(FileNotFoundError),
        agent.log_file.open("rb") as log,
        atomic_file(folder / f"{result.name}.log") as stream,
    ):
        shutil.copyfileobj(log, stream)
    if workspace := _workspace_of(snapshot, agent):
        overwritten = overwriting.still_overwritten(snapshot) if agent is snapshot.source else {}
        sources = {
            change.path: snapshot.set_aside if change.path in overwritten else workspace.view
            for change in result.changed
            if change.after
        }
        _copy_paths(sources, folder / "files" / result.name)


def _copy_paths(sources: dict[str, Path], target: Path) -> None:
    """Make `target` hold just these paths, each from its own source folder."""
    fresh = target.with_name(f".{target.name}.partial")
    try:
        for path, source in sorted(sources.items()):
            with suppress(FileNotFoundError):
                workspaces.copy_entry(source / path, fresh / path)
        _replace_entry(fresh, target)
    finally:
        remove_tree(fresh)


def _replace_entry(fresh: Path, target: Path) -> None:
    """Move `fresh` to `target`, so that a file which both hold is never missing. No `fresh` leaves no `target`."""
    if _is_folder(fresh) and _is_folder(target):
        names = {entry.name for folder in (fresh, target) for entry in folder.iterdir()}
        for name in names:
            _replace_entry(fresh / name, target / name)
        return
    has_successor = os.path.lexists(fresh)
    if _is_folder(target):
        remove_tree(target)
    elif _is_folder(fresh) or not has_successor:
        target.unlink(missing_ok=True)
    if has_successor:
        fresh.replace(target)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _transcript(snapshot: Snapshot, agent: Agent) -> Iterator[bytes]:
    """Yield a line for each call. The first has the whole conversation, and later ones what followed the last reply."""
    request_reader = RequestReader()
    for index, (node, attempt) in enumerate(_steps_since_snapshot(snapshot, agent)):
        dialect = dialect_named(node.dialect)
        meta, outcome = read_attempt(node, attempt)
        with agent.database.read() as connection:
            request = as_object(loads_or_text(request_reader.body(connection, node)))
        items = items_of(dialect, request)
        if index > 0:
            items = _after_last_reply(dialect, items)
        line = {
            "formatVersion": FORMAT_VERSION,
            "step": meta.step,
            "node": node.id,
            "timestamp": to_iso(attempt.started_us),
            "input": items,
            "turn": turn_of(outcome),
        }
        yield dumps(line) + b"\n"


def _after_last_reply(dialect: Dialect, items: list[Any]) -> list[Any]:
    for index in reversed(range(len(items))):
        if dialect.reader.message(items[index]).role == "assistant":
            return items[index + 1 :]
    return items


def saved_fan_outs(database: Database) -> list[FanOut]:
    """Read every saved summary, newest first. Those that are unreadable or from a newer ForkMind are left out."""
    fan_outs = []
    for path in results_folder(database.folder).glob("*/summary.json"):
        with suppress(OSError, ValueError):
            fan_out = msgspec.convert(loads(path.read_bytes()), FanOut)
            if fan_out.format_version <= FORMAT_VERSION:
                fan_outs.append(_as_it_stands(fan_out, path.parent))
    return sorted(fan_outs, key=lambda fan_out: fan_out.snapshot.created_at, reverse=True)


def _as_it_stands(saved: FanOut, folder: Path) -> FanOut:
    """Bring a saved summary up to date: the project may have moved, and files may have been removed."""
    has_origin = saved.origin is not None and Path(saved.origin).is_dir()
    control, *children = saved.agents
    agents = [control]
    for child in children:
        copies = [folder / "files" / child.name / change.path for change in child.changed if change.after]
        can_keep = has_origin and bool(child.changed) and all(map(os.path.lexists, copies))
        agents.append(msgspec.structs.replace(child, can_keep=can_keep))
    snapshot = msgspec.structs.replace(saved.snapshot, results=str(folder), can_spawn=False)
    return msgspec.structs.replace(saved, snapshot=snapshot, agents=agents)
