"""Turns the items of requests into pieces, each with its kind, its tool and its estimated size."""

from collections.abc import Hashable, Iterable
from typing import Any

from forkmind.explain.context import Carried, ContextPiece
from forkmind.explain.models import PieceKind
from forkmind.history.read.call_previews import written_call
from forkmind.wire import prompt_fields
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Media, Message, Opaque, Part, Reasoning, Role, ToolCall, ToolResult, describe
from forkmind.wire.slots import BLANK_IMAGE

OBSERVATIONS = "(observations)"  # Stands for the tool, where an agent writes its actions as text.
UNKNOWN_TOOL = "(unknown)"

_BYTES_PER_TOKEN = 4
_FRAMING_TOKENS = 3  # What a role and its delimiters add to a text.
_MEDIA_TOKENS = 1200  # A screenshot takes about this many with most models, however many bytes it has.


def estimate_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // _BYTES_PER_TOKEN + _FRAMING_TOKENS


def reply_at(before: ContextPiece | None) -> ContextPiece | None:
    """The last piece of the reply that a result after `before` would answer.

    Some servers give every call the same id, so two results with the same bytes can answer different calls.
    """
    if before is None or before.kind == "assistant":
        return before
    return before.answers


class PieceMaker:
    """Makes the pieces of one run, and gives the same object for equal ones."""

    def __init__(self) -> None:
        self.step = 0  # The one that is being read.
        self.offers_tools = False  # Of its request.
        self._pieces: dict[Hashable, ContextPiece] = {}
        self._calls: dict[str | None, ToolCall] = {}  # The latest with each id.

    def all_pieces(self) -> list[ContextPiece]:
        return list(self._pieces.values())

    def note_calls(self, calls: Iterable[ToolCall]) -> None:
        """Remember calls, so that their results are counted under their tools."""
        self._calls.update((call.id, call) for call in calls)

    def of_tool(self, definition: Any) -> list[ContextPiece]:
        if prompt_fields.is_deferred(definition):
            return []
        text = dumps(prompt_fields.without_cache_mark(definition)).decode()
        return [self._piece("tool", text, tool=prompt_fields.tool_name(definition))]

    def of_other(self, text: str, size: int | None = None) -> ContextPiece:
        return self._piece("other", text, size=size, identity=size)

    def of_message(self, message: Message, item: Any, before: ContextPiece | None) -> list[ContextPiece]:
        """The pieces of a message that was read from `item`, and that follows the piece `before`."""
        if message.parts == (Reasoning(""),):
            encrypted = dumps(item)  # In Base64, which takes four characters for three bytes.
            size = len(encrypted) * 3 // 4 // _BYTES_PER_TOKEN
            return [self._piece("reasoning", "[encrypted reasoning]", size=size, identity=encrypted)]
        pieces = []
        for part in message.parts:
            before = self._of_part(part, message.role, before)
            pieces.append(before)
        return pieces

    def _of_part(self, part: Part, role: Role, before: ContextPiece | None) -> ContextPiece:
        text = _text_of(part)
        match part:
            case ToolCall():
                self.note_calls([part])
                earlier_in_reply = before if before and before.kind == "assistant" and before.unanswered else None
                unanswered = (*earlier_in_reply.unanswered, part) if earlier_in_reply else (part,)
                identity = (part.id, earlier_in_reply)
                return self._piece(
                    "assistant", text, tool=part.name, call=part, unanswered=unanswered, identity=identity
                )
            case ToolResult(None) if before and before.unanswered:
                return self._result(text, part, before.unanswered[0], before, unanswered=before.unanswered[1:])
            case ToolResult():
                return self._result(text, part, self._calls.get(part.call_id), before)
            case Reasoning():
                return self._piece("reasoning", text)
            case Opaque():
                return self._piece("other", text)
        if role == "assistant" and before and before.kind == "assistant" and before.unanswered:  # Text after a call.
            return self._piece("assistant", text, unanswered=before.unanswered, identity=before)
        if role == "user" and (action := _observed_action(text, before, offers_tools=self.offers_tools)):
            return self._result(text, ToolResult(None, (part,)), action, before)
        if isinstance(part, Media):
            return self._piece("media", text, size=_MEDIA_TOKENS, images=int(part.kind == "image"), identity=part)
        return self._piece("user" if role == "tool" else role, text)

    def _result(
        self,
        text: str,
        result: ToolResult,
        call: ToolCall | None,
        before: ContextPiece | None,
        *,
        unanswered: tuple[ToolCall, ...] = (),
    ) -> ContextPiece:
        media = tuple(part for part in result.parts if isinstance(part, Media) and part != BLANK_IMAGE)
        return self._piece(
            "result",
            text,
            size=estimate_tokens(text) + _MEDIA_TOKENS * len(media),
            tool=call.name if call else UNKNOWN_TOOL,
            call=call,
            answers=reply_at(before),
            unanswered=unanswered,
            is_error=result.is_error,
            images=sum(part.kind == "image" for part in media),
            identity=(result.call_id, media, result.is_error, reply_at(before), len(unanswered)),
        )

    def _piece(
        self,
        kind: PieceKind,
        text: str,
        *,
        size: int | None = None,
        tool: str | None = None,
        call: ToolCall | None = None,
        answers: ContextPiece | None = None,
        unanswered: tuple[ToolCall, ...] = (),
        is_error: bool = False,
        images: int = 0,
        identity: Hashable = None,
    ) -> ContextPiece:
        """`identity` tells apart pieces of one kind and text."""
        key = (kind, text, identity)
        if key not in self._pieces:
            self._pieces[key] = ContextPiece(
                kind=kind,
                text=text,
                size=estimate_tokens(text) if size is None else size,
                first_step=self.step,
                tool=tool,
                call=call,
                answers=answers,
                unanswered=unanswered,
                is_error=is_error,
                images=images,
                carried=Carried(),
            )
        return self._pieces[key]


def _text_of(part: Part) -> str:
    match part:
        case Opaque(_, value):
            return dumps(value).decode()
        case ToolResult(_, parts):
            return "\n".join(map(_text_of, parts))
        case _:
            return describe(part)


def _observed_action(text: str, before: ContextPiece | None, *, offers_tools: bool) -> ToolCall | None:
    """The action that a user message reports on, if it follows one that had no result of its own."""
    if before is None:
        return None
    if before.tool == OBSERVATIONS:
        return before.call
    if before.kind != "assistant":
        return None
    if before.call:
        return before.call
    if offers_tools:  # A code block in its reply is then for a person to read.
        return None
    action = written_call(before.text)
    if action is None and "Observation:" not in text[:80]:
        return None
    return ToolCall(None, OBSERVATIONS, {"_raw": action or before.text})
