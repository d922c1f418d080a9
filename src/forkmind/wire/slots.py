"""The places in a request whose content can be shortened or replaced, with the request still valid."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from forkmind.wire.jsontext import Json, as_list, as_object, as_text, dumps
from forkmind.wire.neutral import Media, describe
from forkmind.wire.openai_parts import read_content

Path = tuple[str | int, ...]
SlotKind = Literal["system", "description", "message", "reasoning", "arguments", "result"]

PLACEHOLDER = "..."  # Stands where content may not be empty. Words such as "removed" would tell the model something.

_OPENAI_TEXT_FIELDS = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "reasoning_text": "text",
    "refusal": "refusal",
}
_BLANK_PNG = "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgAQAAAABbAUdZAAAADElEQVR42mNgGNwAAACgAAGO+7G0AAAAAElFTkSuQmCC"
BLANK_IMAGE = Media("image", f"data:image/png;base64,{_BLANK_PNG}")  # A small black square.
_SCHEMA_DATA = ("default", "const", "enum", "examples", "input_examples", "headers")


@dataclass(frozen=True, kw_only=True)
class Slot:
    """One text, or one image or file, and where it lies."""

    path: Path
    kind: SlotKind
    text: str  # Of an image or a file, a description.
    tool: str | None = None
    call_id: str | None = None
    earlier_results: int = 0  # How many results before its own, in the same item, have the same `call_id`.
    parameter: str = ""  # What a description is of, unless that is the tool itself.
    is_object: bool = False  # The request holds an object here, and `text` is its JSON.
    stand_in: Any = None  # What takes the place of an image or a file.
    carrier: Callable[[str], Json] | None = None  # Makes an item for a text, where the stand-in cannot hold one.
    removable: Path | None = None  # What to delete when no text is left. Without it, the placeholder is used.

    def under(self, *steps: str | int) -> "Slot":
        """The same slot, as seen from further out."""
        removable = None if self.removable is None else (*steps, *self.removable)
        return replace(self, path=(*steps, *self.path), removable=removable)


class SlotFinder(Protocol):
    """Finds a dialect's slots. What a provider has signed or encrypted is never one."""

    def in_item(self, item: Any) -> Iterator[Slot]:
        """The slots of one history item, with paths from that item."""

    def in_settings(self, request: Json) -> Iterator[Slot]:
        """The slots outside the history: the system field, then the descriptions of tools and of the output."""

    def required_word(self, request: Json) -> str | None:
        """A word, in lower case, that some message must hold for the provider to accept the request."""


def text_slot(value: Any, path: Path, kind: SlotKind, call_id: str | None = None) -> Iterator[Slot]:
    """A slot for the value, if it is a text with something in it."""
    if as_text(value).strip():
        yield Slot(path=path, kind=kind, text=value, call_id=call_id)


def argument_slot(value: Any, path: Path, tool: Any, call_id: str | None) -> Iterator[Slot]:
    """A slot for a call's arguments, which are an object or a text."""
    is_object = isinstance(value, dict)
    text = dumps(value).decode() if is_object else as_text(value)
    if text.strip():
        yield Slot(path=path, kind="arguments", text=text, tool=as_text(tool), call_id=call_id, is_object=is_object)


def openai_content_slots(
    content: Any, path: Path, kind: SlotKind, text_type: str, call_id: str | None = None
) -> Iterator[Slot]:
    """The slots of a `content` field in OpenAI's dialects. `text_type` is the `type` of a text among its parts."""
    yield from text_slot(content, path, kind, call_id)
    for index, part in enumerate(as_list(content)):
        yield from text_slot(part, (*path, index), kind, call_id)
        fields = as_object(part)
        if name := _OPENAI_TEXT_FIELDS.get(as_text(fields.get("type"))):
            yield from text_slot(fields.get(name), (*path, index, name), kind, call_id)
        elif isinstance(media := read_content([part])[0], Media):
            stand_in = {"type": text_type, "text": PLACEHOLDER}
            yield Slot(path=(*path, index), kind=kind, text=describe(media), call_id=call_id, stand_in=stand_in)


def description_slots(holder: Json, *fields: str) -> Iterator[Slot]:
    """Every description in these fields, which hold tools or the schema of the output."""
    for field in fields:
        yield from _descriptions(holder.get(field), (field,), tool=field, parameter=())


def _descriptions(value: Any, path: Path, tool: str, parameter: tuple[str, ...]) -> Iterator[Slot]:
    for index, element in enumerate(as_list(value)):
        yield from _descriptions(element, (*path, index), tool, parameter)
    fields = as_object(value)
    tool = as_text(fields.get("name")) or tool
    for name, inner in fields.items():
        if name == "description" and as_text(inner).strip():
            yield Slot(path=(*path, name), kind="description", text=inner, tool=tool, parameter=".".join(parameter))
        elif name == "properties":
            for key, schema in as_object(inner).items():
                yield from _descriptions(schema, (*path, name, key), tool, (*parameter, key))
        elif name not in _SCHEMA_DATA:
            yield from _descriptions(inner, (*path, name), tool, parameter)
