"""Putting a new reply in the place of the old one, in what a client sent after it.

The client's items are taken apart into pieces. A piece that echoes the old reply gives way to the new reply. Every
other piece is the client's own and stays where it is, whether or not ForkMind knows its kind.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from forkmind.timetravel.pairing import find_echoes, same_json
from forkmind.timetravel.resend.echoed_text import EchoedText, find_text, texts_to_send
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import portable_id, without_fields
from forkmind.wire.jsontext import Json, as_object, as_text, dumps
from forkmind.wire.neutral import Message, Opaque, Reasoning, Refusal, Text, ToolCall, ToolResult, calls_in
from forkmind.wire.pieces import (
    DERIVED_FIELDS,
    NEEDED_FIELDS,
    THOUGHT_FIELDS,
    asks_client,
    ids_in,
    is_providers,
    join,
    split,
    with_call_id,
    with_ids,
    with_whole_replies,
)


class StaleRequestError(Exception):
    """The next recorded request cannot follow the new reply. The message says what that request does."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Piece:
    """One text, call, result or other block of an item."""

    item_index: int
    value: Any
    message: Message

    @property
    def call(self) -> ToolCall | None:
        return next(iter(calls_in(self.message.parts)), None)

    @property
    def call_id(self) -> str | None:
        return self.call.id if self.call else None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.message.parts if isinstance(part, Text | Refusal))

    @property
    def kind(self) -> list[object]:
        return [part.wire_type if isinstance(part, Opaque) else type(part) for part in self.message.parts]

    @property
    def own_id(self) -> str:
        """The id of the block or item, which is not that of a call."""
        return as_text((self.block or as_object(self.value)).get("id"))

    @property
    def block(self) -> Json:
        """The block, if it is of a kind that has no neutral form."""
        return next((as_object(part.value) for part in self.message.parts if isinstance(part, Opaque)), {})


class _Items:
    """History items, taken apart."""

    def __init__(self, dialect: Dialect, items: list[Any]) -> None:
        self.items = items
        self.fields: list[Json] = []  # Of each item.
        self.pieces: list[_Piece] = []
        for index, item in enumerate(items):
            fields, values = split(dialect, item)
            self.fields.append(fields)
            for value in values:
                self.pieces.append(_Piece(item_index=index, value=value, message=dialect.reader.message(value)))
        self.call_pieces = [piece for piece in self.pieces if piece.call]
        self.calls = [piece.call for piece in self.pieces if piece.call]
        self.texts = [piece.text for piece in self.pieces if piece.text]
        parts = [part for item in items for part in dialect.reader.message(item).parts]
        self.thoughts = [part.text for part in parts if isinstance(part, Reasoning) and part.text]


def swap_reply(
    dialect: Dialect,
    added: list[Any],
    *,
    old: list[Any],
    new: list[Any],
    twins: Sequence[int],
    history: list[Any],
    old_is_whole: bool,
) -> list[Any]:
    """The items that the client `added` after `history`, with the reply `new` where they have `old`.

    `twins` has, for each new call, the index of the same call in the old reply. Unless `old_is_whole`, only the old
    reply's text and calls are known, as in a test's file.
    """
    return _Swap(dialect, added, old, new).run(twins, history, old_is_whole=old_is_whole)


