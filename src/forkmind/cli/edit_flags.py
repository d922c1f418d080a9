"""The flags that edit a request before it is sent again, and how they become `Edit`s.

`fork`, `replay`, `rerun` and the test runs share them.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from forkmind.capture.launch import windows
from forkmind.errors import InputError
from forkmind.files import read_text

if TYPE_CHECKING:
    from forkmind.timetravel.edit.edits import Edit
    from forkmind.timetravel.rerun.options import GivenCall

_PANEL = "Edits"
KEY_HELP = "Default: FORKMIND_API_KEY, else the provider's variable."


def pair_option(flag: str, metavar: str, help_text: str, panel: str = _PANEL) -> Any:
    """An option that repeats and takes two values. `CommandWithValueNames` knows it by its metavar."""
    return Option(flag, metavar=metavar, parser=lambda pair: pair, help=help_text, rich_help_panel=panel)


System = Annotated[str | None, Option(help="A new system prompt.", rich_help_panel=_PANEL)]
SystemFile = Annotated[Path | None, Option(help="The same, from a file.", rich_help_panel=_PANEL)]
SystemFiles = Annotated[
    list[Path] | None, Option("--system-file", help="The same, from a file. Repeatable.", rich_help_panel=_PANEL)
]
Replacements = Annotated[list[Any] | None, pair_option("--replace", "OLD NEW", "Replace a text in each prompt.")]
Patches = Annotated[
    list[Any] | None, pair_option("--patch", "OLD_FILE NEW_FILE", "Make a template's change in each prompt.")
]
ToolsFile = Annotated[Path | None, Option(help="New tools, from a JSON list.", rich_help_panel=_PANEL)]
LastMessage = Annotated[str | None, Option("--message", "-m", help="A new last user message.", rich_help_panel=_PANEL)]
At = Annotated[
    list[str] | None,
    Option(metavar="NUMBER=TEXT", help="A new text for a message, as `show` numbers them.", rich_help_panel=_PANEL),
]
Results = Annotated[
    list[str] | None, Option("--result", metavar="CALL_ID=TEXT", help="A new tool result.", rich_help_panel=_PANEL)
]
FixedResults = Annotated[
    list[str] | None,
    Option(
        "--tool-result",
        metavar="TOOL=TEXT",
        help="A fixed result for a tool that the baseline never called.",
        rich_help_panel="Route",
    ),
]
Replies = Annotated[
    list[str] | None,
    Option("--reply", metavar="STEP=TEXT", help="Answer a step with this text.", rich_help_panel=_PANEL),
]
Calls = Annotated[
    list[str] | None,
    Option("--call", metavar="STEP=NAME:JSON", help="Answer a step with this tool call.", rich_help_panel=_PANEL),
]
Models = Annotated[list[str] | None, Option("--model", help="Another model.", rich_help_panel=_PANEL)]
Provider = Annotated[str | None, Option(help="Another provider.", rich_help_panel=_PANEL)]
Upstream = Annotated[str | None, Option("--upstream", "-u", help="Another base URL.", rich_help_panel=_PANEL)]
Dialect = Annotated[
    str | None,
    Option(
        help="Translate to `chat`, `responses`, `messages`, `gemini`, `ollama` or `bedrock`.", rich_help_panel=_PANEL
    ),
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="PATH=VALUE", help="Set a field, as in `temperature=0`.", rich_help_panel=_PANEL),
]
Removals = Annotated[
    list[str] | None, Option("--unset", metavar="PATH", help="Remove a field.", rich_help_panel=_PANEL)
]
Hints = Annotated[
    list[str] | None,
    Option("--hint", metavar="[NAME=]TEXT", help="An instruction added at the end.", rich_help_panel=_PANEL),
]
InEditor = Annotated[bool, Option("--edit", "-e", help="Edit the whole request in $EDITOR.", rich_help_panel=_PANEL)]
Key = Annotated[str | None, Option("--key", "-k", help=KEY_HELP)]


@dataclass(kw_only=True)
class EditFlags:
    """The values of one command's edit flags, as they were typed."""

    system: str | None = None
    system_file: Path | None = None
    system_files: list[Path] | None = None  # For `variants`.
    replacements: list[tuple[str, str]] | None = None
    patches: list[tuple[str, str]] | None = None
    tools_file: Path | None = None
    models: list[str] | None = None
    provider: str | None = None
    upstream: str | None = None
    assignments: list[str] | None = None
    removals: list[str] | None = None
    hints: list[str] | None = None
    message: str | None = None
    at: list[str] | None = None
    results: list[str] | None = None
    dialect: str | None = None
    request: dict[str, Any] | None = None  # The whole request, as it came back from the user's editor.

    def edits(self) -> list["Edit"]:
        """Make one edit for each hint with each model."""
        from forkmind.timetravel.edit.edits import Edit

        shared_fields = self._shared_fields()
        named_hints: Sequence[tuple[str | None, str | None]] = [(None, None)]
        if self.hints:
            named_hints = [_split_hint(hint) for hint in self.hints]
        models: Sequence[str | None] = self.models or (None,)

        edits = []
        for hint_name, hint in named_hints:
            for model in models:
                name = ", ".join(part for part in (hint_name, model) if part)
                edits.append(Edit(**shared_fields, hint=hint, model=model, name=name or None))
        return edits

    def variants(self) -> list["Edit"]:
        """Make one edit for each prompt file with each hint and model. Their names quote no prompt."""
        from forkmind.timetravel.edit.edits import Edit

        system_files: Sequence[Path | None] = self.system_files or (self.system_file,)
        named_hints: Sequence[tuple[str | None, str | None]] = [(None, None)]
        if self.hints:
            split_hints = enumerate(map(_split_hint, self.hints), 1)
            named_hints = [(name or f"hint {number}", text) for number, (name, text) in split_hints]
        models: Sequence[str | None] = self.models or (None,)

        variants = []
        for system_file in system_files:
            shared_fields = replace(self, system_file=system_file)._shared_fields()
            for (hint_name, hint), model in product(named_hints, models):
                name = ", ".join(part for part in (self._file_label(system_file), hint_name, model) if part)
                variants.append(Edit(**shared_fields, hint=hint, model=model, name=name or self._shared_label()))
        return variants

    def _file_label(self, system_file: Path | None) -> str | None:
        """A prompt file's name, with its folder if another has the same name."""
        if system_file is None:
            return None
        namesakes = {path for path in self.system_files or () if path.name == system_file.name}
        return system_file.as_posix() if len(namesakes) > 1 else system_file.name

    def _shared_label(self) -> str | None:
        """A name for the changes that every variant has."""
        labels = [Path(new_file).name for _, new_file in self.patches or ()]
        if self.replacements:
            labels.append("replaced text")
        if self.tools_file:
            labels.append(self.tools_file.name)
        return ", ".join(labels) or None

    def single_edit(self, command: str) -> "Edit":
        """Make the edit for a command that cannot try several side by side."""
        edits = self.edits()
        if len(edits) > 1:
            raise InputError(f"`{command}` takes one --hint and one --model. Run it once for each, or use `fork`.")
        return edits[0]

    def _shared_fields(self) -> dict[str, Any]:
        """The fields of `Edit` that are the same for every hint and model."""
        from forkmind.timetravel.edit.prompt_file import read_prompt
        from forkmind.timetravel.edit.tools import read_tools

        if self.system is not None and self.system_file:
            raise InputError("--system and --system-file both give the system prompt. Give one of them.")
        texts_by_number = _parse_pairs(self.at, "--at", "NUMBER=TEXT", name_pattern="-?[0-9]{1,9}")
        system = read_prompt(self.system_file) if self.system_file else self.system
        results = _parse_pairs(self.results, "--result", "CALL_ID=TEXT")
        assignments = _parse_pairs(self.assignments, "--set", "PATH=VALUE")
        return {
            "request": self.request,
            "system": system,
            "replace": parse_replacements(self.replacements),
            "patch": read_patches(self.patches),
            "tools": read_tools(self.tools_file) if self.tools_file else None,
            "message": self.message,
            "messages": {int(number): text for number, text in texts_by_number.items()},
            "results": results,
            "provider": self.provider,
            "upstream": self.upstream,
            "dialect": self.dialect,
            "set": {path: _json_or_string(text) for path, text in assignments.items()},
            "unset": self.removals or [],
        }


