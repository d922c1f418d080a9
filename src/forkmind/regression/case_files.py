"""Finding, reading and writing the files of pinned tests. A test is known by the name inside its file."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from forkmind.errors import InputError, NotFoundError
from forkmind.files import atomic_file, check_system_text, read_text
from forkmind.history.models import Model
from forkmind.regression import fileformat
from forkmind.regression.model import Pin, Pinned
from forkmind.regression.results import Kind
from forkmind.regression.skimming import skim
from forkmind.store.folder import create_folder
from forkmind.timetravel.edit.prompt_file import read_prompt
from forkmind.wire.jsontext import MAX_DEPTH, NotJsonError, as_object, as_text, dumps, loads

MAX_FILE_BYTES = 256 << 20
COMMANDS = {"case": "regression", "trajectory": "trajectory"}  # The `forkmind` command for each kind of test.
_FOLDERS = {"case": "regressions", "trajectory": "trajectories"}
_LISTED_NAMES = 10


class Pins(Model, frozen=True):
    """The pinned tests of one kind. `problems` names each file that cannot be read."""

    items: list[Pin]
    problems: list[str]


@dataclass(frozen=True, kw_only=True)
class ListedTest:
    """A test's name and file, without its content."""

    kind: Kind
    name: str
    id: str
    path: Path


@dataclass(frozen=True, kw_only=True)
class UnusableFile:
    """A file that cannot be read as a test. `name` is the one inside it, if reading got that far."""

    path: Path
    name: str | None
    problem: str

    def summary(self, kind: Kind, name: str) -> Pin:
        return Pin(
            name=self.name or name,
            kind=kind,
            id=self.path.stem,
            file=f"{self.path.parent.name}/{self.path.name}",
            description=None,
            created_at=None,
            node_id=None,
            provider=None,
            model=None,
            system_file=None,
            route=[],
            baseline="",
            checks=[],
            notes=["The file could not be read."],
        )


def _unusable(path: Path, name: str | None, reason: str) -> UnusableFile:
    problem = f"{path} is not usable: {reason.rstrip('.')}. Correct the file, or delete it."
    return UnusableFile(path=path, name=name, problem=problem)


def id_for(name: str) -> str:
    """Return the id that a new test of this name gets."""
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:12]


def _stems_for(name: str) -> list[str]:
    """Return the names that a test's file may get, without `.json`. The second is for when the first is taken."""
    slug = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:60]
    return [slug, f"{slug}-{id_for(name)}"] if slug else [id_for(name)]


def _unusable_named(files: Sequence[UnusableFile], name: str) -> UnusableFile | None:
    """Find the file that has this name, or holds a test of this name, or would have been chosen for one."""
    for file in files:
        if name in (file.name, file.path.name):
            return file
    for stem in (id_for(name), *reversed(_stems_for(name))):  # npm ForkMind names a file by its id.
        for file in files:
            if file.name is None and file.path.stem == stem:
                return file
    return None


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    """Refuse an object with a repeated field. A parser keeps only the last, so an assertion would be dropped unseen."""
    for name, times in Counter(name for name, _ in pairs).items():
        if times > 1:
            raise InputError(f"`{name}` is given more than once in one object")


def read_json(path: Path) -> object:
    """Read a JSON file that a user may have edited. An error gives the reason, and the caller adds the file's name."""
    _check_size(path)
    return _parse_json(read_text(path).encode())


def _check_size(path: Path) -> None:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"it is over {MAX_FILE_BYTES >> 20} MiB")


def _parse_json(data: bytes) -> object:
    with suppress(json.JSONDecodeError, UnicodeError, RecursionError):  # `loads` says what is wrong then.
        json.loads(data, object_pairs_hook=_refuse_repeats, parse_int=str)  # Only this parser shows repeated fields.
    try:
        return loads(data, MAX_DEPTH + 5)  # A test's file nests its requests a few levels down.
    except NotJsonError as error:
        raise InputError(f"it is not valid JSON: {error}") from error