class _Swap:
    """One swap of a reply."""

    def __init__(self, dialect: Dialect, added: list[Any], old: list[Any], new: list[Any]) -> None:
        self._dialect = dialect
        self._sent = _Items(dialect, with_whole_replies(dialect, added))
        self._old = _Items(dialect, old)
        self._new = _Items(dialect, new)
        self._echoes: set[_Piece] = set()  # The sent pieces that came from the old reply.
        self._instead: dict[_Piece, list[Any]] = {}  # What takes the place of a sent piece.

    def run(self, twins: Sequence[int], history: list[Any], *, old_is_whole: bool) -> list[Any]:
        echo_of_call = self._find_calls()
        if not old_is_whole:
            self._complete_old_reply()
        self._find_other_blocks()
        echoed_text = self._find_text()
        self._follow_answered_blocks()
        if self._echoes:  # Otherwise the client dropped its reply, and the new one is dropped too.
            self._place_new_reply(echoed_text, echo_of_call, twins, history)
        return self._joined()

    def _place_new_reply(
        self, echoed_text: EchoedText, echo_of_call: dict[int, _Piece], twins: Sequence[int], history: list[Any]
    ) -> None:
        """The new calls take the old ones' places one by one, since some clients put a result after each."""
        places = [piece for piece in self._sent.call_pieces if piece in self._echoes]
        twin_of = dict(zip(self._new.call_pieces, twins, strict=False))
        results = self._results()
        given_ids: set[str | None] = set()
        self._instead.update({piece: [] for piece in self._echoes})
        place = next(piece for piece in self._sent.pieces if piece in self._echoes)
        for piece, value in self._new_values(echoed_text):
            if piece is None or piece.call is None:
                self._instead[place].append(value)
                continue
            if twin_of.get(piece) not in echo_of_call:  # The client dropped this call, and has no result for it.
                continue
            old_call = self._old.call_pieces[twin_of[piece]]
            echo = echo_of_call[twin_of[piece]]
            # A call keeps the id that the model gave it, unless the client would change that or another call has it.
            call_id = echo.call_id if piece.call_id == old_call.call_id and echo.call_id else piece.call_id
            if call_id and (call_id in given_ids or (call_id != echo.call_id and self._is_taken(call_id, history))):
                call_id = portable_id(call_id, len(history), len(given_ids))
            given_ids.add(call_id)
            call = with_ids(value, {piece.call_id: call_id}) if piece.call_id and call_id else value
            place = places.pop(0)
            self._instead[place].append(_with_additions(call, old_call.value, echo.value))
            self._move_result(results.get(echo), results.get(place), echo.call_id, call_id)

    def _is_taken(self, call_id: str, history: list[Any]) -> bool:
        """Whether a call in the history, or one that the client added, has this id."""
        if any(piece.call_id == call_id for piece in self._sent.call_pieces if piece not in self._echoes):
            return True
        replies = [item for item in history if as_object(item).get("role") not in ("user", "tool")]
        if dumps(call_id) not in dumps(replies):  # Far quicker than reading each message, and nearly always so.
            return False
        messages = map(self._dialect.reader.message, replies)
        return any(call.id == call_id for message in messages for call in calls_in(message.parts))

    def _find_calls(self) -> dict[int, _Piece]:
        """The echo of each old call, by the call's index."""
        indexes = find_echoes(self._old.calls, self._sent.calls)
        echo_of_call = {old_index: self._sent.call_pieces[index] for old_index, index in indexes.items()}
        self._echoes.update(echo_of_call.values())
        return echo_of_call

    def _where_reply_is(self) -> list[_Piece]:
        """The pieces of the first run of assistant items, and of any later item that holds a call of the reply."""
        with_calls = {piece.item_index for piece in self._echoes if piece.call}
        pieces: list[_Piece] = []
        in_first_run = True
        for piece in self._sent.pieces:
            if piece.message.role != "assistant":
                # A client may put a note of its own ahead of the reply, and then the reply's calls show where it is.
                is_ahead = not pieces and (piece.message.role == "system" or bool(with_calls))
                in_first_run = in_first_run and is_ahead
            elif in_first_run or piece.item_index in with_calls:
                pieces.append(piece)
        return pieces

    def _complete_old_reply(self) -> None:
        """Add to the old reply what the client's echo shows of it: reasoning, and the provider's own blocks."""
        for piece in self._where_reply_is():
            if piece.block and is_providers(piece.value):
                self._old.pieces.append(piece)
            for name, value in self._sent.fields[piece.item_index].items():
                if name in THOUGHT_FIELDS and value and self._old.fields:
                    self._old.fields[0][name] = value

    def _find_other_blocks(self) -> None:
        """Mark the echoes of reasoning, of the provider's own tools, and of blocks that have no neutral form."""
        old_ids = {piece.own_id for piece in self._old.pieces if piece.own_id}
        old_types = [piece.block.get("type") for piece in self._old.pieces if piece.block]
        where_reply_is = self._where_reply_is()
        for piece in self._sent.pieces:
            if piece.message.role != "assistant" or piece.call or piece.text:
                continue
            if piece not in where_reply_is and piece.own_id not in old_ids:
                continue
            if piece.block.get("type") in old_types:
                old_types.remove(piece.block.get("type"))
                self._echoes.add(piece)
            elif not piece.block:
                self._echoes.add(piece)

    def _find_text(self) -> EchoedText:
        candidates = [piece for piece in self._where_reply_is() if piece.text]
        candidates += [
            piece
            for piece in self._sent.pieces
            if piece.message.role == "assistant" and piece.text in self._old.texts[1:] and piece not in candidates
        ]
        texts = [piece.text for piece in candidates]
        echoed = find_text(self._old.texts, texts)
        self._echoes.update(candidates[index] for index in echoed.indexes)
        return echoed

    def _follow_answered_blocks(self) -> None:
        """Point the client's answers to blocks that are not calls, such as approvals, at the same new blocks."""
        clients_own = [piece for piece in self._sent.pieces if piece.block and piece not in self._echoes]
        unanswered = [piece for piece in self._new.pieces if piece.block]
        for old in self._old.pieces:
            answers = [piece for piece in clients_own if old.own_id in ids_in(piece.value)]
            if not (old.block and answers):
                continue
            request = without_fields(old.block, "id")
            same = [piece for piece in unanswered if same_json(without_fields(piece.block, "id"), request)]
            if not same:
                raise StaleRequestError(f"answers a `{old.block.get('type')}` that the new reply does not make")
            unanswered.remove(same[0])
            for answer in answers:
                self._instead[answer] = [with_ids(answer.value, {old.own_id: same[0].own_id})]
        for piece in unanswered:
            if self._echoes and asks_client(piece.value):
                raise StaleRequestError(f"has no answer to the new reply's `{piece.block.get('type')}`")

    def _new_values(self, echoed: EchoedText) -> list[tuple[_Piece | None, Any]]:
        """The new reply's pieces, each with its value once the client's words are around the text."""
        texts = texts_to_send(echoed, self._old.texts, self._new.texts, "\n\n".join(self._new.thoughts))
        echoes = [piece for piece in self._sent.pieces if piece in self._echoes]
        old_pieces = list(self._old.pieces)
        values: list[tuple[_Piece | None, Any]] = []
        for piece in self._new.pieces:
            value = piece.value
            if piece.text and (text := texts.pop(0)) != piece.text:
                if not text:
                    continue
                value = self._with_text(value, text)
            if not piece.call:
                echo = _take_alike(echoes, piece)
                old = _take_alike(old_pieces, piece)
                if echo and old:
                    value = _with_additions(value, old.value, echo.value)
            values.append((piece, value))
        echo = next((piece for piece in echoes if piece.text), None)
        if echo and texts and texts[0]:  # The new reply has no text to put the client's words around.
            first_call = next((at for at, (piece, _) in enumerate(values) if piece and piece.call), len(values))
            values.insert(first_call, (None, self._with_text(without_fields(echo.value, "id"), texts[0])))
        return values

    def _with_text(self, value: Any, text: str) -> Any:
        changed = copy.deepcopy(value)
        self._dialect.editor.set_text(changed, text)
        return changed

    def _results(self) -> dict[_Piece, _Piece]:
        """The result of each sent call. Ids can repeat, so a result answers the oldest open call with its id."""
        results = {}
        open_calls: list[_Piece] = []
        for piece in self._sent.pieces:
            if piece.call:
                open_calls.append(piece)
                continue
            answered_ids = {part.call_id for part in piece.message.parts if isinstance(part, ToolResult)}
            answered_ids |= ids_in(piece.block)
            if call := next((call for call in open_calls if call.call_id in answered_ids), None):
                open_calls.remove(call)
                results[call] = piece
        return results

    def _move_result(self, result: _Piece | None, place: _Piece | None, old_id: str | None, new_id: str | None) -> None:
        """Give a result its call's new id, and put it in the place that goes with that call's place."""
        if result is None:
            if place is not None:
                self._instead.setdefault(place, [])
            return
        value = with_call_id(self._dialect, result.value, old_id, new_id)
        self._instead.setdefault(result, [])
        self._instead.setdefault(place or result, []).append(value)

    def _joined(self) -> list[Any]:
        """The sent items with all replacements made. One that has none stays as the client wrote it."""
        old_fields = self._old.fields[0] if self._old.fields else {}
        new_fields = self._new.fields[0] if self._new.fields else {}
        items = []
        is_first_echo = True
        for index, item in enumerate(self._sent.items):
            pieces = [piece for piece in self._sent.pieces if piece.item_index == index]
            fields = self._sent.fields[index]
            has_old_field = any(value in fields.values() for value in without_fields(old_fields, "role").values())
            if has_old_field or self._echoes.intersection(pieces):
                fields = _message_fields(new_fields, old_fields, fields)
                # Where the client spreads the reply over several messages, the rest get only the fields it gave them.
                if not is_first_echo:
                    fields = {name: value for name, value in fields.items() if name in self._sent.fields[index]}
                is_first_echo = False
            elif not any(piece in self._instead for piece in pieces):
                items.append(item)
                continue
            values = [value for piece in pieces for value in self._instead.get(piece, [piece.value])]
            items += join(self._dialect, fields, values)
        return items


