"""Choosing tests by name, id, suite or glob."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from forkmind.errors import InputError, NotFoundError
from forkmind.regression.case_files import CaseFolder, ListedTest, UnusableFile
from forkmind.regression.results import Kind

_KINDS: tuple[Kind, ...] = ("case", "trajectory")
_LISTED_NAMES = 10


@dataclass(frozen=True, kw_only=True)
class ChosenTests:
    """The `chosen` tests among all that are `pinned`, and the files that may hold others but cannot be read."""

    pinned: list[ListedTest]
    chosen: list[ListedTest]
    unusable: list[UnusableFile]


def suite_of(name: str) -> str:
    """Return the suite of a test: what comes before the first slash, or else the empty name."""
    suite, slash, _ = name.partition("/")
    return suite if slash else ""


def select_tests(store: Path, patterns: Sequence[str], kind: Kind | None) -> ChosenTests:
    """Choose the tests that fit any pattern, or all if there is none. A pattern that fits no test is an error."""
    pinned = []
    unusable = []
    for folder_kind in _KINDS:
        entries, files = CaseFolder(store, folder_kind).index()
        pinned += entries
        if kind in (None, folder_kind):
            unusable += files
    pinned.sort(key=lambda entry: (suite_of(entry.name), entry.name))
    candidates = [entry for entry in pinned if kind in (None, entry.kind)]
    if not candidates:
        remedy = "Pin a recorded run with `forkmind trajectory pin --run RUN --name NAME`."
        raise InputError("\n".join(file.problem for file in unusable) or f"No {kind or 'test'} is pinned. {remedy}")
    if not patterns:
        return ChosenTests(pinned=pinned, chosen=candidates, unusable=unusable)

    chosen = set()
    suspects = set()
    for pattern in patterns:
        found = [entry for entry in candidates if entry.id == pattern or _fits(entry.name, pattern)]
        is_one_name = bool(found) and all(pattern in (entry.name, entry.id) for entry in found)
        files = [file for file in unusable if _may_fit(file, pattern, is_one_name)]
        if not found:
            raise _nothing_fits(pattern, candidates, files)
        chosen.update(found)
        suspects.update(files)
    return ChosenTests(
        pinned=pinned,
        chosen=[entry for entry in candidates if entry in chosen],
        unusable=[file for file in unusable if file in suspects],
    )


def _fits(name: str, pattern: str) -> bool:
    is_in_suite = name.startswith(pattern.removesuffix("/") + "/")
    return name == pattern or is_in_suite or fnmatchcase(name, pattern)


def _may_fit(file: UnusableFile, pattern: str, is_one_name: bool) -> bool:
    """A file whose test's name cannot be read may belong to any suite, and fit any glob."""
    if file.name is None:
        return not is_one_name
    return _fits(file.name, pattern)


def _nothing_fits(pattern: str, entries: list[ListedTest], files: list[UnusableFile]) -> NotFoundError:
    known = list(dict.fromkeys(suite_of(entry.name) or entry.name for entry in entries))
    names = ", ".join(known[:_LISTED_NAMES])
    ellipsis = "…" if len(known) > _LISTED_NAMES else ""
    lines = [f"No test or suite fits {pattern!r}. There is: {names}{ellipsis}."]
    lines += [file.problem for file in files]
    return NotFoundError("test", "\n".join(lines))
