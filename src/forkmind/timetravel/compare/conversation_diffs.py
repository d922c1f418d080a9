"""Says how each pair of conversations differs."""

from collections.abc import Iterator

from forkmind.history.read.call_previews import start_of
from forkmind.timetravel.compare.conversation_pairing import ConversationPair
from forkmind.timetravel.compare.models import ConversationDiff, ConversationStatus
from forkmind.timetravel.compare.routes import judge
from forkmind.timetravel.compare.run_steps import RunStep, StepPair


def diff_conversations(
    pairs: list[ConversationPair], step_pairs: list[StepPair], before_branch: set[RunStep]
) -> Iterator[ConversationDiff]:
    """A conversation that had ended before one run branched from the other is no difference, and is left out."""
    number_of = {step: number for number, pair in enumerate(step_pairs, 1) for step in pair if step}
    for a, b, paired_by in pairs:
        conversations = [conversation for conversation in (a, b) if conversation]
        steps = [step for conversation in conversations for step in conversation.steps]
        if before_branch.issuperset(steps):
            continue
        status: ConversationStatus = "gone" if a else "new"
        difference = None
        step_a = a.steps[-1] if a else None
        step_b = b.steps[-1] if b else None
        if a and b:
            status, difference, step_a, step_b = judge(a, b, before_branch)
        yield ConversationDiff(
            task=start_of(conversations[0].task),
            status=status,
            same_route=status in ("same", "wording"),
            difference=difference,
            paired_by=paired_by,
            is_subagent=conversations[0].caller is not None,
            a_step=a.steps[0].number if a else None,
            b_step=b.steps[0].number if b else None,
            a_ref=step_a.ref if step_a else None,
            b_ref=step_b.ref if step_b else None,
            steps=sorted({number_of[step] for step in steps}),
        )