def _take_alike(pieces: list[_Piece], like: _Piece) -> _Piece | None:
    """Remove and return the first piece of the same kind."""
    for piece in pieces:
        if piece.kind == like.kind:
            pieces.remove(piece)
            return piece
    return None


def _message_fields(new: Json, old: Json, echo: Json) -> Json:
    """The new message's own fields, with the client's additions, and without those that the client leaves out."""
    fields = {name: value for name, value in new.items() if name in NEEDED_FIELDS or name in echo or name not in old}
    for name, value in without_fields(echo, *old, *DERIVED_FIELDS).items():
        old_name = next((old_name for old_name in old if old[old_name] == value), None)
        if old_name is None:
            fields.setdefault(name, value)
        elif old_name in new:  # The client sends this field under another name.
            fields[name] = new[old_name]
    return {"role": echo["role"], **fields} if "role" in echo else fields


def _with_additions(new: Any, old: Any, echo: Any) -> Any:
    """A new piece, with the fields that the client added when it echoed the old one."""
    if all(isinstance(value, list) and len(value) == 1 for value in (new, old, echo)):
        return [_with_additions(new[0], old[0], echo[0])]
    if not all(isinstance(value, dict) for value in (new, old, echo)) or new.get("type") != old.get("type"):
        return new
    merged = dict(new)
    for name, value in without_fields(echo, "id", *DERIVED_FIELDS).items():
        if name not in old:
            merged.setdefault(name, value)
        elif name in new and name not in ("input", "arguments", "action"):  # Those are the model's arguments.
            merged[name] = _with_additions(new[name], old[name], value)
    return merged
