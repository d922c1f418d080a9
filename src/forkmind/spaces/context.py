"""What the model sees. Everything here is a pure function of stored state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from forkmind.history.space_records import LISTS, ChatTurn, Checkpoint, Mode, SessionRecord
from forkmind.wire.neutral import Message, Text

_INTRODUCTION = "This work continues from saved state. Treat it as already discussed, and go on from there."
_ABOUT_SEVERAL = " The checkpoints are oldest first. Where they differ, the last one holds."
_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4


class Selection(NamedTuple):
    """The checkpoints and turns that a session's model may see."""

    mode: Mode
    checkpoints: list[Checkpoint]  # Oldest first.
    turns: list[ChatTurn]


@dataclass(frozen=True, kw_only=True)
class Window:
    """A selection, cut to fit a model and laid out as messages."""

    system: str | None
    turns: list[ChatTurn]
    dropped: list[ChatTurn]  # The oldest turns, which did not fit.
    messages: list[Message]
    tokens: int  # An estimate.


def mode_of(session: SessionRecord, head: str | None) -> Mode:
    """Say what a session works from. `head` is the latest checkpoint on its branch."""
    if session.mounted:
        return "MOUNTED"
    if session.forked_from:
        return "FORKED"
    if head:
        return "HEAD"
    return "FRESH"


def select(
    session: SessionRecord,
    head: str | None,
    turns: Sequence[ChatTurn],
    load_checkpoint: Callable[[str], Checkpoint],
) -> Selection:
    """Choose what a session's model may see. `head` is the latest checkpoint on its branch."""
    mode = mode_of(session, head)
    turns = [turn for turn in turns if turn.message]  # A turn is empty once its call has been removed.
    if session.mounted:
        since_mount = [turn for turn in turns if turn.mount == session.mounts]
        return Selection(mode, [load_checkpoint(session.mounted)], since_mount)
    if session.forked_from:
        outside_mounts = [turn for turn in turns if turn.mount is None]
        return Selection(mode, [load_checkpoint(session.forked_from)], outside_mounts)
    if head is None:
        return Selection(mode, [], turns)
    checkpoints = [load_checkpoint(head)]
    while len(checkpoints) < session.scope and checkpoints[0].parents:
        checkpoints.insert(0, load_checkpoint(checkpoints[0].parents[0]))
    return Selection(mode, checkpoints, _unsaved_turns(session, turns))


def _unsaved_turns(session: SessionRecord, turns: Sequence[ChatTurn]) -> list[ChatTurn]:
    """Return the turns that belong on the session's branch, and that none of its checkpoints holds."""
    numbers = {*session.unsaved, *session.left_behind.get(place_of(session), [])}
    for turn in turns:
        if turn.number > session.saved_after and turn.mount in (None, session.saved_mount):
            numbers.add(turn.number)
    return [turn for turn in turns if turn.number in numbers]


def place_of(session: SessionRecord) -> str:
    """Name a session's space and branch, as `SessionRecord.left_behind` does."""
    return f"{session.space_id}/{session.branch}"


def fit_window(selection: Selection, message: str | None, budget: int) -> Window:
    """Drop the oldest turns until the rest fit in `budget` tokens. Checkpoints and the new message always stay."""
    system = system_prompt(selection.checkpoints)
    fixed_tokens = estimate_tokens(system, message)
    turn_tokens = [estimate_tokens(turn.message, turn.reply) for turn in selection.turns]
    first_kept = len(turn_tokens) - count_newest_that_fit(turn_tokens, budget - fixed_tokens)
    kept_turns = selection.turns[first_kept:]
    messages = []
    if system:
        messages.append(text_message("system", system))
    for turn in kept_turns:
        messages.append(text_message("user", turn.message))
        messages.append(text_message("assistant", turn.reply))
    if message:
        messages.append(text_message("user", message))
    return Window(
        system=system,
        turns=kept_turns,
        dropped=selection.turns[:first_kept],
        messages=messages,
        tokens=fixed_tokens + sum(turn_tokens[first_kept:]),
    )


def text_message(role: Literal["system", "user", "assistant"], text: str) -> Message:
    return Message(role, (Text(text),))


def system_prompt(checkpoints: Sequence[Checkpoint]) -> str | None:
    """Write checkpoints as a system prompt. Without any, there is none."""
    if not checkpoints:
        return None
    introduction = _INTRODUCTION
    if len(checkpoints) > 1:
        introduction += _ABOUT_SEVERAL
    return "\n\n".join([introduction, *map(brief, checkpoints)])


def brief(checkpoint: Checkpoint) -> str:
    """Write every field of a checkpoint as Markdown."""
    sections = [
        f"# {checkpoint.title or 'Untitled'}",
        f"Checkpoint {checkpoint.id} on {checkpoint.branch}, by {checkpoint.author}.",
    ]
    for name in ("objective", "summary", *LISTS):
        if value := getattr(checkpoint, name):
            text = value if isinstance(value, str) else _bullets(value)
            sections.append(f"## {label(name)}\n{text}")
    return "\n\n".join(sections)


def _bullets(items: list[str]) -> str:
    return "\n".join("- " + item.replace("\n", "\n  ") for item in items)


def label(field: str) -> str:
    """Return a field's heading, such as "Open questions"."""
    return field.replace("_", " ").capitalize()


def estimate_tokens(*texts: str | None) -> int:
    """Estimate the tokens of these texts, each as a message of its own."""
    return sum(len(text.encode(errors="replace")) // _BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE for text in texts if text)


def count_newest_that_fit(sizes: Sequence[int], room: int) -> int:
    """Return how many of the last sizes fit in `room` together."""
    count = 0
    for size in reversed(sizes):
        if size > room:
            break
        room -= size
        count += 1
    return count
