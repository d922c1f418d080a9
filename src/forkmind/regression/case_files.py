"""Finding, reading and writing the files of pinned tests. A test is known by the name inside its file."""

import hashlib
import json
import re
from collections import Counter
from pathlib import Path

from forkmind.errors import InputError, NotFoundError
from forkmind.files import read_text, write_atomically
from forkmind.history.models import Model
from forkmind.regression import fileformat
from forkmind.regression.model import Pin, Pinned
from forkmind.regression.results import Kind
from forkmind.store.folder import create_folder
from forkmind.timetravel.edit.prompt_file import read_prompt
from forkmind.wire.jsontext import MAX_DEPTH, NotJsonError, dumps, loads

MAX_FILE_BYTES = 256 << 20
COMMANDS = {"case": "regression", "trajectory": "trajectory"}  # The `forkmind` command for each kind of test.
_FOLDERS = {"case": "regressions", "trajectory": "trajectories"}
_LISTED_NAMES = 10


class Pins(Model, frozen=True):
    """The pinned tests of one kind. `problems` names each file that cannot be read."""

    items: list[Pin]
    problems: list[str]


def id_for(name: str) -> str:
    """Return the id that a new test of this name gets."""
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    """Refuse an object with a repeated field. A parser keeps only the last, so an assertion would be dropped unseen."""
    for name, times in Counter(name for name, _ in pairs).items():
        if times > 1:
            raise InputError(f"`{name}` is given more than once in one object")


def read_json(path: Path) -> object:
    """Read a JSON file that a user may have edited. An error gives the reason, and the caller adds the file's name."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"it is over {MAX_FILE_BYTES >> 20} MiB")
    text = read_text(path)
    try:
        value = loads(text.encode(), MAX_DEPTH + 5)  # A test's file nests its requests a few levels down.
    except NotJsonError as error:
        raise InputError(f"it is not valid JSON: {error}") from error
    json.loads(text, object_pairs_hook=_refuse_repeats, parse_int=str)  # Only this parser shows repeated fields.
    return value


class CaseFolder:
    """The folder that holds a project's cases, or its trajectories."""

    def __init__(self, store: Path, kind: Kind) -> None:
        self.kind = kind
        self.project = store.parent
        self._folder = store / _FOLDERS[kind]

    def read(self) -> tuple[list[Pinned], list[str]]:
        """Return the tests, sorted by name, and what is wrong with the other files."""
        tests: dict[str, Pinned] = {}
        problems = []
        for path in sorted(self._folder.glob("*.json")):
            if path.name.startswith("."):
                continue
            try:
                test = self._read_test(path)
                if test.name in tests:
                    raise InputError(f"its `name` is also that of {tests[test.name].path.name}")
                tests[test.name] = test
            except InputError as error:
                problems.append(f"{path} is not usable: {str(error).rstrip('.')}. Correct the file, or delete it.")
        return [tests[name] for name in sorted(tests)], problems

    def _read_test(self, path: Path) -> Pinned:
        value = read_json(path)
        if not isinstance(value, dict):
            raise InputError("it is not a JSON object")
        return fileformat.decode(self.kind, path, value)

    def summaries(self) -> Pins:
        tests, problems = self.read()
        return Pins(items=[test.summary(notes=[]) for test in tests], problems=problems)

    def named(self, tests: list[Pinned], name: str) -> Pinned:
        """Find a test by its name, or else by its id."""
        for test in tests:
            if test.name == name:
                return test
        for test in tests:
            if test.id == name:
                return test
        if tests:
            names = ", ".join(test.name for test in tests[:_LISTED_NAMES])
            ellipsis = "…" if len(tests) > _LISTED_NAMES else ""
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
        slug = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:60]
        stems = [slug, f"{slug}-{id_for(name)}"] if slug else [id_for(name)]
        for stem in stems:
            path = self._folder / f"{stem}.json"
            if not path.exists():
                return path, None
            own_problems = [problem for problem in problems if problem.startswith(f"{path} ")]
            if own_problems:  # It may be this very test, damaged.
                raise InputError(own_problems[0])
        raise InputError(f"{path} holds another {self.kind}. Rename that file.")

    def write(self, test: Pinned) -> None:
        """Save a test, unless it could not be read back."""
        data = fileformat.encode(test)
        fileformat.decode(self.kind, test.path, json.loads(data))
        create_folder(self._folder.parent)
        self._folder.mkdir(exist_ok=True)
        write_atomically(test.path, data)

    def remove(self, name: str) -> Pin:
        tests, _ = self.read()
        test = self.named(tests, name)
        test.path.unlink()
        return test.summary(notes=[])

    def prompt_path(self, system_file: str) -> Path:
        """Resolve the name of a prompt file, which must be in the project and not hidden.

        A test arrives with a clone and chooses its upstream, so it must not be able to send just any file.
        """
        root = self.project.resolve()
        path = (root / system_file.replace("\0", "")).resolve()
        if not path.is_relative_to(root) or path.name.startswith(".") or ".git" in path.relative_to(root).parts:
            raise InputError(f"The prompt file {system_file} is hidden or outside {root}. Keep it in the project.")
        return path

    def version_of(self, test: Pinned) -> str:
        """Return a digest that changes whenever the test or its prompt file is edited."""
        try:
            prompt = self.prompt_of(test)
        except InputError:
            prompt = None
        return hashlib.sha256(fileformat.encode(test) + dumps(prompt)).hexdigest()

    def prompt_of(self, test: Pinned) -> str | None:
        """Read a test's system prompt from its prompt file, if it has one."""
        if not test.system_file:
            return None
        try:
            return read_prompt(self.prompt_path(test.system_file))
        except InputError as error:
            raise InputError(f"`systemFile` in {test.path} is not usable. {error}") from error
