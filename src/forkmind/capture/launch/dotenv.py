"""Refusing a run that would hide a base URL in the program's `.env` file.

A run sets the base URL variables, and dotenv libraries leave a variable alone once it is set. The program would then
send that file's key to the default provider.
"""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream

from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.providers.registry import Provider
from forkmind.providers.urls import origin


def refuse_to_bypass_dotenv(cwd: Path, command: Sequence[str], variables: Collection[str], default: Provider) -> None:
    """Raise if a `.env` that the command may load points one of `variables` anywhere but at `default`."""
    for path in _dotenv_files(cwd, command):
        for name, url in _settings_in(path):
            if name in variables and not _is_at(url, default):
                raise InputError(
                    f"{path} sets {name}, but the program would not see it under `forkmind run`, and its key would "
                    f"go to {default.upstream}. Export {name}, or name an upstream or a provider for the calls.",
                    options=("upstream", "provider"),
                )


def dotenv_that_sets(cwd: Path, command: Sequence[str], variable: str) -> Path | None:
    """A `.env` that the command may load, and that gives this variable a value."""
    for path in _dotenv_files(cwd, command):
        if variable in dict(_settings_in(path)):
            return path
    return None


def _dotenv_files(cwd: Path, command: Sequence[str]) -> Iterator[Path]:
    """Most libraries look upwards from the working directory, and python-dotenv from the script."""
    script_folders = [script.parent for script in _scripts_in(cwd, command)]
    for start in (cwd, *script_folders):
        if path := _nearest_dotenv(start):
            yield path


def _nearest_dotenv(start: Path) -> Path | None:
    with suppress(OSError):
        for folder in (start, *start.parents):
            if (folder / ".env").is_file():
                return folder / ".env"
    return None


def _scripts_in(cwd: Path, command: Sequence[str]) -> Iterator[Path]:
    """The Python files that the command names, also within a shell's command line."""
    inner_words = " ".join(command).split()
    for word in (*command, *inner_words):
        for name in _file_names_for(word):
            with suppress(OSError, ValueError):  # Most words are no paths.
                if (cwd / name).is_file():
                    yield cwd / name


def _file_names_for(word: str) -> list[str]:
    """The Python files that a word may stand for: as a path, as a module, or as `module:object`."""
    if word.endswith(".py"):
        return [word]
    if "/" in word:
        return []
    module = word.partition(":")[0].replace(".", "/")
    return [f"{module}.py", f"{module}/__main__.py"]


def _settings_in(path: Path) -> Iterator[tuple[str, str]]:
    """Each variable that the file gives a value. `dotenv_values` would also log every line that it cannot parse."""
    try:
        text = read_text(path)
    except InputError:
        return
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value:
            yield binding.key, binding.value


def _is_at(url: str, provider: Provider) -> bool:
    try:
        return origin(url) == provider.origin
    except ValueError:
        return False
