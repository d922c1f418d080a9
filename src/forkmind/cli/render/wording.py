"""Counts, tokens, costs and times, as short phrases."""

from datetime import datetime
from itertools import zip_longest
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from forkmind.blame.models import BlameReport
    from forkmind.blame.offload_check.models import OffloadCheck
    from forkmind.history.models import Summary, Totals
    from forkmind.regression.results import Report
    from forkmind.regression.suites.models import MatrixReport


def count(number: int, noun: str) -> str:
    """Word a count, as in `1 node` or `1,200 nodes`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def tokens(input_tokens: int | None, output_tokens: int | None) -> str:
    """Word a call's tokens, as in `120→8 tokens`. It is empty if neither number is known."""
    if input_tokens is None and output_tokens is None:
        return ""
    sent = "?" if input_tokens is None else f"{input_tokens:,}"
    received = "?" if output_tokens is None else f"{output_tokens:,}"
    return f"{sent}→{received} tokens"


def tool_calls(summary: "Summary") -> str:
    """Word a reply's tool calls, as in `read(path="a.txt"), stop()`. It is empty if there are none."""
    calls = zip_longest(summary.tools, summary.arguments[: len(summary.tools)], fillvalue="…")
    return ", ".join(f"{name}({arguments})" for name, arguments in calls)


def dollars(cost: float) -> str:
    """Word a cost. The smaller it is, the more decimals it gets."""
    if cost >= 1 or cost == 0:
        return f"${cost:,.2f}"
    if cost >= 0.001:
        return f"${cost:.4f}"
    if cost >= 0.000001:
        return f"${cost:.6f}"
    return f"${cost:.8f}"  # A short embedding costs this little.


def total_cost(totals: "Totals | Report | MatrixReport | BlameReport | OffloadCheck") -> str:
    """Word the cost of many calls, and how many of them have no known price."""
    if totals.cost is None:
        return "unknown"
    if totals.unpriced:
        return f"{dollars(totals.cost)} + {totals.unpriced:,} unpriced"
    return dollars(totals.cost)


def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1000:.1f} s"


def local_time(timestamp: str) -> str:
    """Word an ISO timestamp in the local time zone. Today's has no date."""
    moment = datetime.fromisoformat(timestamp).astimezone()
    today = datetime.now().astimezone().date()
    if moment.date() == today:
        return moment.strftime("%H:%M:%S")
    return moment.strftime("%Y-%m-%d %H:%M")


def model_label(model: str | None, provider: str | None) -> str:
    """Name a model, and say so if the mock answered in its place."""
    name = model or "?"
    return f"{name} (mock)" if provider == "mock" else name


def joined(*phrases: str | None) -> str:
    """Put phrases on one line, with dots between them. Empty ones are left out."""
    return " · ".join(phrase for phrase in phrases if phrase)
