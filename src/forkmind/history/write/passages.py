"""The text that an attempt introduces, for search and for one-line previews."""

from collections.abc import Iterator
from typing import assert_never

from forkmind.history.records import NewAttempt
from forkmind.history.requests import Piece, Request
from forkmind.store.rows import storable
from forkmind.store.search.passages import Passage
from forkmind.wire import jsontext
from forkmind.wire.neutral import (
    Media,
    Opaque,
    Part,
    Reasoning,
    Reference,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    describe,
    text_of,
)
from forkmind.wire.replies import ReplyOutcome

PREVIEW_CHARACTERS = 120
_MAX_NEWEST_INPUTS = 64
_UNREADABLE_FIELDS = ("encrypted_content", "encrypted_index", "signature", "data", "result", "id", "type")


def one_line(text: str) -> str:
    line = " ".join(text[: PREVIEW_CHARACTERS * 8].split())
    return storable(line if len(line) <= PREVIEW_CHARACTERS else line[: PREVIEW_CHARACTERS - 1] + "…")


def _newest_inputs(request: Request) -> list[Piece]:
    """What the client added after the model last spoke."""
    return request.history[request.prefix_keys.last_reply.stop :][-_MAX_NEWEST_INPUTS:]


def prompt_preview(recording: NewAttempt) -> str:
    """The newest input. A closing system message counts only where it may be ForkMind's hint."""
    request, sent = recording.request, recording.meta
    steered = bool(sent.fork_of or sent.replay_of or recording.original)
    for piece in reversed(_newest_inputs(request) or request.history[-1:]):
        if (steered or piece.keys.role != "system") and (parts := piece.parts):
            texts = [part for part in parts if isinstance(part, Text)]
            return one_line(describe((texts or parts)[-1]))
    return ""


def reply_preview(outcome: ReplyOutcome) -> str:
    parts = outcome.reply.parts
    said = text_of(parts) or "".join(part.text for part in parts if isinstance(part, Refusal))
    return one_line((outcome.problem or "") if outcome.state == "error" else said)


def request_passages(recording: NewAttempt, node_seq: int, new_digests: set[bytes]) -> Iterator[Passage]:
    """A new node's newest inputs, and whatever else in it the store has not seen."""
    request, is_root = recording.request, recording.parent_id is None
    for piece in request.system:
        if is_root or piece.digest in new_digests:
            for part in piece.parts:
                yield from _passages(part, node_seq, "system", is_root)
    newest = {piece.digest for piece in _newest_inputs(request) if is_root or piece.keys.role != "system"}
    # The parent's reply comes back reworded (arguments, joined blocks), but is still the parent's.
    echoed = request.prefix_keys.last_reply if recording.meta.parent_rule in ("prefix", "reply") else ()
    wanted = newest | new_digests
    start = 0 if new_digests - newest else request.prefix_keys.last_reply.stop
    for index, piece in enumerate(request.history[start:], start):
        if piece.digest in wanted and index not in echoed:
            for part in piece.parts:
                yield from _passages(part, node_seq, piece.keys.role, piece.digest in newest)


def reply_passages(outcome: ReplyOutcome, node_seq: int) -> Iterator[Passage]:
    for parts in outcome.reply.choices:
        if text := text_of(parts):  # Citations cut a sentence into blocks.
            yield Passage(node_seq, "reply", text, True)
        for part in parts:
            if not isinstance(part, Text):
                yield from _passages(part, node_seq, "reply", True)
    if outcome.state == "error" and outcome.problem:
        yield Passage(node_seq, "error", outcome.problem, True)


def _passages(part: Part, node_seq: int, place: str, even_if_known: bool) -> Iterator[Passage]:
    match part:
        case Text(text) | Refusal(text):
            pass
        case Reasoning(text):
            place = "reasoning"
        case ToolCall(_, name, args):
            place, text = "call", "\n".join([name, *_lines(args, ())])
        case ToolResult(_, parts):
            for inner in parts:
                yield from _passages(inner, node_seq, "result", even_if_known)
            return
        case Opaque(_, value):
            text = "\n".join(_lines(value, _UNREADABLE_FIELDS))
        case Media() | Reference():
            return
        case _:
            assert_never(part)
    if text:
        yield Passage(node_seq, place, text, even_if_known)


def _lines(value: object, skipped: tuple[str, ...], label: str = "") -> Iterator[str]:
    """Each value as it reads, not as JSON escapes it."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name not in skipped:
                yield from _lines(inner, skipped, f"{label.replace(': ', '.')}{name}: ")
    elif isinstance(value, list):
        for inner in value:
            yield from _lines(inner, skipped, label)
    else:
        yield label + (value if isinstance(value, str) else jsontext.dumps(value).decode())
