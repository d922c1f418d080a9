"""A file as a source reads it: a stream of JSON records, with an account of those that were left out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path
from typing import Any, TypeVar

from forkmind.errors import InputError
from forkmind.files import text_stream
from forkmind.reconstruct.json_records import Damage, Record, json_records

Place = TypeVar("Place")
Survey = TypeVar("Survey")


@dataclass(kw_only=True)
class Reading:
    """What one import has met so far, in all its files."""

    damaged: list[str] = field(default_factory=list)  # Each place, with the reason.
    unknown: Counter[str] = field(default_factory=Counter)  # Records, by their kind.
    left_out: Counter[str] = field(default_factory=Counter)  # What is whole and known, but is in no call.
    advice: list[str] = field(default_factory=list)
    is_recorded: Callable[[str], bool] = lambda attempt_id: False
    on_record: Callable[["SourceFile"], None] | None = None
    read_together: set[Path] = field(default_factory=set)  # The files that `with_others` has given out.
    surveys: dict[object, Any] = field(default_factory=dict)  # The results of `once_per_import`.


class SourceFile:
    """One file of an import. Only one that has a path can be read more than once."""

    def __init__(self, source: Path | BufferedReader, reading: Reading, *, name: str | None = None) -> None:
        self.path = source if isinstance(source, Path) else None
        self.name = name or str(source)
        self.bytes_read = 0  # It stays 0 for a pipe.
        self.is_damaged = False  # A record up to here could not be used.
        self._source = source
        self._reading = reading

    def records(self) -> Iterator[Record]:
        """Yield the file's values as it is read. Damaged lines are named in the report, and passed over."""
        try:
            if isinstance(self._source, Path):
                with self._source.open("rb") as stream:
                    yield from self._records(stream)
            else:
                yield from self._records(self._source)
        except UnicodeError as error:
            raise InputError(f"{self.name} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from error

    def _records(self, stream: BufferedReader) -> Iterator[Record]:
        text = text_stream(stream, errors="surrogateescape")  # So that a bad byte spoils only its own record.
        for record in json_records(text):
            if isinstance(record, Damage):
                self.damaged(record.line, record.reason)
                continue
            if stream.seekable():
                self.bytes_read = stream.tell()
            if self._reading.on_record:
                self._reading.on_record(self)
            yield record

    def with_others(self, paths: Iterable[Path]) -> list["SourceFile"]:
        """The files that make one run with this one, in their order. This one is first if it is not among them."""
        files = {path.resolve(): SourceFile(path, self._reading) for path in paths}
        self._reading.read_together.update(files)
        if self.path and self.path.resolve() in files:
            return list({**files, self.path.resolve(): self}.values())
        return [self, *files.values()]

    @property
    def was_read_with_another(self) -> bool:
        return self.path is not None and self.path.resolve() in self._reading.read_together

    def once_per_import(self, survey: Callable[[Place], Survey], place: Place) -> Survey:
        """Return `survey(place)`, which looks into many files, without doing that again for each of them."""
        if (survey, place) not in self._reading.surveys:
            self._reading.surveys[survey, place] = survey(place)
        result: Survey = self._reading.surveys[survey, place]
        return result

    def damaged(self, line: int, reason: str, *, item: int | None = None) -> None:
        """Name a record that cannot be used. The import goes on, and counts as failed."""
        self.is_damaged = True
        place = f"line {line}" if item is None else f"line {line}, item {item}"
        self._reading.damaged.append(f"{self.name}, {place}: {reason}")

    def unknown(self, kind: str) -> None:
        """Count a record of a kind that the source does not know. That is no failure."""
        self._reading.unknown[kind[:80]] += 1

    def left_out(self, what: str, number: int = 1) -> None:
        """Count things that no call holds. `what` is in the plural."""
        self._reading.left_out[what] += number

    def advise(self, sentence: str) -> None:
        """Add a remedy to the report, once however many files ask for it."""
        if sentence not in self._reading.advice:
            self._reading.advice.append(sentence)

    def is_recorded(self, attempt_id: str) -> bool:
        """Whether the store has this attempt, for a file that was made of ForkMind's own recordings."""
        return self._reading.is_recorded(attempt_id)
