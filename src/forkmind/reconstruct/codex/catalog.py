"""Knows the rollouts in one of Codex's folders by their first lines.

A session has a thread of its own, and one for each subagent. A thread has a file, and one more for each rewind.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from forkmind.reconstruct.transcripts import peeked_lines
from forkmind.wire.jsontext import Json, as_count, as_object, as_text

_ACTIVE = "sessions"
_ARCHIVED = "archived_sessions"


@dataclass(frozen=True, kw_only=True)
class RolloutHeading:
    """What a rollout's first line says of its thread."""

    thread_id: str
    session_id: str = ""  # Older versions name only the caller.
    caller_id: str = ""
    cwd: str = ""
    original_id: str = ""  # The thread that this one was forked from.
    base_id: str = ""  # The rollout that a fork or a rewind continues.
    base_end: int = 0  # The ordinal of its first line that is not continued.


def read_heading(meta: Json) -> RolloutHeading:
    subagent = as_object(as_object(meta.get("source")).get("subagent"))
    base = as_object(meta.get("history_base"))
    return RolloutHeading(
        thread_id=as_text(meta.get("id")),
        session_id=as_text(meta.get("session_id")),
        caller_id=as_text(as_object(subagent.get("thread_spawn")).get("parent_thread_id")),
        cwd=as_text(meta.get("cwd")),
        original_id=as_text(meta.get("forked_from_id")),
        base_id=as_text(base.get("thread_id")),
        base_end=as_count(base.get("end_ordinal_exclusive")) or 0,
    )


def _heading_of(path: Path) -> RolloutHeading | None:
    line = next(peeked_lines(path), {})
    return read_heading(as_object(line.get("payload"))) if line.get("type") == "session_meta" else None


def home_of(path: Path) -> Path:
    """Codex's home if the file is in its place there, and otherwise the file's own folder."""
    path = path.resolve()
    if path.match(f"{_ACTIVE}/*/*/*/*"):
        return path.parents[4]
    if path.parent.name == _ARCHIVED:
        return path.parents[1]
    return path.parent


class RolloutCatalog:
    """The rollouts of one home, oldest first. A rollout that comes through a pipe has no home."""

    def __init__(self, home: Path | None) -> None:
        self.headings: dict[Path, RolloutHeading] = {}
        folders = ("", f"{_ACTIVE}/*/*/*/", f"{_ARCHIVED}/")
        paths = [path for folder in folders for path in home.glob(f"{folder}rollout-*.jsonl")] if home else []
        for path in sorted(paths, key=lambda path: path.stem):
            if heading := _heading_of(path):
                self.headings[path] = heading
        self._callers = {heading.thread_id: heading.caller_id for heading in self.headings.values()}
        self._sessions: dict[str, list[Path]] = defaultdict(list)
        for path, heading in self.headings.items():
            self._sessions[self.session_of(heading)].append(path)

    def session_of(self, heading: RolloutHeading) -> str:
        if heading.session_id:
            return heading.session_id
        threads = [heading.thread_id]
        caller_id = heading.caller_id
        while caller_id and caller_id not in threads:
            threads.append(caller_id)
            caller_id = self._callers.get(caller_id, "")
        return threads[-1]

    def files_of_session(self, path: Path) -> list[Path]:
        """The files of the session that this file belongs to."""
        heading = _heading_of(path)
        return self._sessions.get(self.session_of(heading), []) if heading else []

    def file_with_id(self, rollout_id: str) -> Path | None:
        """A file's name ends with its id, which for the first file of a thread is the thread's."""
        return next((path for path in self.headings if path.stem.endswith(rollout_id)), None)