def parse_replacements(pairs: Sequence[tuple[str, str]] | None) -> dict[str, str]:
    """Read each `--replace OLD NEW`."""
    replacements: dict[str, str] = {}
    for old, new in pairs or ():
        if replacements.setdefault(old, new) != new:
            raise InputError(f"{old[:60]!r} is replaced twice. Replacements add up, so try each in a run of its own.")
    return replacements


def read_patches(pairs: Sequence[tuple[str, str]] | None) -> dict[str, str]:
    """Read the files of each `--patch OLD_FILE NEW_FILE`."""
    patches: dict[str, str] = {}
    for old_file, new_file in pairs or ():
        old, new = read_text(Path(old_file)), read_text(Path(new_file))
        if patches.setdefault(old, new) != new:
            raise InputError(f"{old_file} is patched twice. Patches add up, so try each in a run of its own.")
    return patches


def parse_fixed_results(values: list[str] | None) -> dict[str, str]:
    """Read each `--tool-result TOOL=TEXT`."""
    return _parse_pairs(values, "--tool-result", "TOOL=TEXT")


def parse_replies(values: list[str] | None) -> dict[int, str]:
    """Read each `--reply STEP=TEXT`."""
    texts = _parse_pairs(values, "--reply", "STEP=TEXT", name_pattern="[0-9]{1,9}")
    return {int(step): text for step, text in texts.items()}


