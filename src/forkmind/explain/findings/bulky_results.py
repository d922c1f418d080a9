"""`bulky-result`: very large tool results, which every later call carries."""

from collections import defaultdict
from collections.abc import Iterator

from forkmind.explain.breakdown import known_sum
from forkmind.explain.findings.reporting import call_of, counted, evidence, share_of_input
from forkmind.explain.models import Finding
from forkmind.explain.steps import RunContext

_LEAST_SIZE = 8000  # More than a long source file.
_LEAST_SHARE = 0.1


def find_bulky_results(run: RunContext) -> Iterator[Finding]:
    """One finding for each tool whose large results take a real share of the input."""
    by_tool = defaultdict(list)
    for piece in run.pieces:
        if piece.kind == "result" and piece.size >= _LEAST_SIZE:
            by_tool[piece.tool].append(piece)
    for tool, results in by_tool.items():
        share = share_of_input(run, results)
        if share < _LEAST_SHARE:
            continue
        largest = max(results, key=lambda result: result.size)
        size = f"About {largest.size:,} tokens, in {counted(largest.carried.times, 'request')}"
        yield Finding(
            kind="bulky-result",
            title=f"{counted(len(results), 'large result')} of {tool or 'a tool'} took {share:.0%} of the input",
            steps=sorted({result.first_step for result in results}),
            evidence=[evidence("call", call_of(largest)), evidence("size", size), evidence("start", largest.text)],
            tokens=round(sum(result.carried.tokens for result in results)),
            cost=known_sum(result.carried.cost for result in results),
            advice="Have the tool filter or page its output, or write it to a file that the agent can search.",
        )
