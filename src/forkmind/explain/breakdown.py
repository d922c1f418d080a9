"""Sums a run's pieces by kind and by tool, and lists what each step held."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from forkmind.explain.context import ContextPiece
from forkmind.explain.models import ConversationShare, PieceKind, Share, StepContext
from forkmind.explain.steps import ExplainedStep, RunContext
from forkmind.history.read.call_previews import start_of
from forkmind.wire.neutral import calls_in

_PROMPT_NAME_CHARACTERS = 48
_COST_DECIMALS = 12  # Without the noise of floats, equal shares stay in the order of the request.


def known_sum(costs: Iterable[float | None]) -> float | None:
    """The sum of the costs that are known. None if none is."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


def shares_of(run: RunContext) -> list[Share]:
    """The shares of the run's input, dearest first, and then largest first."""
    prompt_names = _prompt_names(run)
    grouped: dict[tuple[PieceKind, str | None], list[ContextPiece]] = defaultdict(list)
    for piece in run.pieces:
        if piece.carried.times:
            name = piece.tool if piece.kind in ("tool", "result") else prompt_names.get(piece)
            grouped[piece.kind, name].append(piece)
    tokens = _rounded([sum(piece.carried.tokens for piece in pieces) for pieces in grouped.values()])
    cached = _rounded([sum(piece.carried.cached_tokens for piece in pieces) for pieces in grouped.values()])
    calls = Counter(call.name for step in run.steps for call in calls_in(step.reply.parts))

    shares = []
    for index, ((kind, name), pieces) in enumerate(grouped.items()):
        cost = known_sum(piece.carried.cost for piece in pieces)
        share = Share(
            kind=kind,
            name=name,
            tokens=tokens[index],
            cached_tokens=min(cached[index], tokens[index]),
            cost=None if cost is None else round(abs(cost), _COST_DECIMALS),
            pieces=len(pieces),
            calls=calls[name] if kind == "tool" and name else None,
        )
        shares.append(share)
    return sorted(shares, key=lambda share: (-(share.cost or 0), -share.tokens))


def _prompt_names(run: RunContext) -> dict[ContextPiece, str]:
    """A name for each system text: the start of its conversation's first. A prompt with a clock then stays one."""
    conversations = {step.number: step.conversation for step in run.steps}
    first_names: dict[int, str] = {}
    names = {}
    for piece in run.pieces:
        if piece.kind == "system":
            name = start_of(piece.text, _PROMPT_NAME_CHARACTERS)
            names[piece] = first_names.setdefault(conversations[piece.first_step], name)
    return names


def step_context(step: ExplainedStep) -> StepContext:
    sizes = step.context.sizes
    tokens = _rounded([size * step.scale for size in sizes.values()])
    return StepContext(
        step=step.number,
        ref=step.ref,
        conversation=step.conversation,
        state=step.state,
        served=step.is_served,
        offloaded=bool(step.meta.offloaded),
        tokens=step.tokens,
        counted=step.is_counted,
        cached_tokens=step.reply.usage.cached,
        output_tokens=step.reply.usage.output,
        cost=step.cost,
        window=step.window,
        parts={kind: part for kind, part in zip(sizes, tokens, strict=True) if part},
    )


def conversation_shares(steps: Sequence[ExplainedStep], callers: dict[int, int]) -> list[ConversationShare]:
    """`callers` has the step that started each subagent, by the subagent's first step."""
    grouped: dict[int, list[ExplainedStep]] = defaultdict(list)
    for step in steps:
        grouped[step.conversation].append(step)
    return [
        ConversationShare(
            first_step=first_step,
            started_by=callers.get(first_step),
            steps=len(members),
            input_tokens=sum(step.tokens for step in members if step.was_read),
            cost=known_sum(step.cost for step in members if step.was_read),
        )
        for first_step, members in grouped.items()
    ]


def _rounded(amounts: Sequence[float]) -> list[int]:
    """Whole numbers with the same sum. Each takes up the rounding error of those before it."""
    rounded = []
    exact_sum = 0.0
    rounded_sum = 0
    for amount in amounts:
        exact_sum += amount
        rounded.append(round(exact_sum) - rounded_sum)
        rounded_sum += rounded[-1]
    return rounded
