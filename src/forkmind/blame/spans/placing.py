"""Lists a request's slots with their places, and finds a piece of one in the blocks that the dashboard shows."""

from dataclasses import dataclass

from forkmind.blame.spans.model import Mark, Place
from forkmind.blame.spans.pieces import TextPiece
from forkmind.errors import InputError
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps, indent, loads_or_text
from forkmind.wire.neutral import Opaque, Part, Reasoning, ToolCall, ToolResult, describe
from forkmind.wire.pairing import CallPairing, result_index
from forkmind.wire.slots import Slot


@dataclass(eq=False, frozen=True, kw_only=True)
class PlacedSlot:
    """A slot, with its path from the request's top."""

    slot: Slot
    place: Place


def placed_slots(dialect: Dialect, request: Json) -> list[PlacedSlot]:
    """Every slot of a request whose history is a list: those outside the history first."""
    finder = dialect.slot_finder
    if finder is None:
        raise InputError(f"A {dialect.name} request cannot be cut into spans. Fork it into another dialect first.")
    placed = []
    for slot in finder.in_settings(request):
        message = 0 if slot.kind == "system" else None
        place = Place(kind=slot.kind, message=message, tool=slot.tool, field=slot.parameter)
        if slot.kind == "message":  # An image that goes with a single prompt.
            place = Place(kind=slot.kind, message=1, role="user")
        placed.append(PlacedSlot(slot=slot, place=place))

    pairing = CallPairing()
    for index, item in enumerate(dialect.history(request)):
        read = dialect.reader.message(item)
        pairs = pairing.read(read.parts)
        for slot in finder.in_item(item):
            place = Place(
                kind=slot.kind,
                message=index + 1,
                role=read.role,
                tool=_tool_behind(slot, pairs) if slot.kind == "result" else slot.tool,
                call_id=slot.call_id,
                field=slot.parameter,
            )
            placed.append(PlacedSlot(slot=slot.under(dialect.history_field, index), place=place))
    return placed


def _tool_behind(slot: Slot, pairs: list[tuple[ToolResult, ToolCall]]) -> str | None:
    """The tool whose result holds the slot, given the results of the slot's message with their calls."""
    index = result_index(slot, [result for result, _ in pairs])
    if index is None:
        return None
    _, call = pairs[index]
    return call.name or None


def mark_of(dialect: Dialect, request: Json, placed: PlacedSlot, piece: TextPiece) -> Mark:
    """Where the dashboard shows this piece of a slot."""
    place = placed.place
    written = placed.slot.text[piece.start : piece.end].strip()
    occurrence = placed.slot.text.count(written, 0, piece.start)
    if place.kind == "arguments" or place.field:  # These are shown as JSON that was written anew.
        written = _as_indented_json(piece)
    if place.message is None:
        return Mark(message=None, block=None, tool=place.tool, text=written, occurrence=occurrence)

    if place.message == 0:
        parts = dialect.reader.system(dialect.system(request)).parts
    else:
        parts = dialect.reader.message(dialect.history(request)[place.message - 1]).parts
    fitting = [index for index, part in enumerate(parts) if _can_hold(part, place)]
    fitting = fitting[placed.slot.earlier_results :]
    holding = [index for index in fitting if placed.slot.text in describe(parts[index])]
    block = next(iter(holding or fitting), None)
    return Mark(message=place.message, block=block, tool=place.tool, text=written, occurrence=occurrence)


def _as_indented_json(piece: TextPiece) -> str:
    if not piece.is_member:
        return dumps(piece.text).decode()[1:-1]
    member = loads_or_text(f"{{{piece.text}}}".encode(errors="replace"))
    if not isinstance(member, dict):  # An array's element.
        return piece.text
    return indent(dumps(member)).decode()[1:-1].strip()


def _can_hold(part: Part, place: Place) -> bool:
    match part:
        case ToolCall(call_id, _, _):
            return place.kind == "arguments" and call_id == place.call_id
        case ToolResult(call_id, _):
            return place.kind == "result" and call_id == place.call_id
        case Reasoning():
            return place.kind == "reasoning"
        case Opaque():
            return True
        case _:
            return place.kind in ("system", "message")
