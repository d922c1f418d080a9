"""What earlier runs found: each suite's figures, and whether each test passed when it last ran.

The files are in the store's `test-results/`, which git ignores. They hold no text of a prompt or of an answer.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from forkmind.files import write_atomically
from forkmind.history.models import Model
from forkmind.regression.results import Kind
from forkmind.regression.suites.models import PastResult

FOLDER = "test-results"
KEPT_RESULTS = 100  # For each suite, of whole runs. As many partial ones are kept, so that those never push them out.
_LOCK_TIMEOUT_S = 30

_Item = TypeVar("_Item")


class LastVerdict(Model, frozen=True, kw_only=True):
    """How a test did when it last ran. `failed_on` names the variants on which it did not pass."""

    kind: Kind
    name: str
    id: str
    failed_on: list[str]


def past_results(store: Path, suite: str | None = None) -> list[PastResult]:
    """Return the kept results of one suite, or of all, oldest first."""
    paths = (store / FOLDER).glob("suite-*.json") if suite is None else [_suite_path(store, suite)]
    results = [result for path in paths for result in _read(path, list[PastResult])]
    return sorted(results, key=lambda result: (result.started_at, result.suite))


def last_verdicts(store: Path) -> list[LastVerdict]:
    return _read(_verdicts_path(store), list[LastVerdict])


def add_results(store: Path, results: Sequence[PastResult]) -> None:
    with writing_results(store):
        for result in results:
            known = [*past_results(store, result.suite), result]
            whole = [past for past in known if not past.partial]
            partial = [past for past in known if past.partial]
            kept = whole[-KEPT_RESULTS:] + partial[-KEPT_RESULTS:]
            write_atomically(_suite_path(store, result.suite), msgspec.json.encode(kept))


def change_verdicts(store: Path, change: Callable[[list[LastVerdict]], list[LastVerdict]]) -> None:
    """Replace the verdicts with what `change` makes of them. Runs that end together lose none of each other's."""
    with writing_results(store):
        write_atomically(_verdicts_path(store), msgspec.json.encode(change(last_verdicts(store))))


@contextmanager
def writing_results(store: Path) -> Iterator[None]:
    """Make the folder, and hold its lock."""
    folder = store / FOLDER
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock", timeout=_LOCK_TIMEOUT_S):
        if not (folder / ".gitignore").exists():  # The store's own may be the user's, or older than this folder.
            write_atomically(folder / ".gitignore", b"*\n")
        yield


def _suite_path(store: Path, suite: str) -> Path:
    digest = hashlib.sha256(suite.encode()).hexdigest()[:16]
    return store / FOLDER / f"suite-{digest}.json"


def _verdicts_path(store: Path) -> Path:
    return store / FOLDER / "last-verdicts.json"


def _read(path: Path, shape: type[list[_Item]]) -> list[_Item]:
    """A file that is missing or damaged counts as empty, and the next run writes it anew."""
    with suppress(OSError, UnicodeError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=shape)
    return []
