"""Replacements and patches: changes to part of a prompt, which leave the rest as each request has it.

A change is made in the system prompt. Where that has no place for it, it is made in the user's messages, since a
template may be there. A model's replies and the tools' results are never changed.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from forkmind.errors import InputError
from forkmind.timetravel.edit.patching import template_patch
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_object

# Where a change was made. `already` is for a prompt that had the new text before.
Outcome = Literal["system", "user", "already", "nowhere"]

_TEXT_FIELDS = ("text", "content", "parts")
_SYSTEM_ROLES = ("system", "developer")


@dataclass(frozen=True, kw_only=True)
class TextChange:
    """One replacement of a text, or one patch from an old template to a new one."""

    kind: Literal["replace", "patch"]
    old: str
    new: str

    def in_words(self) -> str:
        if self.kind == "patch":
            return f"The patch at {template_patch(self.old, self.new).first_line!r}"
        return f"The replacement of {self.old[:80]!r}"

    def apply(self, text: str) -> str | None:
        """The changed text, which is the same if it has the change already. None if the change has no place in it."""
        if self.kind == "patch":
            return template_patch(self.old, self.new).apply(text)
        old, new = self.old, self.new
        if old not in text and "\r\n" in text:
            old, new = (re.sub(r"\r?\n", "\r\n", side) for side in (old, new))
        if old not in text:
            return text if new.strip() and new in text else None
        if old in new:  # An addition must not be made a second time.
            return new.join(piece.replace(old, new) for piece in text.split(new))
        return text.replace(old, new)


def text_changes(replacements: Mapping[str, str], patches: Mapping[str, str]) -> list[TextChange]:
    """The changes in the order that they are made. One that could change no prompt is refused."""
    for old, new in patches.items():
        if not old.strip() or not new.strip():
            raise InputError("A template of the patch is empty. Give the old one, and then the changed one.")
        template_patch(old, new)
    for old, new in replacements.items():
        if not old or old == new:
            raise InputError("A replacement needs a text to look for, and another one for it.", options=("replace",))
    return [
        *(TextChange(kind="patch", old=old, new=new) for old, new in patches.items()),
        *(TextChange(kind="replace", old=old, new=new) for old, new in replacements.items()),
    ]


def change_text(dialect: Dialect, request: Json, change: TextChange) -> Outcome:
    """Make a change in a request. Its fields' values and its history items are replaced, and not changed."""
    is_changed: list[bool] = []  # For each text in which the change has a place.

    def changed(text: str) -> str:
        new_text = change.apply(text)
        if new_text is None:
            return text
        is_changed.append(new_text != text)
        return new_text

    for name in dialect.system_fields:
        if name in request:
            request[name] = _with_texts(request[name], changed)
    _change_messages(dialect, request, _SYSTEM_ROLES, changed)
    if is_changed:
        return "system" if any(is_changed) else "already"
    _change_messages(dialect, request, ("user",), changed)
    if is_changed:
        return "user" if any(is_changed) else "already"
    return "nowhere"


def system_texts(dialect: Dialect, request: Json) -> list[str]:
    """The texts of a request's system prompt, without what its client changes from run to run."""
    texts = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    messages = [item for item in dialect.history(request) if as_object(item).get("role") in _SYSTEM_ROLES]
    for value in filter(None, [dialect.system(request), *messages]):
        _with_texts(dialect.editor.strip_volatile(value), collect)
    return texts


def _change_messages(dialect: Dialect, request: Json, roles: tuple[str, ...], changed: Callable[[str], str]) -> None:
    items = request[dialect.history_field]
    for index, item in enumerate(items):
        role = "user" if isinstance(item, str) else as_object(item).get("role") or dialect.implied_role
        if role in roles:
            items[index] = _with_texts(item, changed)


def _with_texts(value: Any, changed: Callable[[str], str]) -> Any:
    """A message or a system field with its texts changed. It is the very same object if none of them is."""
    if isinstance(value, str):
        return changed(value)
    new_value = value
    if isinstance(value, list):
        new_value = [_with_texts(element, changed) for element in value]
    elif isinstance(value, dict) and value.get("type") in (None, "message", "text", "input_text"):
        new_value = value | {name: _with_texts(value[name], changed) for name in _TEXT_FIELDS if name in value}
    return value if new_value == value else new_value
