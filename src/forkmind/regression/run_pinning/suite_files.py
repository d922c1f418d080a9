"""The files of one suite: reading what is pinned, writing many tests as one change, and removing them all."""

import dataclasses
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from forkmind.errors import InputError, NotFoundError
from forkmind.regression.case_files import COMMANDS, CaseFolder, ListedTest, Pins
from forkmind.regression.model import Pinned
from forkmind.regression.results import Kind
from forkmind.regression.suites.selection import suite_of
from forkmind.store.folder import create_folder


class SuiteFiles:
    """A suite's cases, or its trajectories. The folder is listed once, when this is made."""

    def __init__(self, store: Path, kind: Kind, suite: str) -> None:
        self._store = store
        self.folder = CaseFolder(store, kind)
        entries, unusable = self.folder.index()
        self.entries: dict[str, ListedTest] = {entry.name: entry for entry in entries if suite_of(entry.name) == suite}
        # A file whose test's name cannot be read may be of this suite.
        self.problems = [file.problem for file in unusable if file.name is None or suite_of(file.name) == suite]
        self._chosen: set[Path] = set()

    def read(self) -> Iterator[Pinned]:
        return map(self.folder.load, self.entries.values())

    def file_for(self, name: str) -> Path:
        if name in self.entries:
            return self.entries[name].path
        path = self.folder.free_file(name, self.problems, self._chosen)
        self._chosen.add(path)
        return path

    def write_all(self, tests: Iterable[Pinned]) -> None:
        """Write the tests aside, one at a time, and move them into place only once all could be made."""
        create_folder(self._store)
        with tempfile.TemporaryDirectory(prefix=".pinning-", dir=self._store) as aside:
            moves = {}
            for test in tests:
                written = Path(aside) / test.path.name
                self.folder.write(dataclasses.replace(test, path=written))
                moves[written] = test.path
            for written, path in moves.items():
                written.replace(path)


def remove_suite(store: Path, kind: Kind, suite: str) -> Pins:
    """Delete the files of a suite's tests. Those that cannot be read stay, and are the result's `problems`."""
    if not suite:
        raise InputError("The suite's name is empty. Give the part of its tests' names before the slash.")
    files = SuiteFiles(store, kind, suite)
    if not files.entries:
        raise NotFoundError("suite", f"No {kind} is in a suite {suite!r}. `forkmind {COMMANDS[kind]} list` shows all.")
    removed = [test.summary(notes=[]) for test in files.read()]
    for entry in files.entries.values():
        entry.path.unlink()
    return Pins(items=removed, problems=files.problems)
