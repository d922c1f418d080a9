"""What a source of history is, and the one form in which every source hands over its runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from forkmind.reconstruct.source_file import SourceFile
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json

# What a source may fail to tell of a call. `Reconstructed` has the words for each.
Lack = Literal["system", "tools", "model", "settings", "messages", "history", "reply", "reasoning", "usage", "times"]


@dataclass(frozen=True, kw_only=True)
class SourceCall:
    """One call to a model, as far as a source tells it. Both bodies are in the dialect's non-streamed form."""

    id: str  # Unique in its run, and the same whenever the source is read.
    parent: str | None = None  # The id of the earlier call of this run whose reply it repeats and continues.
    find_parent: bool = False  # The source does not tell, so the parent is found from the content, as in a recording.
    dialect: Dialect
    headers: Mapping[str, str] = field(default_factory=dict)  # Those that change the answer, such as `anthropic-beta`.
    model: str | None = None  # For a dialect whose requests name it only in their path.
    request: Json
    response: Json
    lacks: tuple[Lack, ...]
    status: int | None = 200
    provider: str = ""  # Such as "anthropic". Without one, only the user's own prices give a cost.
    started_us: int | None = None
    duration_ms: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SourceRun:
    """The calls of one session, trace or conversation."""

    id: str  # Unique in its kind of source, and the same whenever the source is read.
    name: str | None = None
    cwd: str = ""
    calls: Iterable[SourceCall]  # In order of their start. Each is read in full before the next is asked for.
    may_be_late: bool = False  # Calls that followed these may be stored already. All have `find_parent`.


@dataclass(frozen=True, kw_only=True)
class SourceKind:
    """One kind of file that can be imported. `sources.py` lists them."""

    name: str
    recognises: Callable[[Sequence[Any]], bool]  # Is given the values of a file's first records, of any JSON type.
    read: Callable[[SourceFile], Iterable[SourceRun]]
    # Gives the files of the project in this folder, under this environment, for an import that names no file.
    find: Callable[[Path, Mapping[str, str]], Sequence[Path]] | None = None
