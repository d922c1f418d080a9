"""`cache-break`: a text that changes early in the request, so that all that follows it misses the cache."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import commonprefix

from forkmind.explain.context import ContextPiece, first_difference
from forkmind.explain.findings.caching import CacheMiss, cache_break, cached_size, minimum_size, steps_with_precedent
from forkmind.explain.findings.reporting import counted, evidence
from forkmind.explain.models import Evidence, Finding
from forkmind.explain.steps import ExplainedStep, RunContext

# A rewrite, such as a handoff or a compaction, is deliberate. It counts only when it is this frequent.
_FEWEST_REWRITES = 3
_LEAST_SHARE_OF_STEPS = 0.25

_SHORT_TEXT = 100  # Characters. A text this short, such as a request's id, may change whole and still be an edit.
_LEAD_IN = 40  # Characters shown before the first that differs.

_PLACES = {"tool": "The list of tools", "system": "The system prompt", "history": "A message"}
_ADVICE = {
    "tool": "Send the same tools in the same order on every call, with nothing in them that varies.",
    "system": "Keep the system prompt fixed. Put what varies, such as the time, in the newest message.",
    "history": "Put what varies last, and only add to the history. If it must shrink, shorten it seldom and by much.",
}


@dataclass(frozen=True, kw_only=True)
class _EarlyChange:
    """Where a step's request first differs from the one before it."""

    miss: CacheMiss
    old: ContextPiece
    new: ContextPiece
    is_rewrite: bool

    @property
    def place(self) -> str:
        kinds = (self.old.kind, self.new.kind)
        return next((kind for kind in ("tool", "system") if kind in kinds), "history")


def find_cache_changes(run: RunContext) -> Iterator[Finding]:
    """One finding for each place that changes: the tools, the system prompt or the history."""
    changes = []
    for before, step in steps_with_precedent(run):
        if change := _change_between(before, step):
            changes.append(change)

    steps = Counter(step.conversation for step in run.steps if step.was_read)
    rewrites = Counter(change.miss.step.conversation for change in changes if change.is_rewrite)
    by_place = defaultdict(list)
    for change in changes:
        conversation = change.miss.step.conversation
        frequent = max(_FEWEST_REWRITES, _LEAST_SHARE_OF_STEPS * steps[conversation])
        if not change.is_rewrite or rewrites[conversation] >= frequent:
            by_place[change.place].append(change)

    for place, found in by_place.items():
        yield cache_break(
            [change.miss for change in found],
            title=f"{_PLACES[place]} changes at {counted(len(found), 'step')}, so what follows it misses the cache",
            evidence=_old_and_new(found[0].old, found[0].new),
            advice=_ADVICE[place],
        )


def _change_between(before: ExplainedStep, step: ExplainedStep) -> _EarlyChange | None:
    difference = first_difference(before.context, step.context)
    old, new = difference.old, difference.new
    if old is None or new is None or old.kind == "reasoning":  # Providers drop old reasoning themselves.
        return None
    if _is_offloading(step) and old.kind not in ("tool", "system"):
        return None

    same_start, same_end = _same_ends(old.text, new.text)
    repeated = old.size * same_end / max(len(old.text), 1)
    if before is step.previous:
        after_old = before.context.size - difference.shared_size - old.size
        after_new = step.context.size - difference.shared_size - sum(piece.size for piece in step.added)
        repeated += max(0, min(after_old, after_new))
    # A provider may ignore the change, or have the new text from another call.
    served_beyond = cached_size(step) - difference.shared_size - new.size * same_start / max(len(new.text), 1)
    missed = repeated - max(0, served_beyond)
    if missed < max(minimum_size(step), repeated / 2):
        return None

    if "tool" in (old.kind, new.kind):
        is_rewrite = _is_handoff(before, step)
    else:
        is_rewrite = _is_replaced(old, new) or old.call != new.call
    return _EarlyChange(miss=CacheMiss(step, missed), old=old, new=new, is_rewrite=is_rewrite)


def _is_offloading(step: ExplainedStep) -> bool:
    """Whether ForkMind moved a new batch of results out of this step's request."""
    return step.meta.offloaded is not None and step.meta.offloaded.new_items > 0


def _is_handoff(before: ExplainedStep, step: ExplainedStep) -> bool:
    """Whether another agent took over, with a system prompt of its own."""
    old = next(before.context.pieces(skip=before.tools.count), None)
    new = next(step.context.pieces(skip=step.tools.count), None)
    return old is not None and new is not None and old is not new and _is_mostly_new(old.text, new.text)


def _is_replaced(old: ContextPiece, new: ContextPiece) -> bool:
    if old.kind != new.kind:
        return True
    if old.kind == "system" and max(len(old.text), len(new.text)) <= _SHORT_TEXT:
        return False
    return _is_mostly_new(old.text, new.text)


def _is_mostly_new(old: str, new: str) -> bool:
    return sum(_same_ends(old, new)) < max(len(old), len(new)) / 2


def _same_ends(old: str, new: str) -> tuple[int, int]:
    """How many characters two texts share at their start, and at their end."""
    start = _same_start(old, new)
    end = _same_start(old[start:][::-1], new[start:][::-1])
    return start, end


def _same_start(old: str, new: str) -> int:
    return len(commonprefix([old, new]))  # noqa: RUF071 - These are texts, not paths.


def _old_and_new(old: ContextPiece, new: ContextPiece) -> list[Evidence]:
    start = max(0, _same_start(old.text, new.text) - _LEAD_IN)
    lines = []
    for label, piece in (("old", old), ("new", new)):
        owner = f"{piece.tool}: " if piece.kind in ("tool", "result") else ""
        lines.append(evidence(label, owner + ("…" if start else "") + piece.text[start:]))
    return lines
