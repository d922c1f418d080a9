"""Starting a program on Windows, where npm installs `claude`, `codex` and `npx` as batch files.

Windows itself finds only an `.exe` by its bare name. And it hands a batch file's arguments to cmd.exe, which would take
the `&` or `%` in a prompt for its own syntax.
"""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from forkmind.errors import InputError

_BATCH_SUFFIXES = (".cmd", ".bat")
_PLAIN_WORD = re.compile(r"[\w@:./-]+", re.ASCII)
_BACKSLASHES_BEFORE_QUOTE = re.compile(r'(\\+)(?="|\Z)')
# cmd.exe expands %NAME% even within quotes. An empty slice of a variable after each percent sign breaks the pairs up.
_LITERAL_PERCENT = "%%cd:~,%"


def command_line(command: Sequence[str], env: Mapping[str, str], cwd: Path) -> str:
    """The line that starts a command so that its arguments arrive as they are."""
    program = _locate(command[0], env, cwd)
    words = [program, *command[1:]]
    if not program.lower().endswith(_BATCH_SUFFIXES):
        return subprocess.list2cmdline(words)
    if any("\n" in word or "\r" in word for word in words):
        raise InputError(
            f"{program} is a batch file, and Windows would cut its arguments off at the line break. "
            "Put the text on one line, or pipe it in."
        )
    shell = subprocess.list2cmdline([env.get("COMSPEC", "cmd.exe")])
    batch_line = " ".join(_quoted_for_batch(word) for word in words)
    # No AutoRun commands, slices of variables on, `!` as plain text, and only the outer quotes removed.
    return f'{shell} /d /e:on /v:off /s /c "{batch_line}"'


def _locate(program: str, env: Mapping[str, str], cwd: Path) -> str:
    """The file that a shell would run, with its extension. Any other name is left for Windows to find."""
    path = Path(program)
    has_folder = path.name != program
    folders = str(cwd / path.parent) if has_folder else env.get("PATH")
    return shutil.which(path.name, path=folders) or program


def _quoted_for_batch(word: str) -> str:
    """Quote a word for cmd.exe, and for the program that the batch file passes it on to."""
    if _PLAIN_WORD.fullmatch(word):
        return word
    word = _BACKSLASHES_BEFORE_QUOTE.sub(r"\1\1", word)
    word = word.replace('"', '""')  # After `\"`, cmd.exe would take the rest to be outside the quotes.
    word = word.replace("%", _LITERAL_PERCENT)
    return f'"{word}"'
