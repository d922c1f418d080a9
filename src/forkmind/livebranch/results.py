"""A fan-out's results folder. It holds all that `diff` and `keep` need, so they work after its processes have gone."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from forkmind.errors import NotFoundError
from forkmind.files import atomic_file, write_atomically
from forkmind.history.clock import to_iso
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.livebranch import workspaces
from forkmind.livebranch.members import Agent, Snapshot, Workspace
from forkmind.livebranch.models import CONTROL, AgentResult, FanOut, FileChange
from forkmind.store.database import Database
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object, dumps, indent, loads, loads_or_text
from forkmind.wire.neutral import text_of
from forkmind.wire.transcripts import items_of

FORMAT_VERSION = 1
COPIES = ("files", "base")
_ANSWER_CHARACTERS = 600


def results_folder(store: Path) -> Path:
    return store / "results"


def _steps(snapshot: Snapshot, agent: Agent) -> list[tuple[NodeRow, AttemptRow]]:
    with agent.database.read() as connection:
        found = steps_of(connection, agent.run.id)
    skipped = snapshot.steps if agent is snapshot.source or agent.run.rerun_of else 0
    return [step for step in found if (decode_record(step[1].sending, AttemptMeta).step or 0) > skipped]


def _workspace(snapshot: Snapshot, agent: Agent) -> Workspace | None:
    if agent is snapshot.source:  # A rerun's control ran long ago.
        return snapshot.workspace if agent.pid else None
    return agent.workspace


def _changes(snapshot: Snapshot, agent: Agent, afresh: bool) -> list[FileChange]:
    if (workspace := _workspace(snapshot, agent)) is None:
        return []
    is_child = agent is not snapshot.source
    if is_child and agent.changed is not None and not afresh:
        return agent.changed
    settled = agent.ended.is_set()
    found = workspaces.changes(snapshot.baseline, workspace.view, agent.database.folder, workspace.path)
    if is_child and settled:
        agent.changed = found
    return found


def _result(snapshot: Snapshot, agent: Agent, afresh: bool) -> AgentResult:
    steps = _steps(snapshot, agent)
    rows, costs = [row for _, row in steps], [row.cost for _, row in steps if row.cost is not None]
    said = (text_of(read_attempt(*step)[1].reply.parts) for step in reversed(steps) if step[1].state == "complete")
    is_control = agent is snapshot.source
    return AgentResult(
        name=CONTROL if is_control else agent.name,
        run=agent.run.id,
        hint=agent.hint,
        state=agent.state,
        exit_code=agent.run.exit_code,
        answer=next(filter(None, said), ""),
        node=steps[-1][0].id if steps else None,
        calls=len(rows),
        input_tokens=sum(row.input_tokens or 0 for row in rows),
        output_tokens=sum(row.output_tokens or 0 for row in rows),
        cost=sum(costs) if costs else None,
        changed=_changes(snapshot, agent, afresh),
        workspace=agent.workspace.kind if agent.workspace else None,
    )


def summarise(snapshot: Snapshot, afresh: bool = False) -> FanOut:
    agents = [_result(snapshot, agent, afresh) for agent in (snapshot.source, *snapshot.children)]
    origin = str(snapshot.workspace.origin) if snapshot.workspace else None
    return FanOut(FORMAT_VERSION, snapshot.source.name, snapshot.describe(), origin, agents)


def _transcript(snapshot: Snapshot, agent: Agent) -> Iterator[bytes]:
    """A line for each call. The first has the whole conversation, and later ones what followed the last reply."""
    expander = RequestReader()
    for number, (node, row) in enumerate(_steps(snapshot, agent)):
        dialect, (meta, outcome) = dialect_named(node.dialect), read_attempt(node, row)
        with agent.database.read() as connection:
            items = items_of(dialect, as_object(loads_or_text(expander.body(connection, node))))
        replies = (at for at in reversed(range(len(items))) if dialect.reader.message(items[at]).role == "assistant")
        line = {
            "formatVersion": FORMAT_VERSION,
            "step": meta.step,
            "node": node.id,
            "timestamp": to_iso(row.started_us),
        }
        yield (
            dumps({**line, "input": items[next(replies, -1) + 1 if number else 0 :], "turn": turn_of(outcome)}) + b"\n"
        )


def _cell(text: str) -> str:
    escaped = "".join(f"\\{one}" if one in "\\|`[]<>&!" else one for one in text)
    return "<br>".join(escaped.splitlines())


def as_markdown(fan_out: FanOut) -> str:
    agents, snapshot = fan_out.agents, fan_out.snapshot
    rows = {
        "Hint": [one.hint or "" for one in agents],
        "State": [one.state + (f" (exit {one.exit_code})" if one.exit_code else "") for one in agents],
        "Calls": [str(one.calls) for one in agents],
        "Tokens in, out": [f"{one.input_tokens:,}, {one.output_tokens:,}" for one in agents],
        "Cost": ["unknown" if one.cost is None else f"${one.cost:.4f}" for one in agents],
        "Changed files": [
            "\n".join(f"{it.path} ({it.op})" for it in one.changed[:20]) + "\n…" * bool(one.changed[20:])
            for one in agents
        ],
        "Final answer": [
            one.answer[:_ANSWER_CHARACTERS] + "…" * bool(one.answer[_ANSWER_CHARACTERS:]) for one in agents
        ],
    }
    table = [["", *(one.name for one in agents)], *([name, *cells] for name, cells in rows.items())]
    if len(agents) > len(rows):  # Many agents read better as rows.
        table = list(map(list, zip(*table, strict=True)))
    lines = ["| " + " | ".join(map(_cell, row)) + " |" for row in table]
    pause = (
        ""
        if snapshot.pause_ms is None
        else f" The pause was {snapshot.pause_ms:.1f} ms, and {snapshot.copy_ms:.1f} ms to copy the workspace."
    )
    head = (
        f"# {_cell(fan_out.name)}, "
        f"snapshot {snapshot.id}\n\nCounts are from the branch point on.{pause} summary.json has whole answers.\n"
    )
    return "\n".join([head, lines[0], "|---" * len(table[0]) + "|", *lines[1:], ""])


def _copy_changed(changed: list[FileChange], source: Path, target: Path) -> None:
    workspaces.remove_tree(target)
    for path in sorted({one.path for one in changed}):
        with suppress(FileNotFoundError):
            workspaces.copy_entry(source / path, target / path)


def save(snapshot: Snapshot) -> FanOut:
    fan_out, folder = summarise(snapshot, afresh=True), snapshot.results
    folder.mkdir(parents=True, exist_ok=True)
    for agent, result in zip((snapshot.source, *snapshot.children), fan_out.agents, strict=True):
        with atomic_file(folder / f"{result.name}.jsonl") as stream:
            stream.writelines(_transcript(snapshot, agent))
        with suppress(FileNotFoundError):
            shutil.copyfile(agent.folder / "log", folder / f"{result.name}.log")
        if workspace := _workspace(snapshot, agent):
            _copy_changed([one for one in result.changed if one.after], workspace.view, folder / "files" / result.name)
    _copy_changed(
        [one for agent in fan_out.agents for one in agent.changed if one.before], snapshot.baseline, folder / "base"
    )
    hints = {one.name: one.hint for one in snapshot.children}
    about = {"formatVersion": FORMAT_VERSION, **msgspec.to_builtins(fan_out.snapshot), "hints": hints}
    write_atomically(folder / "branch.json", indent(dumps(about)) + b"\n")
    write_atomically(folder / "summary.md", as_markdown(fan_out).encode(errors="replace"))
    write_atomically(folder / "summary.json", indent(dumps(fan_out)) + b"\n")
    return fan_out


def saved_fan_outs(database: Database) -> list[FanOut]:
    """Newest first. A project that has moved has them at its new path."""
    found = []
    for path in results_folder(database.folder).glob("*/summary.json"):
        with suppress(OSError, ValueError):
            one = msgspec.convert(loads(path.read_bytes()), FanOut)
            if one.format_version <= FORMAT_VERSION:
                snapshot = msgspec.structs.replace(one.snapshot, results=str(path.parent))
                found.append(msgspec.structs.replace(one, snapshot=snapshot))
    return sorted(found, key=lambda one: one.snapshot.created_at, reverse=True)


def not_live(name: str) -> NotFoundError:
    return NotFoundError("agent", f"No live agent or snapshot is named {name!r}. `forkmind live ls` lists them.")
