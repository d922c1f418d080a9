"""An edit: what to change in a recorded request, and the changing of it."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from forkmind.errors import InputError
from forkmind.timetravel.jsonpath import remove_path, set_path, steps_of
from forkmind.wire.dialect import Dialect, Slot
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.editing import with_text
from forkmind.wire.jsontext import Json, as_list, as_object
from forkmind.wire.neutral import Text, ToolResult


class Edit(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """Changes to a request. Message numbers count from 1, as `forkmind show` prints them, or from -1."""

    name: str | None = None  # Labels the branch.
    request: dict[str, Any] | None = None  # Replaces the whole request, before the other changes.
    system: str | None = None
    message: str | None = None  # The last user message.
    messages: dict[int, str] = {}
    results: dict[str, str] = {}  # By tool call id, or `@N` for the Nth result.
    model: str | None = None
    provider: str | None = None
    upstream: str | None = None
    dialect: str | None = None
    set: dict[str, Any] = {}  # By dotted path, in the dialect that is sent.
    unset: list[str] = []
    hint: str | None = None


def check_edit(edit: Edit) -> Edit:
    """Python callers' types are not checked when an edit is made."""
    try:
        msgspec.convert(msgspec.to_builtins(edit), Edit)
    except (TypeError, ValueError) as error:
        raise InputError(f"The edit is not usable: {error}. See the fields of Edit in docs/time-travel.md.") from error
    if "" in (edit.model, edit.message, *edit.messages.values()):
        raise InputError("A model or a message cannot be empty. Give a text, or remove the message with --edit.")
    return edit


def history_paths(edit: Edit) -> set[str]:
    """The paths in `set` and `unset` that lead into the messages."""
    fields = {dialect.history_field for dialect in DIALECTS.values()}
    return {path for path in (*edit.set, *edit.unset) if steps_of(path)[0] in fields}


def _edit_paths(dialect: Dialect, request: Json, edit: Edit, *, in_history: bool) -> None:
    inside = history_paths(edit)
    for path in (path for path in edit.unset if (path in inside) == in_history):
        remove_path(request, path)
    for path in (path for path in edit.set if (path in inside) == in_history):
        set_path(request, path, edit.set[path])
    if not isinstance(request.get(dialect.history_field), list):
        raise InputError(
            f"The edit leaves no list in `{dialect.history_field}`. Change messages with --message or --at."
        )


def edit_history(dialect: Dialect, request: Json, edit: Edit) -> None:
    """The changes to particular messages, which are made once and then are part of the history."""
    _edit_paths(dialect, request, check_edit(edit), in_history=True)
    items = request[dialect.history_field]
    texts = dict(edit.messages)
    if edit.message is not None:
        texts[_last_user_message(dialect, items)] = edit.message
    for number, text in texts.items():
        if not 1 <= abs(number) <= len(items):
            raise InputError(
                f"There is no message {number}: this request has {len(items)}. `forkmind show` numbers them."
            )
        if not dialect.editor.set_text(as_object(items[number - 1 if number > 0 else number]), text):
            raise InputError(f"Message {number} has no single text to replace. Use --result CALL_ID=TEXT, or --edit.")
    results = dialect.editor.results(items) if edit.results else []
    for name, text in edit.results.items():
        slot = _result_named(results, name)
        result = slot.holder[slot.at]
        has_media = any(
            as_object(part).get("type") != slot.text_type for part in as_list(result.get(slot.content_field))
        )
        result[slot.content_field] = with_text(result[slot.content_field], text, slot.text_type) if has_media else text


def _result_named(results: list[Slot], name: str) -> Slot:
    """By its call's id or, since ids can repeat, as `@N`: the request's Nth result."""
    if re.fullmatch(r"@[0-9]{1,9}", name) and 1 <= int(name[1:]) <= len(results):
        return results[int(name[1:]) - 1]
    ids = [str(slot.holder[slot.at].get(slot.id_field)) for slot in results]
    if name not in ids:
        known = ", ".join(ids[-5:]) or "none"
        raise InputError(f"This request has no result for the tool call {name!r}. Its latest are: {known}.")
    if ids.count(name) > 1:
        choices = " or ".join(f"@{number}" for number, one in enumerate(ids, 1) if one == name)
        raise InputError(f"Several results have the id {name!r}. Name one by its place: {choices}.")
    return results[ids.index(name)]


def _last_user_message(dialect: Dialect, items: list[Any]) -> int:
    """Its number. Anthropic's tool results travel in user messages, and those do not count."""
    for number in range(len(items), 0, -1):
        message = dialect.reader.message(items[number - 1])
        has_text = any(isinstance(part, Text) for part in message.parts)
        if message.role == "user" and (has_text or not any(isinstance(part, ToolResult) for part in message.parts)):
            return number
    raise InputError("This request has no user message. Use --at NUMBER=TEXT, or --edit.")


def edit_settings(dialect: Dialect, request: Json, edit: Edit) -> None:
    """The changes that hold for every request of a replay or rerun, but for the hint."""
    if edit.system is not None:
        dialect.editor.set_system(request, edit.system)
    if edit.model is not None:
        dialect.set_model(request, edit.model)
    _edit_paths(dialect, request, edit, in_history=False)
