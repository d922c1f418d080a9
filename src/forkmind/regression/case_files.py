"""The folder of cases, or of trajectories. A test is known by the name inside its file."""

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
from forkmind.wire.jsontext import MAX_DEPTH, NotJsonError, loads

MAX_FILE_BYTES = 256 << 20
COMMANDS = {"case": "regression", "trajectory": "trajectory"}
_FOLDERS = {"case": "regressions", "trajectory": "trajectories"}


class Pins(Model, frozen=True):
    """`problems` names each file that cannot be read."""

    items: list[Pin]
    problems: list[str]


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    """A parser keeps only the last, so an assertion would be dropped unseen."""
    for name, times in Counter(name for name, _ in pairs).items():
        if times > 1:
            raise InputError(f"`{name}` is given more than once in one object")


def read_json(path: Path) -> object:
    """Raises InputError with the reason, for the caller to put the file's name to."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"it is over {MAX_FILE_BYTES >> 20} MiB")
    text = read_text(path)
    try:
        value = loads(text.encode(), MAX_DEPTH + 5)
    except NotJsonError as error:
        raise InputError(f"it is not valid JSON: {error}") from error
    json.loads(text, object_pairs_hook=_refuse_repeats, parse_int=str)
    return value


class CaseFolder:
    def __init__(self, store: Path, kind: Kind) -> None:
        self.kind, self.project = kind, store.parent
        self._folder = store / _FOLDERS[kind]

    def _files(self) -> list[Path]:
        return sorted(path for path in self._folder.glob("*.json") if not path.name.startswith("."))

    def read(self) -> tuple[list[Pinned], list[str]]:
        """The tests by name, and what is wrong with the other files."""
        tests: dict[str, Pinned] = {}
        problems = []
        for path in self._files():
            try:
                if not isinstance(value := read_json(path), dict):
                    raise InputError("it is not a JSON object")
                test = fileformat.decode(self.kind, path, value)
                if test.name in tests:
                    raise InputError(f"its `name` is also that of {tests[test.name].path.name}")
                tests[test.name] = test
            except InputError as error:
                problems.append(f"{path} is not usable: {str(error).rstrip('.')}. Correct the file, or delete it.")
        return [tests[name] for name in sorted(tests)], problems

    def summaries(self) -> Pins:
        tests, problems = self.read()
        return Pins([test.summary([]) for test in tests], problems)

    def named(self, tests: list[Pinned], name: str) -> Pinned:
        """By its name, or else its id."""
        found = [test for test in tests if test.name == name] or [test for test in tests if test.id == name]
        if not found:
            known = ", ".join(test.name for test in tests[:10]) + "…" * (len(tests) > 10)
            remedy = f"There is: {known}." if tests else f"Pin one with `forkmind {COMMANDS[self.kind]} pin`."
            raise NotFoundError(self.kind, f"No {self.kind} is named {name!r}. {remedy}")
        return found[0]

    def place_for(self, name: str) -> tuple[Path, Pinned | None]:
        """The file for a name, with the test that is in it now. No other file is ever overwritten."""
        tests, problems = self.read()
        if known := next((test for test in tests if test.name == name), None):
            return known.path, known
        slug = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:60]
        unique = self._folder / f"{slug}-{id_for(name)}.json".lstrip("-")
        for path in (self._folder / f"{slug}.json", unique) if slug else (unique,):
            if not path.exists():
                return path, None
            if problem := next((one for one in problems if one.startswith(f"{path} ")), None):
                raise InputError(problem)
        raise InputError(f"{unique} holds another {self.kind}. Rename that file.")

    def write(self, test: Pinned) -> None:
        data = fileformat.encode(test)
        fileformat.decode(self.kind, test.path, json.loads(data))
        create_folder(self._folder.parent)
        self._folder.mkdir(exist_ok=True)
        write_atomically(test.path, data)

    def remove(self, name: str) -> Pin:
        test = self.named(self.read()[0], name)
        test.path.unlink()
        return test.summary([])

    def prompt_path(self, given: str) -> Path:
        """A test arrives with a clone and chooses its upstream, so it must not be able to send just any file."""
        root = self.project.resolve()
        path = (root / given.replace("\0", "")).resolve()
        if not path.is_relative_to(root) or path.name.startswith(".") or ".git" in path.relative_to(root).parts:
            raise InputError(f"The prompt file {given} is hidden or outside {root}. Keep it in the project.")
        return path

    def prompt_of(self, test: Pinned) -> str | None:
        try:
            return read_text(self.prompt_path(test.system_file)) if test.system_file else None
        except InputError as error:
            raise InputError(f"`systemFile` in {test.path} is not usable. {error}") from error


def id_for(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:12]
