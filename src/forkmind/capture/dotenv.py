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


def _files(cwd: Path, command: Sequence[str]) -> Iterator[Path]:
    """The nearest to the working directory, and to each script or module that the command names."""
    starts = [cwd]
    for word in (*command[1:], *(one for one in command[:1] if not Path(one).is_absolute())):
        for path in (cwd / word, cwd / word.partition(":")[0].replace(".", "/").lstrip("/")):
            with suppress(OSError, ValueError):  # Most words are no paths.
                if path.is_file() or path.with_suffix(".py").is_file() or (path / "__main__.py").is_file():
                    starts.append(path)
    for start in starts:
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
