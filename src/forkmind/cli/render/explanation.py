"""The report of `forkmind explain`: totals, a table of shares, and the findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import fact, inline
from forkmind.cli.render.wording import count, dollars, joined
from forkmind.explain.breakdown import known_sum
from forkmind.explain.models import Explanation, Finding, PieceKind, Share

_KINDS: dict[PieceKind, str] = {
    "system": "System prompts",
    "tool": "Tool definitions",
    "result": "Tool results",
    "user": "User messages",
    "assistant": "Earlier replies",
    "reasoning": "Earlier reasoning",
    "media": "Images and files",
    "other": "Other",
}
_NAMES_SHOWN = 5
_STRETCHES_SHOWN = 8
_NAME_CHARACTERS = 32
_BAR_CELLS = 12
_SPARK_CELLS = 24
_SPARKS = "▁▂▃▄▅▆▇█"
_MAX_WIDTH = 110


def print_explanation(explanation: Explanation, *, every_share: bool) -> None:
    console = terminal.console()
    console.print(*_header(explanation), sep="\n", soft_wrap=True)
    if explanation.shares:
        console.print()
        console.print(_shares_table(explanation, every_share))
        console.print(inline("Parts are estimates, summed over every call that carried them.", "dim"))
    for note in explanation.notes:
        console.print(inline(note, "dim"))
    console.print()
    findings = explanation.findings
    if not findings:
        console.print(inline("No findings.", "green"))
        return
    order = ", dearest first. Their waste may overlap." if len(findings) > 1 else ""
    console.print(inline(f"{count(len(findings), 'finding')}{order}", "bold"))
    for number, finding in enumerate(findings, 1):
        console.print()
        _print_finding(console, number, finding)


def _header(explanation: Explanation) -> Iterator[Text]:
    steps = explanation.steps
    subject = explanation.name or explanation.run or explanation.ref
    models = ", ".join(explanation.models)
    yield fact("run" if explanation.run else "ref", joined(subject, count(len(steps), "step"), models))

    sent = f"{'about ' if explanation.uncounted else ''}{explanation.input_tokens:,} in"
    if explanation.cached_tokens is not None and explanation.input_tokens:
        sent += f" ({explanation.cached_tokens / explanation.input_tokens:.0%} cached)"
    received = None if explanation.output_tokens is None else f"{explanation.output_tokens:,} out"
    yield fact("tokens", joined(sent, received))

    unpriced = f" + {explanation.unpriced:,} unpriced" if explanation.unpriced else ""
    yield fact("cost", "unknown" if explanation.cost is None else dollars(explanation.cost) + unpriced)

    peak = max(steps, key=lambda step: step.tokens)
    of_window = f", {peak.tokens / peak.window:.0%} of the window" if peak.window else ""
    sparkline = _sparkline([step.tokens for step in steps]) if len(steps) > 2 else ""
    yield fact("context", f"{sparkline} peak {peak.tokens:,} at step {peak.step}{of_window}")

    subagents = [conversation for conversation in explanation.conversations if conversation.started_by]
    if subagents:
        tokens = sum(subagent.input_tokens for subagent in subagents)
        cost = known_sum(subagent.cost for subagent in subagents)
        yield fact("of this", joined(count(len(subagents), "subagent"), f"{tokens:,} in", _price(cost)))


def _sparkline(values: Sequence[int]) -> str:
    """A cell for each value, or for the largest of several neighbours."""
    cells = min(len(values), _SPARK_CELLS)
    peaks = [max(values[len(values) * cell // cells : len(values) * (cell + 1) // cells]) for cell in range(cells)]
    return "".join(_SPARKS[(len(_SPARKS) - 1) * peak // max(peaks)] for peak in peaks)


def _shares_table(explanation: Explanation, every_share: bool) -> Table:
    table = terminal.table("", "Tokens", "Share", "Cost", "", numeric=("Tokens", "Share", "Cost"))

    def add_row(label: Text, shares: Sequence[Share], *, is_kind: bool = False) -> None:
        tokens = sum(share.tokens for share in shares)
        fraction = tokens / explanation.input_tokens
        percent = "<1%" if fraction < 0.005 else f"{fraction:.0%}"
        cost = _cost_cell(known_sum(share.cost for share in shares))
        bar = inline("█" * round(fraction * _BAR_CELLS) if is_kind else "", "cyan")
        table.add_row(label, f"{tokens:,}", percent, cost, bar, style=None if is_kind else "dim")

    by_kind: dict[PieceKind, list[Share]] = defaultdict(list)
    for share in explanation.shares:
        by_kind[share.kind].append(share)
    for kind, shares in sorted(by_kind.items(), key=lambda entry: _weight(entry[1]), reverse=True):
        add_row(inline(_KINDS[kind]), shares, is_kind=True)
        if kind not in ("tool", "result") and len(shares) == 1:
            continue
        shown = len(shares) if every_share or len(shares) == _NAMES_SHOWN + 1 else _NAMES_SHOWN
        for share in shares[:shown]:
            add_row(_label(share), [share])
        if rest := shares[shown:]:
            add_row(Text(f"  {len(rest):,} more"), rest)
    if explanation.output_tokens is not None:
        table.add_row("Output", f"{explanation.output_tokens:,}", "", _cost_cell(explanation.output_cost))
    if explanation.other_cost is not None:
        table.add_row("Other calls", "", "", _cost_cell(explanation.other_cost))
    return table


def _weight(shares: Sequence[Share]) -> tuple[float, int]:
    return sum(share.cost or 0 for share in shares), sum(share.tokens for share in shares)


def _label(share: Share) -> Text:
    name = inline(share.name or "")
    name.truncate(_NAME_CHARACTERS, overflow="ellipsis")
    calls = "" if share.calls is None else f" ({count(share.calls, 'call')})"
    return Text.assemble("  ", name, calls)


def _cost_cell(cost: float | None) -> str:
    """A cost with as many decimals as the others in its column."""
    if cost is None:
        return ""
    return "<$0.0001" if 0 < cost < 0.0001 else f"${cost:,.4f}"


def _price(cost: float | None) -> str:
    return "" if cost is None else dollars(cost)


def _print_finding(console: Console, number: int, finding: Finding) -> None:
    width = min(console.width, _MAX_WIDTH)
    title = Text.assemble(f"{number}. ", inline(finding.kind, "bold yellow"), "  ", inline(finding.title, "bold"))
    console.print(title, soft_wrap=True)
    tokens = f"{finding.tokens:,} tokens" if finding.tokens else None
    wasted = joined(_price(finding.cost or None), tokens)
    rows = [("steps", _stretches(finding.steps)), ("waste", wasted and f"about {wasted}")]
    rows += [(evidence.label, evidence.text) for evidence in finding.evidence]
    rows.append(("to do", finding.advice))
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=5, max_width=_NAME_CHARACTERS, overflow="fold")
    grid.add_column(overflow="fold")
    for label, text in rows:
        if text:
            grid.add_row(inline(label), inline(text))
    console.print(Padding.indent(grid, 3), width=width)


def _stretches(steps: Sequence[int]) -> str:
    """Word some step numbers, as in `2-9, 12`."""
    stretches = []
    for _, neighbours in groupby(enumerate(sorted(set(steps))), key=lambda entry: entry[1] - entry[0]):
        numbers = [number for _, number in neighbours]
        stretches.append(f"{numbers[0]}-{numbers[-1]}" if len(numbers) > 1 else str(numbers[0]))
    if len(stretches) > _STRETCHES_SHOWN:
        return f"{', '.join(stretches[:_STRETCHES_SHOWN])}, … ({len(steps):,} in all)"
    return ", ".join(stretches)
