"""`duplicate`: a long text that one request holds more than once. Each conversation's largest request is read."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from forkmind.explain.breakdown import known_sum
from forkmind.explain.context import ContextPiece
from forkmind.explain.findings.loops import loops_in
from forkmind.explain.findings.reporting import counted, evidence
from forkmind.explain.models import Finding
from forkmind.explain.steps import ExplainedStep, RunContext

_LEAST_TEXT_SIZE = 250
_LEAST_SPARE_SIZE = 1000  # Of all the spare copies in a request.
_LEAST_SHARE = 0.05


def find_duplicates(run: RunContext) -> Iterator[Finding]:
    """One finding for all duplicates. The results of a loop are left to that finding."""
    looped = {repeats[0].result.text for loop in loops_in(run) for repeats in loop}
    groups: list[list[ContextPiece]] = []
    for step in _largest_steps(run):
        copies = [group for group in _copies_in(step) if group[0].text not in looped]
        spare_size = sum(piece.size for group in copies for piece in group[1:])
        if spare_size >= max(_LEAST_SPARE_SIZE, _LEAST_SHARE * step.context.size):
            groups += copies
    if not groups:
        return

    # Equal copies are one piece, whose sums include the copy that is needed.
    occurrences = Counter(piece for group in groups for piece in group)
    spares = Counter(piece for group in groups for piece in group[1:])
    spare_shares = {piece: count / occurrences[piece] for piece, count in spares.items()}
    texts = {piece.text for piece in spares}
    steps = {piece.first_step for piece in occurrences}
    steps |= {step.number for step in run.steps if any(piece.text in texts for piece in step.added)}
    largest = max(groups, key=lambda group: group[0].size * (len(group) - 1))
    yield Finding(
        kind="duplicate",
        title=f"The context holds {counted(len(texts), 'long text')} more than once",
        steps=sorted(steps),
        evidence=[
            evidence("text", largest[0].text),
            evidence("copies", f"{len(largest)}, of about {largest[0].size:,} tokens each"),
        ],
        tokens=round(sum(piece.carried.tokens * share for piece, share in spare_shares.items())),
        cost=known_sum(_share_of_cost(piece, share) for piece, share in spare_shares.items()),
        advice="Send it once. A tool can answer that nothing has changed since it was last called.",
    )


def _largest_steps(run: RunContext) -> list[ExplainedStep]:
    by_conversation = defaultdict(list)
    for step in run.steps:
        if step.was_read:
            by_conversation[step.conversation].append(step)
    return [max(steps, key=lambda step: step.context.size) for steps in by_conversation.values()]


def _copies_in(step: ExplainedStep) -> list[list[ContextPiece]]:
    """The long pieces that have the same text. An image's text only describes it, so images are left out."""
    by_text = defaultdict(list)
    for piece in step.context.pieces(skip=step.tools.count):
        is_text = piece.kind in ("system", "user", "assistant", "result") and not piece.images
        if is_text and piece.size >= _LEAST_TEXT_SIZE:
            by_text[piece.text].append(piece)
    return [group for group in by_text.values() if len(group) > 1]


def _share_of_cost(piece: ContextPiece, share: float) -> float | None:
    return None if piece.carried.cost is None else piece.carried.cost * share
