"""Prints how the conversations of two runs differ."""

from collections.abc import Iterator

from rich.text import Text

from forkmind.cli.render.terminal import inline, plain
from forkmind.timetravel.compare import ConversationDiff

_MAX_OF_EACH = 20
# Each status as it is worded, with its style, in the order of printing.
_STATUSES = {
    "route": ("changed route", "red"),
    "failed": ("failed", "red"),
    "gone": ("gone", "red"),
    "new": ("new", "green"),
    "wording": ("changed only wording", "yellow"),
    "same": ("the same", "dim"),
}
_DOUBTS = {"similarity": "paired by similarity", "guess": "paired by a guess"}


def conversation_lines(conversations: list[ConversationDiff], full: bool) -> Iterator[Text]:
    """The conversations by status. Unless `full`, a long list is cut, and those that are the same are only counted."""
    by_status = {status: [diff for diff in conversations if diff.status == status] for status in _STATUSES}
    counts = [f"{len(diffs):,} {_STATUSES[status][0]}" for status, diffs in by_status.items() if diffs]
    yield plain(f"\nconversations ({', '.join(counts)})", "bold")
    for status, diffs in by_status.items():
        if not diffs or (status == "same" and not full):
            continue
        heading, style = _STATUSES[status]
        yield plain(f"  {heading}", style)
        shown = diffs if full else diffs[:_MAX_OF_EACH]
        for diff in shown:
            yield from _lines_of(diff)
        if hidden := len(diffs) - len(shown):
            yield plain(f"    and {hidden:,} more, which --full lists", "dim")


def _lines_of(diff: ConversationDiff) -> Iterator[Text]:
    notes = [f"step {number} of {side}" for side, number in (("A", diff.a_step), ("B", diff.b_step)) if number]
    if diff.is_subagent:
        notes.append("a subagent")
    if doubt := _DOUBTS.get(diff.paired_by or ""):
        notes.append(doubt)
    yield Text("    ") + inline(diff.task or "(no task)") + plain(f"  ({', '.join(notes)})", "dim")
    if diff.difference:
        yield Text("      ") + inline(diff.difference)
        yield plain(f"      forkmind diff {diff.a_ref} {diff.b_ref}", "dim")
