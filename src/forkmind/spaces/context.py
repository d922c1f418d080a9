"""What the model sees. Everything here is a pure function of stored state."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from forkmind.history.space_records import LISTS, ChatTurn, Checkpoint, Mode, SessionRecord
from forkmind.wire.neutral import Message, Text

_INTRODUCTION = "This work continues from saved state. Treat it as already discussed, and go on from there."
_SEVERAL = " The checkpoints are oldest first. Where they differ, the last one holds."
_TOKENS_PER_MESSAGE = 4


class Selection(NamedTuple):
    mode: Mode
    checkpoints: list[Checkpoint]  # Oldest first.
    turns: list[ChatTurn]


def mode_of(session: SessionRecord, head: str | None) -> Mode:
    return "MOUNTED" if session.mounted else "FORKED" if session.forked_from else "HEAD" if head else "FRESH"


def select(
    session: SessionRecord, head: str | None, turns: Sequence[ChatTurn], checkpoint: Callable[[str], Checkpoint]
) -> Selection:
    """`head` is the latest checkpoint on the session's branch."""
    mode, turns = mode_of(session, head), [turn for turn in turns if turn.message]  # Its call may have been removed.
    if session.mounted:
        return Selection(mode, [checkpoint(session.mounted)], [turn for turn in turns if turn.mount == session.mounts])
    unmounted = [turn for turn in turns if turn.mount is None]
    if session.forked_from:
        return Selection(mode, [checkpoint(session.forked_from)], unmounted)
    if head is None:
        return Selection(mode, [], list(turns))
    chain = [checkpoint(head)]
    while len(chain) < session.scope and chain[0].parents:
        chain.insert(0, checkpoint(chain[0].parents[0]))
    return Selection(mode, chain, [turn for turn in unmounted if turn.number > session.saved_after])


def label(field: str) -> str:
    return field.replace("_", " ").capitalize()


def brief(checkpoint: Checkpoint) -> str:
    """Every field, as Markdown."""
    lines = [
        f"# {checkpoint.title or 'Untitled'}",
        f"Checkpoint {checkpoint.id} on {checkpoint.branch}, by {checkpoint.author}.",
    ]
    for name in ("objective", "summary", *LISTS):
        if value := getattr(checkpoint, name):
            text = value if isinstance(value, str) else "\n".join("- " + item.replace("\n", "\n  ") for item in value)
            lines.append(f"## {label(name)}\n{text}")
    return "\n\n".join(lines)


def system_prompt(checkpoints: Sequence[Checkpoint]) -> str | None:
    if not checkpoints:
        return None
    return "\n\n".join([_INTRODUCTION + _SEVERAL * (len(checkpoints) > 1), *map(brief, checkpoints)])


def estimate(*texts: str | None) -> int:
    return sum(len(text.encode(errors="replace")) // 4 + _TOKENS_PER_MESSAGE for text in texts if text)


def newest_that_fit(sizes: Sequence[int], room: int) -> int:
    kept = 0
    while kept < len(sizes) and (room := room - sizes[-1 - kept]) >= 0:
        kept += 1
    return kept


class Window(NamedTuple):
    system: str | None
    turns: list[ChatTurn]
    dropped: list[ChatTurn]
    messages: list[Message]
    tokens: int


def window(selection: Selection, message: str | None, budget: int) -> Window:
    """The oldest turns go until the rest fit. Checkpoints and the new message always stay."""
    system, sizes = system_prompt(selection.checkpoints), [estimate(one.message, one.reply) for one in selection.turns]
    start = len(sizes) - newest_that_fit(sizes, budget - estimate(system, message))
    messages = [Message("system", (Text(system),))] if system else []
    for turn in selection.turns[start:]:
        messages += [Message("user", (Text(turn.message),)), Message("assistant", (Text(turn.reply),))]
    messages += [Message("user", (Text(message),))] if message else []
    tokens = estimate(system, message) + sum(sizes[start:])
    return Window(system, selection.turns[start:], selection.turns[:start], messages, tokens)
