"""Turns one list of messages into calls: each reply is the answer to all that came before it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from forkmind.errors import InputError
from forkmind.reconstruct.plain_forms import PlainForm, form_of, known_role
from forkmind.reconstruct.source import Lack, SourceCall
from forkmind.timetravel.edit.tools import set_tools
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import without_fields
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text, dumps, loads_or_text
from forkmind.wire.neutral import paragraphs_of

_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")


@dataclass(frozen=True, kw_only=True)
class PlainConversation:
    """A list of messages, in the dialect that it is written in."""

    form: PlainForm
    model: str | None
    fields: Json  # Those of a request, but for its messages.
    messages: list[Json]
    replies: list[range]  # Where each is in the messages.

    @staticmethod
    def of(wrapper: Json) -> "PlainConversation":
        """Read an object whose `messages` are all messages. Its fields that no request has are left out."""
        messages = [_as_sent(message) for message in wrapper["messages"]]
        tools = _tools_in(wrapper)
        form = form_of(messages, tools)
        dialect = form.dialect
        if dialect is CHAT:
            messages = [_with_arguments_as_text(message) for message in messages]

        request: Json = {}
        model = as_text(wrapper.get("model") or wrapper.get("modelId")) or None
        if model:
            dialect.set_model(request, model)
        for name in (*form.settings, dialect.tools_field, "functions"):
            if wrapper.get(name) not in (None, []) and name != "tools":
                request[name] = wrapper[name]
        request[dialect.history_field] = messages
        _add_tools(dialect, request, tools)
        _add_system(form, request, wrapper)

        messages = request.pop(dialect.history_field)
        replies = _replies_in(form, messages)
        return PlainConversation(form=form, model=model, fields=request, messages=messages, replies=replies)

    @property
    def unanswered(self) -> int:
        """How many messages follow the last reply. No call holds them."""
        return len(self.messages) - self.replies[-1].stop

    def calls(self, *, after_damage: int = 0) -> Iterator[SourceCall]:
        """`after_damage` is how many of the last messages follow a damaged line, which may have been a message."""
        first_doubtful = len(self.messages) - after_damage
        dialect = self.form.dialect
        lacks = self._lacks()
        parent = None
        for reply in self.replies:
            call_id = str(reply.start)
            yield SourceCall(
                id=call_id,
                parent=parent,
                dialect=dialect,
                model=self.model,
                request={**self.fields, dialect.history_field: self.messages[: reply.start]},
                response=self.form.response(self.messages[reply.start : reply.stop]),
                lacks=(*lacks, "history") if reply.stop > first_doubtful else lacks,
            )
            parent = call_id

    def _lacks(self) -> tuple[Lack, ...]:
        dialect = self.form.dialect
        first_request = {**self.fields, dialect.history_field: self.messages[: self.replies[0].start]}
        is_given: dict[Lack, bool] = {
            "system": any(message.role == "system" for message in dialect.messages(first_request)),
            "tools": dialect.tools_field in self.fields or "functions" in self.fields,
            "model": self.model is not None,
            "settings": any(name in self.fields for name in self.form.settings),
            "usage": False,
            "times": False,
        }
        return tuple(lack for lack, given in is_given.items() if not given)


def _as_sent(message: Json) -> Json:
    """The message with its role as an API spells it, and without the `weight` that only fine-tuning takes."""
    sent = without_fields(message, "weight")
    return {**sent, "role": known_role(sent["role"])} if "role" in sent else sent


def _tools_in(wrapper: Json) -> list[Json]:
    tools = wrapper.get("tools")
    if isinstance(tools, str):  # Data sets often hold them as JSON text.
        tools = loads_or_text(tools.encode(errors="replace"))
    return as_objects(tools)


def _add_tools(dialect: Dialect, request: Json, tools: list[Json]) -> None:
    """Add the tools as they are, unless they are functions in another form than the messages, which no API takes."""
    if not tools:
        return
    if all("function" in tool or "parameters" in tool or "inputSchema" in tool for tool in tools):
        with suppress(InputError):  # One has no name.
            set_tools(dialect, request, tools)
            return
    request["tools"] = tools


def _add_system(form: PlainForm, request: Json, wrapper: Json) -> None:
    """Put the system prompt where the dialect has it, whether the source has it among the messages or beside them."""
    dialect = form.dialect
    messages = request[dialect.history_field]
    system: Any = next(filter(None, map(wrapper.get, _SYSTEM_FIELDS)), None)
    if system is None and not form.has_system_role and messages and messages[0].get("role") == "system":
        system = paragraphs_of(dialect.reader.message(messages.pop(0)).parts)
    if not system:
        return
    if dialect.system_field is None:
        messages.insert(0, {"role": "system", "content": system})
    elif isinstance(system, str):
        dialect.editor.set_system(request, system)
    else:
        request[dialect.system_field] = system


def _with_arguments_as_text(message: Json) -> Json:
    """Data sets often hold a call's arguments as an object, where the API has JSON text."""
    calls = []
    for call in as_objects(message.get("tool_calls")):
        function = as_object(call.get("function"))
        arguments = function.get("arguments")
        if isinstance(arguments, dict):
            calls.append({**call, "function": {**function, "arguments": dumps(arguments).decode()}})
        else:
            calls.append(call)
    return {**message, "tool_calls": calls} if calls else message


def _replies_in(form: PlainForm, messages: list[Json]) -> list[range]:
    """A greeting that opens the list answers nothing, and is no reply."""
    replies: list[range] = []
    has_input = False
    for index, message in enumerate(messages):
        if form.dialect.reader.message(message).role != "assistant":
            has_input = True
        elif form.joins_replies and replies and replies[-1].stop == index:
            replies[-1] = range(replies[-1].start, index + 1)
        elif has_input:
            replies.append(range(index, index + 1))
    return replies
