"""The text of a message's part, in the form that search reads."""

from collections.abc import Iterator
from typing import assert_never

from forkmind.store.search.passages import Passage
from forkmind.wire import jsontext
from forkmind.wire.neutral import Media, Opaque, Part, Reasoning, Reference, Refusal, Text, ToolCall, ToolResult

_UNREADABLE_FIELDS = ("encrypted_content", "encrypted_index", "signature", "data", "result", "id", "type")


def part_passages(part: Part, node_seq: int, place: str, even_if_known: bool) -> Iterator[Passage]:
    """The searchable text of one part. Reasoning, tool calls and tool results have places of their own."""
    match part:
        case Text(text) | Refusal(text):
            pass
        case Reasoning(text):
            place = "reasoning"
        case ToolCall(_, name, args):
            place = "call"
            text = "\n".join([name, *_lines(args, skipped=())])
        case ToolResult(_, parts):
            for inner in parts:
                yield from part_passages(inner, node_seq, "result", even_if_known)
            return
        case Opaque(_, value):
            text = "\n".join(_lines(value, skipped=_UNREADABLE_FIELDS))
        case Media() | Reference():
            return
        case _:
            assert_never(part)
    if text:
        yield Passage(node_seq=node_seq, place=place, text=text, even_if_known=even_if_known)


def _lines(value: object, skipped: tuple[str, ...], label: str = "") -> Iterator[str]:
    """A line for each value inside a JSON value, such as `a.b: text`. Text reads as it is, not as JSON escapes it."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name not in skipped:
                yield from _lines(inner, skipped, f"{label.replace(': ', '.')}{name}: ")
    elif isinstance(value, list):
        for inner in value:
            yield from _lines(inner, skipped, label)
    elif isinstance(value, str):
        yield label + value
    else:
        yield label + jsontext.dumps(value).decode()
