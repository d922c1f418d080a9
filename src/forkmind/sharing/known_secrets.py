"""The secrets that this machine knows of: those in its environment, and in the key files beside a run."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from dotenv.parser import parse_stream

from forkmind.files import text_stream
from forkmind.masking.names import SHORTEST_SECRET, secrets_in_environment
from forkmind.settings import Settings
from forkmind.sharing.models import SecretKind

_MAX_FILES = 200
_MAX_CHARACTERS = 64 << 10
_RANDOM_WORD = r"(?<![\w+/-])(?=[\w+/-]*[A-Za-z0-9]{16})(?=[\w+/-]*\d)(?=[\w+/-]*[A-Za-z])[\w+/-]+"
_PASSWORD = r"(?:://[^/\s:@]*:|\bpassword )([^/\s@]{8,})"  # In a URL, or in .netrc.


@dataclass(kw_only=True)
class KnownSecrets:
    """Texts to look for, each with where it is from."""

    values: dict[str, tuple[SecretKind, str]] = field(default_factory=dict)  # With their kind and their description.
    key_file_lines: dict[str, str] = field(default_factory=dict)  # With their file. Most are no secret in themselves.


def known_secrets(settings: Settings, key_files: Iterable[tuple[str, Path]]) -> KnownSecrets:
    """`key_files` has the name to show, and the path, of each file or folder to read. They are read as they are now."""
    known = KnownSecrets()
    for value, variable in settings.secrets.items():
        known.values[value] = ("variable", f"the value of the variable {variable}")
    for name, text in islice(_texts_of(key_files), _MAX_FILES):
        variables = {item.key: item.value for item in parse_stream(io.StringIO(text)) if item.key and item.value}
        for value in (*re.findall(_RANDOM_WORD, text), *re.findall(_PASSWORD, text)):
            known.values[value] = ("key-file", f"a value from {name}")
        for value, variable in secrets_in_environment(variables, ()).items():
            known.values[value] = ("key-file", f"the value of {variable} in {name}")
        lines = [line.strip() for line in text.splitlines()]
        known.key_file_lines |= {line: name for line in lines if len(line) >= SHORTEST_SECRET and line[0] not in "#-"}
    return known


def _texts_of(key_files: Iterable[tuple[str, Path]]) -> Iterator[tuple[str, str]]:
    for name, top in key_files:
        with suppress(OSError, ValueError):  # What cannot be read cannot be looked for.
            for path in top.rglob("*") if top.is_dir() else [top]:
                if path.is_file():
                    with path.open("rb") as stream:
                        yield name, text_stream(stream, errors="replace").read(_MAX_CHARACTERS)
