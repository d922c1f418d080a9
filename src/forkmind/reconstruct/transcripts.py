"""What the coding agents' transcripts have in common: a session is several files, which may still be growing."""

import heapq
from collections.abc import Iterable, Iterator
from pathlib import Path

from forkmind.errors import InputError
from forkmind.history.clock import now_us, parse_moment
from forkmind.reconstruct.source import SourceCall, SourceRun
from forkmind.reconstruct.source_file import Reading, SourceFile
from forkmind.wire.jsontext import Json, as_object, as_text

UNFINISHED_REPLIES = "replies that may still be growing (import again later)"

_GROWING_US = 10 * 60 * 1_000_000  # A reply that has had no new line for this long will get none.


def lines_of(file: SourceFile) -> Iterator[Json]:
    """Yield the lines that have a `type`, and name the others as damaged."""
    for record in file.records():
        if as_text(as_object(record.value).get("type")):
            yield record.value
        else:
            file.damaged(record.line, "it is not an object with a `type`", item=record.item)


def peeked_lines(path: Path) -> Iterator[Json]:
    """Look into a file, which may belong to another project. Nothing that is wrong with it is reported."""
    try:
        yield from lines_of(SourceFile(path, Reading()))
    except InputError:
        return


def time_of(line: Json) -> int | None:
    try:
        return parse_moment(as_text(line.get("timestamp")))
    except InputError:
        return None


def duration_ms(started_us: int | None, ended_us: int | None) -> float | None:
    if started_us is None or ended_us is None or ended_us < started_us:
        return None
    return (ended_us - started_us) / 1000


def is_recent(moment_us: int | None) -> bool:
    """Whether the program may still be writing the reply whose last line has this time."""
    return moment_us is not None and now_us() - moment_us < _GROWING_US


def is_in_project(session_cwd: str, project: Path) -> bool:
    return bool(session_cwd) and Path(session_cwd).is_relative_to(project)


def session_run(session_id: str, cwd: str, calls_of_each_file: Iterable[Iterable[SourceCall]]) -> SourceRun:
    """One run, in which the calls of subagents stand between those of their caller."""
    calls = heapq.merge(*calls_of_each_file, key=lambda call: call.started_us or 0)
    return SourceRun(id=session_id, name=session_id, cwd=cwd, calls=calls)
