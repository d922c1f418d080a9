"""dotenv libraries leave a set variable alone. So a run would hide a file's base URL, and misdirect that file's key."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.providers.registry import Provider
from forkmind.providers.urls import origin

_SETTING = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^\s"'#]+)""", re.MULTILINE)


def _scripts(cwd: Path, command: Sequence[str]) -> Iterator[Path]:
    """The Python files that it names, by path or as modules, also within a shell's command line."""
    for word in (*command, *" ".join(command).split()):
        module = word.partition(":")[0].replace(".", "/")
        names = [word] if word.endswith(".py") else [] if "/" in word else [f"{module}.py", f"{module}/__main__.py"]
        for path in (cwd / name for name in names):
            with suppress(OSError, ValueError):  # Most words are no paths.
                if path.is_file():
                    yield path


def _files(cwd: Path, command: Sequence[str]) -> Iterator[Path]:
    """Most libraries look from the working directory, and python-dotenv from the script."""
    for start in (cwd, *(script.parent for script in _scripts(cwd, command))):
        with suppress(OSError, StopIteration):
            yield next(folder / ".env" for folder in (start, *start.parents) if (folder / ".env").is_file())


def _is_at(url: str, provider: Provider) -> bool:
    with suppress(ValueError):
        return origin(url) == provider.origin
    return False


def refuse_to_bypass_dotenv(cwd: Path, command: Sequence[str], variables: Collection[str], default: Provider) -> None:
    for path in _files(cwd, command):
        try:
            found = _SETTING.findall(read_text(path))
        except InputError:
            continue
        for name in (name for name, url in found if name in variables and not _is_at(url, default)):
            raise InputError(
                f"{path} sets {name}, but the program would not see it under `forkmind run`, and its key would "
                f"go to {default.upstream}. Export {name}, or say where calls go with --upstream or --provider."
            )
