"""An edit: what the user wants changed in a request, and the functions that make those changes."""

import copy
import re
from collections.abc import Container
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.timetravel.edit.text_changes import change_text, text_changes
from forkmind.timetravel.edit.tools import set_tools
from forkmind.timetravel.jsonpath import Removal, set_path, steps_of
from forkmind.wire.dialect import Dialect, ResultSlot
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.jsontext import Json, as_object
from forkmind.wire.neutral import Text, ToolResult


class Edit(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """Changes to a request. Message numbers count from 1, as `forkmind show` prints them, or from -1.

    Numbers and indexes count in the request as it was recorded, whatever else the edit removes.
    """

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
    tools: list[dict[str, Any]] | None = None  # In place of the request's own, as OpenAI, Anthropic or MCP writes them.
    replace: dict[str, str] = {}  # Texts in the prompt, each with its new text.
    patch: dict[str, str] = {}  # The whole text of a prompt's template, with that of the changed template.


def check_edit(edit: Edit) -> Edit:
    """Returns the edit, or refuses it. Nothing checks the types when a Python caller makes one."""
    try:
        msgspec.convert(msgspec.to_builtins(edit), Edit)
    except (TypeError, ValueError) as error:
        raise InputError(f"The edit is not usable: {error}. See the fields of Edit in docs/time-travel.md.") from error
    if "" in (edit.model, edit.message, *edit.messages.values()):
        raise InputError(
            "A model or a message cannot be empty. Give a text, or remove the message by editing the whole request.",
            options=("edit",),
        )
    text_changes(edit.replace, edit.patch)
    return edit


def has_changes(edit: Edit) -> bool:
    """Whether the edit does more than name a branch."""
    return replace(edit, name=None) != Edit()


def history_paths(edit: Edit) -> set[str]:
    """The paths in `set` and `unset` that lead into the messages."""
    # A single prompt has no messages to lead into, and `prompt` is a setting in Responses.
    history_fields = {dialect.history_field for dialect in DIALECTS.values() if not dialect.is_single_prompt}
    return {path for path in (*edit.set, *edit.unset) if steps_of(path)[0] in history_fields}


def edit_settings(dialect: Dialect, request: Json, edit: Edit) -> None:
    """Make the changes that hold for every request of a replay or rerun, but for the hint.

    The request may share its fields' values and its history items with others, so those are replaced and not changed.
    """
    if edit.system is not None:
        dialect.editor.set_system(request, edit.system)
    for change in text_changes(edit.replace, edit.patch):
        change_text(dialect, request, change)
    if edit.tools is not None:
        set_tools(dialect, request, edit.tools)
    if edit.model is not None:
        dialect.set_model(request, edit.model)
    edit = replace(
        edit,
        set={dialect.setting_path(request, path): value for path, value in edit.set.items()},
        unset=[dialect.setting_path(request, path) for path in edit.unset],
    )
    other_paths = {*edit.set, *edit.unset} - history_paths(edit)
    edited_names = {steps_of(path)[0] for path in other_paths}
    for name in request:
        if name in edited_names or "*" in edited_names:
            request[name] = copy.deepcopy(request[name])
    removal = _edit_paths(dialect, request, edit, other_paths)
    removal.finish()


def edit_history(dialect: Dialect, request: Json, edit: Edit) -> None:
    """Make the changes to particular messages. They are made once, and then are part of the history."""
    check_edit(edit)
    removal = _edit_paths(dialect, request, edit, history_paths(edit))
    items = request[dialect.history_field]

    texts = dict(edit.messages)
    if edit.message is not None:
        texts[_last_user_message(dialect, items, removal)] = edit.message
    for number, text in texts.items():
        _set_message(dialect, items, number, text)

    if edit.results:
        results = dialect.editor.results(items)
        for name, text in edit.results.items():
            _result_named(results, name).set_text(text)
    removal.finish()


def _edit_paths(dialect: Dialect, request: Json, edit: Edit, paths: Container[str]) -> Removal:
    """Apply those of the edit's `unset` and `set` that are in `paths`. The caller finishes the removal."""
    removal = Removal(request, [steps_of(path) for path in edit.unset if path in paths])
    for path, value in edit.set.items():
        if path in paths:
            set_path(request, path, value)
    if not isinstance(request.get(dialect.history_field), list):
        raise InputError(
            f"The edit leaves no list in `{dialect.history_field}`. Change the messages one by one instead.",
            options=("message", "at"),
        )
    return removal


def _set_message(dialect: Dialect, items: list[Any], number: int, text: str) -> None:
    if not 1 <= abs(number) <= len(items):
        raise InputError(f"There is no message {number}: this request has {len(items)}. `forkmind show` numbers them.")
    index = number - 1 if number > 0 else number
    if not dialect.editor.set_text(as_object(items[index]), text):
        raise InputError(
            f"Message {number} has no single text to replace. Name a result by its call, or edit the whole request.",
            options=("result", "edit"),
        )


def result_index(results: list[ResultSlot], name: str) -> int | None:
    """The index of the first result that has this call id, or of the Nth for `@N`. None if there is no such result."""
    if re.fullmatch(r"@[0-9]{1,9}", name) and 1 <= int(name[1:]) <= len(results):
        return int(name[1:]) - 1
    return next((index for index, slot in enumerate(results) if str(slot.call_id) == name), None)


def _result_named(results: list[ResultSlot], name: str) -> ResultSlot:
    """The result that has this call id. Ids can repeat, so `@N` names the request's Nth result."""
    index = result_index(results, name)
    call_ids = [str(slot.call_id or f"@{number}") for number, slot in enumerate(results, 1)]
    if index is None:
        latest = ", ".join(call_ids[-5:]) or "none"
        raise InputError(f"This request has no result for the tool call {name!r}. Its latest are: {latest}.")
    if call_ids.count(name) > 1:
        choices = " or ".join(f"@{number}" for number, call_id in enumerate(call_ids, 1) if call_id == name)
        raise InputError(f"Several results have the id {name!r}. Name one by its place: {choices}.")
    return results[index]


def _last_user_message(dialect: Dialect, items: list[Any], removal: Removal) -> int:
    """The number of the last user message that stays. One that only carries Anthropic's tool results does not count."""
    for number in range(len(items), 0, -1):
        if removal.will_remove(items, number - 1):
            continue
        message = dialect.reader.message(items[number - 1])
        has_text = any(isinstance(part, Text) for part in message.parts)
        has_results = any(isinstance(part, ToolResult) for part in message.parts)
        if message.role == "user" and (has_text or not has_results):
            return number
    raise InputError(
        "This request has no user message. Name a message by its number, or edit the whole request.",
        options=("at", "edit"),
    )
