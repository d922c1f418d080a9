"""The flags that make an edit."""

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from forkmind.errors import InputError
from forkmind.files import read_text

if TYPE_CHECKING:
    from forkmind.timetravel.edit.edits import Edit

_PANEL = "Edits"
System = Annotated[str | None, Option(help="A new system prompt.", rich_help_panel=_PANEL)]
SystemFile = Annotated[Path | None, Option(help="The same, from a file.", rich_help_panel=_PANEL)]
LastMessage = Annotated[str | None, Option("--message", "-m", help="A new last user message.", rich_help_panel=_PANEL)]
At = Annotated[
    list[str] | None,
    Option(metavar="NUMBER=TEXT", help="A new text for a message, as `show` numbers them.", rich_help_panel=_PANEL),
]
Results = Annotated[
    list[str] | None, Option("--result", metavar="CALL_ID=TEXT", help="A new tool result.", rich_help_panel=_PANEL)
]
Models = Annotated[list[str] | None, Option("--model", help="Another model.", rich_help_panel=_PANEL)]
Provider = Annotated[str | None, Option(help="Another provider.", rich_help_panel=_PANEL)]
Upstream = Annotated[str | None, Option(help="Another base URL.", rich_help_panel=_PANEL)]
Dialect = Annotated[str | None, Option(help="Translate to `chat`, `responses` or `messages`.", rich_help_panel=_PANEL)]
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
Key = Annotated[str | None, Option("--key", "-k", help="Default: FORKMIND_API_KEY, else the provider's variable.")]


@dataclass
class EditFlags:
    system: str | None = None
    system_file: Path | None = None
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
    request: dict[str, Any] | None = None

    def fanned_out(self) -> list["Edit"]:
        """One edit for each hint with each model."""
        from forkmind.timetravel.edit.edits import Edit

        if self.system is not None and self.system_file:
            raise InputError("--system and --system-file both give the system prompt. Give one of them.")
        numbered = _pairs(self.at, "--at", "NUMBER=TEXT", "-?[0-9]{1,9}")
        shared: dict[str, Any] = {
            "request": self.request,
            "system": read_text(self.system_file) if self.system_file else self.system,
            "message": self.message,
            "messages": {int(number): text for number, text in numbered.items()},
            "results": _pairs(self.results, "--result", "CALL_ID=TEXT"),
            "provider": self.provider,
            "upstream": self.upstream,
            "dialect": self.dialect,
            "set": {path: _value(text) for path, text in _pairs(self.assignments, "--set", "PATH=VALUE").items()},
            "unset": self.removals or [],
        }
        hints = [_named_hint(hint) for hint in self.hints or []] or [(None, None)]
        models: Sequence[str | None] = self.models or (None,)
        return [
            Edit(**shared, hint=hint, model=model, name=", ".join(filter(None, (name, model))) or None)
            for name, hint in hints
            for model in models
        ]

    def single(self, command: str) -> "Edit":
        first, *others = self.fanned_out()
        if others:
            raise InputError(f"`{command}` takes one --hint and one --model. Run it once for each, or use `fork`.")
        return first


def _pairs(given: list[str] | None, flag: str, shape: str, name: str = "[^=]+") -> dict[str, str]:
    pairs = {}
    for text in given or []:
        if not (parts := re.fullmatch(f"({name})=(.*)", text, re.DOTALL)):
            raise InputError(f"{flag} takes {shape}, not {text[:60]!r}.")
        pairs[parts[1]] = parts[2]
    return pairs


def _named_hint(text: str) -> tuple[str | None, str | None]:
    parts = re.fullmatch(r"([\w-]{0,40})=(.*)", text, re.DOTALL)
    return (parts[1] or None, parts[2]) if parts else (None, text)


def _value(text: str) -> Any:
    """JSON where it is that, else a string."""
    from forkmind.wire.jsontext import loads_or_text

    return loads_or_text(text.encode(errors="replace"))


def edit_in_editor(request: dict[str, Any]) -> dict[str, Any]:
    from forkmind.wire.jsontext import dumps, indent

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    descriptor, name = tempfile.mkstemp(prefix="forkmind-request-", suffix=".json")
    with os.fdopen(descriptor, "wb") as file:
        file.write(indent(dumps(request)) + b"\n")
    try:
        code = subprocess.call([*shlex.split(editor, posix=os.name != "nt"), name])
    except (OSError, ValueError) as error:
        Path(name).unlink()
        raise InputError(f"Cannot start the editor {editor!r}. Set EDITOR to one that is installed.") from error
    try:
        edited = None if code else json.loads(read_text(Path(name)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"That is not valid JSON ({error}), so nothing was sent. Your edit is in {name}.") from error
    if not isinstance(edited, dict):
        raise InputError(f"The editor failed or left no JSON object, so nothing was sent. Your edit is in {name}.")
    Path(name).unlink()
    return edited
