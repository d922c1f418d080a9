"""The text that an attempt introduces, for search and for one-line previews."""

from collections.abc import Iterator

from forkmind.history.part_passages import part_passages
from forkmind.history.pieces import Piece
from forkmind.history.records import NewAttempt
from forkmind.history.requests import Request
from forkmind.store.rows import storable
from forkmind.store.search.passages import Passage
from forkmind.wire.neutral import Refusal, Text, describe, text_of
from forkmind.wire.replies import ReplyOutcome

PREVIEW_CHARACTERS = 120
_MAX_NEWEST_INPUTS = 64


def one_line(text: str) -> str:
    """The start of a text, as one line of at most PREVIEW_CHARACTERS."""
    start = text[: PREVIEW_CHARACTERS * 8]  # Enough to fill the line, unless it is nearly all whitespace.
    line = " ".join(start.split())
    if len(line) > PREVIEW_CHARACTERS:
        line = line[: PREVIEW_CHARACTERS - 1] + "…"
    return storable(line)


def _newest_inputs(request: Request) -> list[Piece]:
    """What the client added after the model last spoke."""
    return request.history[request.prefix_keys.last_reply.stop :][-_MAX_NEWEST_INPUTS:]


def prompt_preview(attempt: NewAttempt) -> str:
    """The newest input, as one line. A closing system message counts only where it may be ForkMind's hint."""
    request = attempt.request
    may_have_hint = bool(attempt.meta.fork_of or attempt.meta.replay_of or attempt.original)
    inputs = _newest_inputs(request) or request.history[-1:]
    for piece in reversed(inputs):
        if piece.keys.role == "system" and not may_have_hint:
            continue
        if piece.parts:
            texts = [part for part in piece.parts if isinstance(part, Text)]
            last_part = texts[-1] if texts else piece.parts[-1]
            return one_line(describe(last_part))
    return ""


def reply_preview(outcome: ReplyOutcome) -> str:
    """The reply's text, its refusal or its error, as one line."""
    if outcome.state == "error":
        return one_line(outcome.problem or "")
    parts = outcome.reply.parts
    text = text_of(parts)
    if not text:
        text = "".join(part.text for part in parts if isinstance(part, Refusal))
    return one_line(text)


def request_passages(attempt: NewAttempt, node_seq: int, new_digests: set[bytes]) -> Iterator[Passage]:
    """A new node's newest inputs, and whatever else in it the store has not seen.

    `new_digests` are those of the pieces that this node is the first to hold.
    """
    request = attempt.request
    is_root = attempt.parent_id is None
    for piece in request.system:
        if is_root or piece.digest in new_digests:
            for part in piece.parts:
                yield from part_passages(part, node_seq, "system", even_if_known=is_root)

    last_reply = request.prefix_keys.last_reply
    newest = {piece.digest for piece in _newest_inputs(request) if is_root or piece.keys.role != "system"}
    wanted = newest | new_digests
    # The parent's reply comes back reworded (arguments, joined blocks), but is still the parent's.
    parents_reply = last_reply if attempt.meta.parent_rule in ("prefix", "reply") else ()
    only_newest_are_new = new_digests <= newest
    start = last_reply.stop if only_newest_are_new else 0
    for index, piece in enumerate(request.history[start:], start):
        if piece.digest in wanted and index not in parents_reply:
            for part in piece.parts:
                yield from part_passages(part, node_seq, piece.keys.role, even_if_known=piece.digest in newest)


def reply_passages(outcome: ReplyOutcome, node_seq: int) -> Iterator[Passage]:
    """The texts of every choice in a reply, and the message of an error."""
    for parts in outcome.reply.choices:
        if text := text_of(parts):  # Citations cut a sentence into blocks.
            yield Passage(node_seq=node_seq, place="reply", text=text, even_if_known=True)
        for part in parts:
            if not isinstance(part, Text):
                yield from part_passages(part, node_seq, "reply", even_if_known=True)
    if outcome.state == "error" and outcome.problem:
        yield Passage(node_seq=node_seq, place="error", text=outcome.problem, even_if_known=True)
