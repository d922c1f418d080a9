"""A text's tree of pieces, and the text that remains without some of them."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

MAX_LEAF_CHARACTERS = 300


@dataclass(eq=False, kw_only=True, slots=True)
class TextPiece:
    """A range of a text. `start` and `end` take in the white space that goes with it, and `text` is its quotation."""

    start: int
    end: int
    text: str
    children: list["TextPiece"] = field(default_factory=list)
    json_path: str = ""
    stays: bool = False  # It holds JSON's brackets or quotes, which remain when all its children are gone.
    is_member: bool = False  # Of a JSON object or array, so that a comma goes with it.
    previous_end: int | None = None  # Of the member before.
    next_start: int | None = None  # Of the member after.

    def walk(self) -> Iterator["TextPiece"]:
        yield self
        for child in self.children:
            yield from child.walk()


def grouped(text: str, start: int, end: int, children: list[TextPiece]) -> list[TextPiece]:
    """One piece for this range of the text, or none if it has no children."""
    if not children:
        return []
    stays = any(child.stays for child in children)
    return [TextPiece(start=start, end=end, text=text[start:end].strip(), children=children, stays=stays)]


def text_without(text: str, root: TextPiece, left_out: Container[TextPiece]) -> str:
    """The text without these leaves. Whatever is not deleted stays as it was written."""
    gone: list[TextPiece] = []
    _collect_gone(root, left_out, gone)
    kept = []
    position = 0
    for start, end in _ranges(gone):
        kept.append(text[position:start])
        position = end
    kept.append(text[position:])
    return "".join(kept)


def _collect_gone(piece: TextPiece, left_out: Container[TextPiece], gone: list[TextPiece]) -> bool:
    """Add the largest pieces that vanish to `gone`, in order. True if this one does."""
    count_before = len(gone)
    if piece.children:
        children_gone = [_collect_gone(child, left_out, gone) for child in piece.children]
        vanishes = all(children_gone) and not piece.stays
    else:
        vanishes = piece in left_out
    if vanishes:
        gone[count_before:] = [piece]
    return vanishes


def _ranges(gone: list[TextPiece]) -> Iterator[tuple[int, int]]:
    """The ranges to delete. JSON members take the comma after them, or at the end of their list the one before."""
    first_of_run: TextPiece | None = None
    for piece, following in zip(gone, [*gone[1:], None], strict=False):
        first_of_run = first_of_run or piece
        if following and following.is_member and piece.next_start == following.start:
            continue
        if piece.next_start is not None:
            yield first_of_run.start, piece.next_start
        else:
            yield first_of_run.previous_end or first_of_run.start, piece.end
        first_of_run = None
