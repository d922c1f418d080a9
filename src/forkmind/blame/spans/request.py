"""A request as a tree of spans, and the same request with some of them left out.

Only content ever goes. Every message, tool, call and result stays where it is, so any probe is a valid request.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from forkmind.blame.spans.model import Mark, Span
from forkmind.blame.spans.pieces import MAX_LEAF_CHARACTERS, TextPiece, text_without
from forkmind.blame.spans.placing import PlacedSlot, mark_of, placed_slots
from forkmind.blame.spans.values import cut_text
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps, loads, loads_or_text
from forkmind.wire.neutral import Reasoning
from forkmind.wire.slots import PLACEHOLDER, Path, Slot

_MEDIA_SIZE = 1000  # What an image or a file counts as, in characters.
_MIN_REPEATED_BYTES = 24  # Shorter texts, such as `"paid": true`, mean something else in each place.
_LINE_PREFIX = re.compile(
    r"""\A(?:
        \[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d[\d:.,+Z]*\]?[ ]+  # A log's time
        | (?:[\w./-]+:)?\d+(?:\t|→|:|\.[ ])[ ]*  # A line's number, perhaps after its file
        | [-*>\#]+[ ]+  # A bullet, a heading or a quotation
    )+""",
    re.VERBOSE,
)
_DELETE = object()


class CutRequest:
    """Cuts a request that refers to no history held by the provider. The request is never changed."""

    def __init__(self, dialect: Dialect, request: Json) -> None:
        self.dialect = dialect
        self.request = {**request, dialect.history_field: dialect.history(request)}
        self.slots = placed_slots(dialect, self.request)
        self._trees = {placed: tree for placed in self.slots if (tree := _tree_of(placed.slot))}
        self._sources: dict[Span, tuple[PlacedSlot, TextPiece]] = {}
        self._leaf_by_piece = self._make_leaves()
        self.roots = self._make_roots()
        self.leaves = tuple(self._leaf_by_piece.values())

    def without(self, spans: Iterable[Span]) -> Json:
        """The request with these spans left out. It shares its unchanged parts with the original.

        Reasoning that is valid only after the very text that it followed is dropped even if no span is. Otherwise
        an innocent sentence would take all later reasoning with it, and be blamed for that.
        """
        left_out: dict[PlacedSlot, set[TextPiece]] = {}
        for span in spans:
            for leaf in span.leaves():
                for occurrence in (leaf, *leaf.copies):
                    placed, piece = self._sources[occurrence]
                    left_out.setdefault(placed, set()).add(piece)
        changes = [_change(placed.slot, self._trees[placed], pieces) for placed, pieces in left_out.items()]
        probe: Json = _changed(self.request, changes)
        history = list(probe[self.dialect.history_field])
        self.dialect.editor.drop_bound_reasoning(history, 0)
        return {**probe, self.dialect.history_field: history}

    def slot_of(self, span: Span) -> PlacedSlot:
        """The slot in which the span starts."""
        placed, _ = self._sources[span]
        return placed

    def mark(self, span: Span) -> Mark:
        return mark_of(self.dialect, self.request, *self._sources[span])

    @property
    def notes(self) -> list[str]:
        """What a report should say about reasoning that the experiment could not vary."""
        history = list(self.dialect.history(self.request))
        if self.dialect.editor.drop_bound_reasoning(history, 0):
            return ["The model's earlier thinking is valid only after unchanged text, so no probe included it."]
        cuttable = {placed.place.message for placed in self.slots if placed.place.kind == "reasoning"}
        for number, item in enumerate(history, 1):
            parts = self.dialect.reader.message(item).parts
            if number not in cuttable and any(isinstance(part, Reasoning) for part in parts):
                return ["Signed reasoning stayed in every probe. A cause that it repeats can be missed."]
        return []

    def _make_leaves(self) -> dict[TextPiece, Span]:
        """A span for each leaf that can be left out, except for the later copies of a sentence."""
        required = self._required_piece()
        leaves = {}
        occurrences: dict[object, list[Span]] = {}
        for placed, tree in self._trees.items():
            for piece in tree.walk():
                if piece.children or piece is required:
                    continue
                is_media = placed.slot.stand_in is not None
                leaf = self._span(placed, piece, size=_MEDIA_SIZE if is_media else len(piece.text))
                alike = occurrences.setdefault(piece if is_media else _wording(piece) or piece, [])
                if not alike:
                    leaves[piece] = leaf
                alike.append(leaf)
        for first, *copies in occurrences.values():
            first.copies = tuple(copies)
            first.size += sum(copy.size for copy in copies)
        return leaves

    def _required_piece(self) -> TextPiece | None:
        """The leaf that must stay because it has a word that the provider insists on."""
        finder = self.dialect.slot_finder
        word = finder.required_word(self.request) if finder else None
        for placed, tree in self._trees.items():
            if word and placed.place.message and placed.place.kind in ("system", "message"):
                for piece in tree.walk():
                    if not piece.children and word in piece.text.lower():
                        return piece
        return None

    def _make_roots(self) -> tuple[Span, ...]:
        """A span for the system prompt, for each tool and for each message."""
        roots = []
        for path, slots in groupby(self._trees, key=lambda placed: placed.slot.path[:2]):
            spans = [span for placed in slots if (span := self._branch(placed, self._trees[placed]))]
            if len(spans) > 1:
                text = "\n".join(span.text for span in spans)
                size = sum(span.size for span in spans)
                place = replace(spans[0].place, field="")
                root = Span(key=_dotted(path), text=text, place=place, size=size, children=tuple(spans))
                self._sources[root] = self._sources[spans[0]]
                spans = [root]
            roots += spans
        return tuple(roots)

    def _branch(self, placed: PlacedSlot, piece: TextPiece) -> Span | None:
        if not piece.children:
            return self._leaf_by_piece.get(piece)
        children = tuple(span for child in piece.children if (span := self._branch(placed, child)))
        if len(children) < 2:
            return children[0] if children else None
        return self._span(placed, piece, size=sum(child.size for child in children), children=children)

    def _span(self, placed: PlacedSlot, piece: TextPiece, size: int, children: tuple[Span, ...] = ()) -> Span:
        place = replace(placed.place, field=placed.place.field or piece.json_path)
        key = f"{_dotted(placed.slot.path)}:{piece.start}-{piece.end}"
        span = Span(key=key, text=piece.text, place=place, size=size, children=children)
        self._sources[span] = (placed, piece)
        return span


def _dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _tree_of(slot: Slot) -> TextPiece | None:
    tree = None if slot.stand_in is not None else cut_text(slot.text)
    if tree is None and slot.kind != "arguments":  # A result such as `[]` says something too.
        return TextPiece(start=0, end=len(slot.text), text=slot.text.strip()[:MAX_LEAF_CHARACTERS])
    return tree


def _wording(piece: TextPiece) -> str | None:
    """What the copies of a sentence have in common. None if the leaf is too slight to have copies."""
    words = _LINE_PREFIX.sub("", piece.text).split()
    wording = " ".join(words).rstrip(".")
    is_sentence = len(words) > 1 and piece.text.endswith((".", "!", "?"))
    is_long = len(wording.encode(errors="replace")) >= _MIN_REPEATED_BYTES
    return wording if (is_sentence or is_long) and not piece.is_member else None


def _change(slot: Slot, tree: TextPiece, left_out: set[TextPiece]) -> tuple[Path, Any]:
    """Where the request changes when these pieces of a slot go, and the new value there."""
    if slot.stand_in is not None:
        return slot.path, slot.stand_in
    text = text_without(slot.text, tree, left_out)
    if slot.is_object:
        return slot.path, loads(text.encode())
    if text.strip():  # Anthropic refuses white space at the end of a reply that it is to continue.
        return slot.path, text if slot.text[-1].isspace() else text.rstrip()
    if slot.removable is not None:
        return slot.removable, _DELETE
    was_json = not isinstance(loads_or_text(slot.text.encode(errors="replace")), str)
    return slot.path, dumps(PLACEHOLDER).decode() if was_json else PLACEHOLDER


def _changed(value: Any, changes: list[tuple[Path, Any]]) -> Any:
    """A copy with these changes, which shares all that they do not touch."""
    by_step: dict[Any, list[tuple[Path, Any]]] = {}
    for path, new_value in changes:
        if not path:
            return new_value
        by_step.setdefault(path[0], []).append((path[1:], new_value))
    copy = value.copy()
    for step, inner_changes in by_step.items():
        copy[step] = _changed(value[step], inner_changes)
    if isinstance(copy, list):
        return [element for element in copy if element is not _DELETE]
    return {name: inner for name, inner in copy.items() if inner is not _DELETE}
