"""Claude Code's transcripts, as a source: where they are, and which files make one session."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from forkmind.reconstruct.claude_code.transcript import BOOKKEEPING, TranscriptFile
from forkmind.reconstruct.source import SourceKind, SourceRun
from forkmind.reconstruct.source_file import SourceFile
from forkmind.reconstruct.spool import temporary_spool
from forkmind.reconstruct.transcripts import is_in_project, peeked_lines, session_run
from forkmind.settings import home_folder
from forkmind.wire.jsontext import Json, as_objects, as_text

_KEPT_OF_A_PATH = 200  # Claude Code names a folder after the project's path, and shortens one that is longer.
_SIDE_FILES = ("agent-*.meta.json", "tool-results/*", "sessions-index.json")


def _recognises(values: Sequence[Any]) -> bool:
    return any(map(_is_transcript_line, as_objects(list(values))))


def _is_transcript_line(line: Json) -> bool:
    kind = as_text(line.get("type"))
    if "sessionId" in line:
        return "parentUuid" in line or kind in BOOKKEEPING
    return kind == "file-history-snapshot" or (kind == "summary" and "leafUuid" in line)


def _find(project: Path, env: Mapping[str, str]) -> list[Path]:
    """The sessions that started in this folder or below it, oldest first, so that a fork comes after its original."""
    home = Path(env.get("CLAUDE_CONFIG_DIR") or home_folder(env) / ".claude")
    project = project.resolve()
    # Projects such as `a/b` and `a-b` share a name, so only a session itself can tell.
    name = re.sub(r"[^a-zA-Z0-9]", "-", str(project))[:_KEPT_OF_A_PATH]
    pattern = re.sub("-+", "-*", name) + "*/*.jsonl"
    paths = [path for path in (home / "projects").glob(pattern) if is_in_project(_first(path, "cwd"), project)]
    return sorted(paths, key=lambda path: _first(path, "timestamp"))


def _first(path: Path, field: str) -> str:
    """The first value that a line gives this field. Any number of summaries and snapshots may come before it."""
    return next((value for line in peeked_lines(path) if (value := as_text(line.get(field)))), "")


def _read(file: SourceFile) -> Iterator[SourceRun]:
    if file.was_read_with_another or _is_side_file(file.path):
        return
    with temporary_spool() as spool:
        transcripts: list[TranscriptFile] = []
        for member in file.with_others(_files_of_session(file, file.path) if file.path else []):
            transcripts.append(TranscriptFile(member, spool, earlier=transcripts))
        first = transcripts[0]
        yield session_run(first.session_id, first.cwd, [transcript.calls() for transcript in transcripts])


def _is_side_file(path: Path | None) -> bool:
    """Whether this is JSON that Claude Code keeps beside its transcripts, which the import of a folder comes across."""
    return path is not None and any(path.match(pattern) for pattern in _SIDE_FILES)


def _files_of_session(file: SourceFile, path: Path) -> list[Path]:
    """The session's own file and those of its subagents. `path` is any one of them."""
    path = path.resolve()
    session_id = _first(path, "sessionId")
    if not re.fullmatch(r"[\w-]{1,100}", session_id):
        return []
    session_folder = next((folder for folder in path.parents if folder.name == session_id), path.parent / session_id)
    folder = session_folder.parent
    return [
        *folder.glob(f"{session_id}.jsonl"),
        *sorted(session_folder.glob("subagents/**/agent-*.jsonl")),
        *file.once_per_import(_subagents_beside_sessions, folder).get(session_id, []),
    ]


def _subagents_beside_sessions(folder: Path) -> dict[str, list[Path]]:
    """Older versions keep the subagents of all sessions in the project's folder. These are by their session's id."""
    paths = defaultdict(list)
    for path in sorted(folder.glob("agent-*.jsonl")):
        paths[_first(path, "sessionId")].append(path)
    return paths


CLAUDE_CODE = SourceKind(name="claude-code", recognises=_recognises, read=_read, find=_find)