def parse_calls(values: list[str] | None) -> dict[int, list["GivenCall"]]:
    """Read each `--call STEP=NAME:JSON`. A step may have several, and a call without arguments needs no JSON."""
    from forkmind.timetravel.rerun.options import GivenCall

    calls: dict[int, list[GivenCall]] = {}
    for value in values or []:
        match = re.fullmatch(r"([0-9]{1,9})=([^:{\s]+)(?::(.*))?", value, re.DOTALL)
        arguments = _json_or_string(match[3] or "{}") if match else None
        if not match or not isinstance(arguments, dict):
            raise InputError(
                f"""--call takes a step, a tool and a JSON object, as in 2='search:{{"q": "x"}}', not {value[:60]!r}."""
            )
        calls.setdefault(int(match[1]), []).append(GivenCall(name=match[2], arguments=arguments))
    return calls


def _parse_pairs(values: list[str] | None, flag: str, shape: str, name_pattern: str = "[^=]+") -> dict[str, str]:
    """Split each value of a repeated flag at its `=`. `flag` and `shape` are for the error."""
    pairs = {}
    for value in values or []:
        match = re.fullmatch(f"({name_pattern})=(.*)", value, re.DOTALL)
        if not match:
            raise InputError(f"{flag} takes {shape}, not {value[:60]!r}.")
        pairs[match[1]] = match[2]
    return pairs


def _split_hint(value: str) -> tuple[str | None, str]:
    """Split `[NAME=]TEXT` into the name, if it has one, and the text."""
    match = re.fullmatch(r"([\w-]{0,40})=(.*)", value, re.DOTALL)
    if not match:
        return None, value
    return match[1] or None, match[2]


def _json_or_string(text: str) -> Any:
    from forkmind.wire.jsontext import loads_or_text

    return loads_or_text(text.encode(errors="replace"))


def _editor_command() -> str:
    for variable in ("VISUAL", "EDITOR"):
        if os.environ.get(variable):
            return os.environ[variable]
    return "notepad" if os.name == "nt" else "vi"


def edit_in_editor(request: dict[str, Any]) -> dict[str, Any]:
    """Open a request in the user's editor, and return what they saved. If that is not usable, its file is kept."""
    from forkmind.wire.jsontext import dumps, indent

    descriptor, name = tempfile.mkstemp(prefix="forkmind-request-", suffix=".json")
    path = Path(name)
    with os.fdopen(descriptor, "wb") as file:
        file.write(indent(dumps(request)) + b"\n")

    editor = _editor_command()
    try:
        editor_words = shlex.split(editor, posix=os.name != "nt")
        command = [*editor_words, name]
        if sys.platform == "win32":  # An editor such as `code` is a batch file there.
            exit_code = subprocess.call(windows.command_line(command, os.environ, Path.cwd()))
        else:
            exit_code = subprocess.call(command)
    except (OSError, ValueError) as error:
        path.unlink()
        raise InputError(f"Cannot start the editor {editor!r}. Set EDITOR to one that is installed.") from error

    try:
        edited = json.loads(read_text(path)) if exit_code == 0 else None
    except (ValueError, RecursionError) as error:
        raise InputError(f"That is not valid JSON ({error}), so nothing was sent. Your edit is in {name}.") from error
    if not isinstance(edited, dict):
        raise InputError(f"The editor failed or left no JSON object, so nothing was sent. Your edit is in {name}.")
    path.unlink()
    return edited