def version_with(test: Pinned, prompt: str | None) -> str:
    """Return the digest of a test and the text of its prompt file."""
    hasher = hashlib.sha256()
    for part in fileformat.encode(test):
        hasher.update(part)
    hasher.update(dumps(prompt))
    return hasher.hexdigest()


class CaseFolder:
    """The folder that holds a project's cases, or its trajectories."""

    def __init__(self, store: Path, kind: Kind) -> None:
        self.kind = kind
        self.project = store.parent
        self._folder = store / _FOLDERS[kind]

    def read(self) -> tuple[list[Pinned], list[str]]:
        """Return the tests, sorted by name, and what is wrong with the other files."""
        files = list(self._scan())
        tests = sorted((file for file in files if isinstance(file, Pinned)), key=attrgetter("name"))
        return tests, [file.problem for file in files if isinstance(file, UnusableFile)]

    def index(self) -> tuple[list[ListedTest], list[UnusableFile]]:
        """List the tests by name, and the other files. Every file is read, but only one is in memory at a time."""
        entries = []
        unusable = []
        for file in self._scan():
            if isinstance(file, UnusableFile):
                unusable.append(file)
            else:
                entries.append(ListedTest(kind=self.kind, name=file.name, id=file.id, path=file.path))
        return sorted(entries, key=attrgetter("name")), unusable

    def load(self, entry: ListedTest) -> Pinned:
        """Read a test that was listed. Raises InputError if its file no longer holds it."""
        return self.load_named(entry.name, entry.path.name)

    def load_named(self, name: str, file_name: str) -> Pinned:
        """Read a test from the file that it is known to have been in."""
        path = self._folder / Path(file_name).name
        test = self._read_file(path)
        if isinstance(test, UnusableFile):
            raise InputError(test.problem)
        if test.name != name:
            raise InputError(f"{path} no longer holds {name}. Try again.")
        return test

    def _scan(self) -> Iterator[Pinned | UnusableFile]:
        file_names: dict[str, str] = {}  # By the name of their test.
        for path in sorted(self._folder.glob("*.json")):
            if path.name.startswith("."):
                continue
            file = self._read_file(path)
            if isinstance(file, Pinned) and file_names.setdefault(file.name, path.name) != path.name:
                file = _unusable(path, file.name, f"its `name` is also that of {file_names[file.name]}")
            yield file

    def _read_file(self, path: Path) -> Pinned | UnusableFile:
        name = None
        try:
            _check_size(path)
            value = skim(path, _parse_json)
            name = as_text(as_object(value).get("name")) or None
            return self._decode(path, value)
        except InputError as error:
            return _unusable(path, name, str(error))

    def _decode(self, path: Path, value: object) -> Pinned:
        if not isinstance(value, dict):
            raise InputError("it is not a JSON object")
        return fileformat.decode(self.kind, path, value)

    def select(self, names: Sequence[str]) -> tuple[list[Pinned], list[str]]:
        """Read the tests that `entries_named` lists."""
        entries, problems = self.entries_named(names)
        return [self.load(entry) for entry in entries], problems

    def entries_named(self, names: Sequence[str]) -> tuple[list[ListedTest], list[str]]:
        """List the tests with these names or ids. Without names, list all, and what is wrong with other files."""
        entries, unusable = self.index()
        if not names:
            return entries, [file.problem for file in unusable]
        selected = {}
        for name in names:
            entry = self._find(entries, unusable, name)
            if isinstance(entry, UnusableFile):
                raise InputError(entry.problem)
            for file in unusable:
                if file.name == entry.name:  # Either file may be the one that is meant.
                    raise InputError(file.problem)
            selected[entry.name] = entry
        return list(selected.values()), []

    def summaries(self) -> Pins:
        tests, problems = self.read()
        return Pins(items=[test.summary(notes=[]) for test in tests], problems=problems)

    def _find(self, tests: list[ListedTest], unusable: list[UnusableFile], name: str) -> ListedTest | UnusableFile:
        """Find a test by its name, or else by its id, or else among the files that cannot be read."""
        for test in tests:
            if test.name == name:
                return test
        for test in tests:
            if test.id == name:
                return test
        if file := _unusable_named(unusable, name):
            return file
        if known := [test.name for test in tests] + [file.path.name for file in unusable]:
            names = ", ".join(known[:_LISTED_NAMES])
            ellipsis = "…" if len(known) > _LISTED_NAMES else ""
            remedy = f"There is: {names}{ellipsis}."
        else:
            remedy = f"Pin one with `forkmind {COMMANDS[self.kind]} pin`."
        raise NotFoundError(self.kind, f"No {self.kind} is named {name!r}. {remedy}")

    def file_for(self, name: str) -> tuple[Path, Pinned | None]:
        """Choose the file for a name, and return it with the test that it holds now. It is never another's file."""
        tests, problems = self.read()
        for test in tests:
            if test.name == name:
                return test.path, test
        return self.free_file(name, problems), None

    def free_file(self, name: str, problems: Sequence[str], reserved: Container[Path] = ()) -> Path:
        """Choose the file for a new test, given what is wrong with the folder's files. `reserved` ones are not free."""
        for stem in _stems_for(name):
            path = self._folder / f"{stem}.json"
            if not path.exists() and path not in reserved:
                return path
            own_problems = [problem for problem in problems if problem.startswith(f"{path} ")]
            if own_problems:  # It may be this very test, damaged.
                raise InputError(own_problems[0])
        raise InputError(f"{path} holds another {self.kind}. Rename that file.")

    def write(self, test: Pinned) -> None:
        """Save a test, unless it could not be read back."""
        create_folder(self._folder.parent)
        self._folder.mkdir(exist_ok=True)
        with atomic_file(test.path) as stream:
            for part in fileformat.encode(test):
                stream.write(part)
                if stream.tell() > MAX_FILE_BYTES:
                    raise InputError(
                        f"{test.path} was not written, since it would be over {MAX_FILE_BYTES >> 20} MiB. "
                        "Pin fewer steps, or calls with smaller attachments."
                    )
            stream.flush()
            try:
                self._decode(test.path, skim(Path(stream.name), _parse_json))
            except InputError as error:
                message = f"{test.path} was not written, since it could not be read back: {error}"
                raise InputError(message, options=error.options) from error

    def remove(self, name: str) -> Pin:
        """Delete a test's file, even one that cannot be read."""
        tests, unusable = self.index()
        is_suite = any(test.name.startswith(f"{name}/") for test in tests)
        if is_suite and all(test.name != name for test in tests):
            raise InputError(f"{name!r} is a suite. Name one of its tests, or remove them all.", options=("suite",))
        file = self._find(tests, unusable, name)
        if isinstance(file, UnusableFile):
            file.path.unlink()
            return file.summary(self.kind, name)
        test = self.load(file)
        file.path.unlink()
        return test.summary(notes=[])

    def prompt_path(self, system_file: str) -> Path:
        """Resolve the name of a prompt file, which must be in the project and not hidden.

        A test arrives with a clone and chooses its upstream, so it must not be able to send just any file.
        """
        check_system_text(system_file, "prompt file")
        root = self.project.resolve()
        path = (root / system_file).resolve()
        if not path.is_relative_to(root) or path.name.startswith(".") or ".git" in path.relative_to(root).parts:
            raise InputError(f"The prompt file {system_file} is hidden or outside {root}. Keep it in the project.")
        return path

    def version_of(self, test: Pinned) -> str:
        """Return a digest that changes whenever the test or its prompt file is edited."""
        try:
            prompt = self.prompt_of(test)
        except InputError:
            prompt = None
        return version_with(test, prompt)

    def prompt_of(self, test: Pinned) -> str | None:
        """Read a test's system prompt from its prompt file, if it has one."""
        if not test.system_file:
            return None
        try:
            return read_prompt(self.prompt_path(test.system_file))
        except InputError as error:
            raise InputError(f"`systemFile` in {test.path} is not usable. {error}") from error
