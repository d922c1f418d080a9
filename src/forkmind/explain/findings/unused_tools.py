"""`unused-tools`: definitions that take a real share of the input, and are never called."""

from collections.abc import Iterator

from forkmind.explain.breakdown import known_sum
from forkmind.explain.findings.reporting import counted, evidence, share_of_input
from forkmind.explain.models import Finding
from forkmind.explain.steps import RunContext
from forkmind.wire.neutral import calls_in

# Any one task leaves some of an agent's tools unused, and a short run leaves most.
_LEAST_SIZE_PER_CALL = 2500
_LEAST_SHARE = 0.1
_FEWEST_STEPS = 3


def find_unused_tools(run: RunContext) -> Iterator[Finding]:
    steps = [step for step in run.steps if step.was_read and step.tools.count]
    if len(steps) < _FEWEST_STEPS:
        return
    called = {call.name for step in run.steps for call in calls_in(step.reply.parts)}
    called |= {piece.call.name for piece in run.pieces if piece.call}
    definitions = [piece for piece in run.pieces if piece.kind == "tool" and piece.tool]
    unused = [piece for piece in definitions if piece.tool not in called]
    share = share_of_input(run, unused)
    size_per_call = sum(piece.size * piece.carried.times for piece in unused) / len(steps)
    if size_per_call < _LEAST_SIZE_PER_CALL or share < _LEAST_SHARE:
        return

    unused.sort(key=lambda piece: piece.carried.tokens, reverse=True)
    names = list(dict.fromkeys(piece.tool or "" for piece in unused))
    offered = len({piece.tool for piece in definitions})
    yield Finding(
        kind="unused-tools",
        title=f"{len(names)} of {counted(offered, 'tool')} went unused, and took {share:.0%} of the input",
        steps=sorted({piece.first_step for piece in unused}),
        evidence=[evidence("largest first", ", ".join(names))],
        tokens=round(sum(piece.carried.tokens for piece in unused)),
        cost=known_sum(piece.carried.cost for piece in unused),
        advice="Offer only the tools that this kind of task needs, or let the model search for the others.",
    )
