"""Reading the value in a slot, and putting a text in its place."""

from typing import Any

from forkmind.wire.jsontext import as_object, as_text
from forkmind.wire.slots import Path, Slot


def value_at(holder: Any, path: Path) -> Any:
    for step in path:
        holder = holder[step]
    return holder


def with_value(holder: Any, path: Path, value: Any) -> Any:
    """A copy with this value at the path. What is not on the path is shared."""
    if not path:
        return value
    changed = holder.copy()
    changed[path[0]] = with_value(holder[path[0]], path[1:], value)
    return changed


def with_text_in(item: Any, slot: Slot, text: str) -> list[Any]:
    """The history item with `text` in the slot, followed by any item that is needed to carry the text."""
    if slot.is_object:  # Only an object may stand here, as in a `json` result of Bedrock's.
        return [with_value(item, slot.path, {"text": text})]
    if slot.stand_in is None:
        return [with_value(item, slot.path, text)]
    if isinstance(slot.stand_in, str):  # Ollama's images are a list beside the message's one text.
        content = f"{as_text(item.get('content'))}\n\n{text}".lstrip()
        return [with_value(item, slot.path, slot.stand_in) | {"content": content}]
    if slot.carrier:
        return [with_value(item, slot.path, slot.stand_in), slot.carrier(text)]
    part = {**slot.stand_in, "text": text}
    if marker := as_object(value_at(item, slot.path)).get("cache_control"):
        part["cache_control"] = marker
    return [with_value(item, slot.path, part)]
