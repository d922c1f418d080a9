"""Codex's transcripts, which it calls rollouts, as a source: where they are, and which files make one session."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from forkmind.reconstruct.codex.catalog import RolloutCatalog, RolloutHeading, home_of
from forkmind.reconstruct.codex.rollout import KINDS, Rollout
from forkmind.reconstruct.source import SourceKind, SourceRun
from forkmind.reconstruct.source_file import SourceFile
from forkmind.reconstruct.spool import temporary_spool
from forkmind.reconstruct.transcripts import is_in_project, session_run
from forkmind.settings import home_folder
from forkmind.wire.jsontext import as_objects


def _recognises(values: Sequence[Any]) -> bool:
    return any(line.get("type") in KINDS and "payload" in line for line in as_objects(list(values)))


def _find(project: Path, env: Mapping[str, str]) -> list[Path]:
    """The threads that started in this folder or below it, oldest first."""
    catalog = RolloutCatalog(Path(env.get("CODEX_HOME") or home_folder(env) / ".codex"))
    return [path for path, heading in catalog.headings.items() if is_in_project(heading.cwd, project.resolve())]


def _read(file: SourceFile) -> Iterator[SourceRun]:
    if file.was_read_with_another:
        return
    catalog = file.once_per_import(RolloutCatalog, home_of(file.path) if file.path else None)
    session_paths = catalog.files_of_session(file.path) if file.path else []
    with temporary_spool() as spool:
        rollouts = [Rollout(member, catalog, spool) for member in file.with_others(session_paths)]
        heading = rollouts[0].heading or RolloutHeading(thread_id=rollouts[0].started)
        yield session_run(catalog.session_of(heading), heading.cwd, [rollout.calls() for rollout in rollouts])


CODEX = SourceKind(name="codex", recognises=_recognises, read=_read, find=_find)
