"""Printing a blame: its estimate, its progress and its report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from forkmind.blame.models import BlameEstimate, BlameProgress, BlameReport, Cause, Link, Quote, Rate, TriedFix
from forkmind.cli.render import terminal, wording
from forkmind.cli.render.terminal import inline, plain

_BAR_WIDTH = 10
_SHOWN_CHARACTERS = 100
_SHOWN_QUOTES = 5
_ROLES = {
    "alone": "",
    "together": "It acts only together with other text that is named here.",
    "either": "It is enough by itself, and so is other text that is named here.",
}
_CARRIERS = {
    "reply": "the model wrote",
    "subagent": "a subagent reported",
    "summary": "a summary said",
    "stored": "the model saved",
}
_FIX_NAMES = {"hint": "With the hint", "system": "With the new system prompt", "tools": "With the new tools"}
_FIX_VERDICTS = {
    "works": ("the fix works", "green"),
    "helps": ("the fix helps, but is not enough", "yellow"),
    "fails": ("the fix does not work", "red"),
    "inconclusive": ("there are too few answers to tell", "yellow"),
}


def estimate_in_words(estimate: BlameEstimate) -> str:
    model = wording.model_label(estimate.model, estimate.provider)
    calls = f"about {wording.count(estimate.calls, 'call')} to {model} (at most {estimate.max_calls:,})"
    if estimate.cost is None or estimate.max_cost is None:
        size = f", of up to {estimate.input_tokens:,} tokens each" if estimate.input_tokens else ""
        cost = f"{size}, at an unknown price"
    else:
        cost = f", and about {wording.dollars(estimate.cost)} (at most {wording.dollars(estimate.max_cost)})"
    reuse = f" Up to {estimate.recorded:,} recorded probes are reused." if estimate.recorded else ""
    return f"Searching {wording.count(estimate.spans, 'span')} takes {calls}{cost}.{reuse} No tool runs."


@contextmanager
def showing_progress() -> Iterator[Callable[[BlameProgress], None]]:
    """Show progress on stderr: one changing line on a terminal, and elsewhere a line for each stage."""
    console = terminal.console(stderr=True)
    if console.is_terminal:
        with console.status("Sending the request unchanged") as status:
            yield lambda progress: status.update(inline(_progress_line(progress)))
        return
    stages_seen = set()

    def note_new_stage(progress: BlameProgress) -> None:
        if (progress.ref, progress.stage) not in stages_seen:
            stages_seen.add((progress.ref, progress.stage))
            terminal.notes([_progress_line(progress)])

    yield note_new_stage


def _progress_line(progress: BlameProgress) -> str:
    doing = {
        "baseline": "sending the request unchanged",
        "narrowing": f"{progress.remaining:,} of {wording.count(progress.spans, 'span')} left",
        "confirming": "confirming on fresh answers",
        "trying": "trying the fix",
    }
    heading = f"{_call_name(progress.step, progress.ref)}: {doing[progress.stage]}"
    cost = wording.dollars(progress.cost) if progress.cost else None
    return wording.joined(heading, wording.count(progress.calls, "call"), cost)


def print_report(report: BlameReport) -> None:
    """Print the verdict, each cause with its evidence, and what the blame took."""
    console = terminal.console()
    for line in _report_lines(report):
        console.print(line)


def _report_lines(report: BlameReport) -> Iterator[RenderableType]:
    yield inline(f"In {_call_name(report.step, report.ref)} the model {_short(report.behaviour)}.", "bold")
    if report.instead:
        yield inline(f"The right answer {_short(report.instead)}.")
    yield ""
    if report.verdict == "found":
        yield plain(f"Found {wording.count(len(report.causes), 'cause')}.", "bold green")
    else:
        name = report.verdict.replace("-", " ").capitalize()
        yield plain(f"{name}. ", "bold yellow") + inline(report.reason)
        if report.baseline:
            yield ""
            yield _rate_line("unchanged", report.baseline)
    for cause in report.causes:
        yield from _cause_lines(cause, report)
    yield from _quote_list("Still suspected, and not confirmed:", report.suspects)
    yield from _quote_list("Needed for either answer, and so no cause:", report.prerequisites)
    for fix in report.fixes:
        yield from _fix_lines(fix)
    yield ""
    yield plain(_totals(report), "dim")


def _cause_lines(cause: Cause, report: BlameReport) -> Iterator[RenderableType]:
    yield ""
    yield _indented(inline(f'"{cause.text}"', "bold yellow"))
    yield _indented(inline(_whereabouts(cause)))
    if cause.also_in:
        yield _indented(inline(f"and again in: {_short('; '.join(cause.also_in))}", "dim"))
    yield ""
    if cause.via:
        yield _indented(inline(f"How often {_call_name(cause.via[0].written_at_step, cause.ref)} passes it on:"))
    yield _rate_line("with it", cause.rate_with)
    yield _rate_line("without it", cause.rate_without)
    if cause.rate_control:
        yield _rate_line("without other text", cause.rate_control)
    for remark in (_ROLES[cause.role], cause.unfollowed):
        if remark:
            yield ""
            yield _indented(inline(remark))
    if cause.via:
        yield ""
        yield from _chain_lines(cause, report)


def _chain_lines(cause: Cause, report: BlameReport) -> Iterator[RenderableType]:
    yield _indented(plain("How it travelled:"))
    yield _chain_line(_call_name(cause.step, cause.node), f"it arrived: {cause.where}")
    for link in cause.via:
        yield _chain_line(_call_name(link.written_at_step, link.written_by), _link_in_words(link))
    last = cause.via[-1]
    rates = f"{_fraction(last.rate_with)} with that, {_fraction(last.rate_without)} without"
    yield _chain_line(_call_name(report.step, report.ref), f"the model {_short(report.behaviour)} ({rates})")


def _link_in_words(link: Link) -> str:
    return f'{_CARRIERS[link.carrier]} "{_short(link.text)}"'


def _chain_line(call_name: str, event: str) -> RenderableType:
    return _indented(plain(f"  {call_name:<8}  ", "cyan") + inline(event))


def _quote_list(heading: str, quotes: list[Quote]) -> Iterator[RenderableType]:
    if not quotes:
        return
    yield ""
    yield plain(heading)
    for quote in quotes[:_SHOWN_QUOTES]:
        yield _indented(inline(f'"{_short(quote.text)}"') + plain(" ") + inline(f"({quote.where})", "dim"))
    if len(quotes) > _SHOWN_QUOTES:
        yield _indented(plain(f"and {len(quotes) - _SHOWN_QUOTES:,} more", "dim"))


def _fix_lines(fix: TriedFix) -> Iterator[RenderableType]:
    verdict, style = _FIX_VERDICTS[fix.verdict]
    yield ""
    yield plain(f"{_FIX_NAMES[fix.kind]}, ") + plain(f"{verdict}.", f"bold {style}")
    if fix.rate.samples:
        yield _rate_line("the behaviour", fix.rate)
    if fix.wanted:
        yield _rate_line("what is wanted", fix.wanted)


def _whereabouts(quote: Quote) -> str:
    return f"{quote.where}, brought in by step {quote.step} ({quote.node})"


def _rate_line(label: str, rate: Rate) -> Text:
    filled = round(rate.rate * _BAR_WIDTH)
    bar = plain("█" * filled, "red") + plain("░" * (_BAR_WIDTH - filled), "dim")
    low, high = rate.interval
    figures = plain(f" {rate.rate:>4.0%}  {_fraction(rate):>8}")
    return plain(f"  {label:<19}") + bar + figures + plain(f"  ({low:.0%} to {high:.0%})", "dim")


def _fraction(rate: Rate) -> str:
    return f"{rate.count} of {rate.samples}"


def _totals(report: BlameReport) -> str:
    return wording.joined(
        wording.count(report.spans, "span"),
        wording.count(report.calls, "call"),
        f"{report.failed:,} failed" if report.failed else None,
        f"{report.reused:,} reused" if report.reused else None,
        f"cost {wording.total_cost(report)}" if report.calls else None,
    )


def _call_name(step: int | None, ref: str) -> str:
    return f"step {step}" if step else ref.partition("@")[0]


def _short(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


def _indented(text: Text) -> Padding:
    return Padding(text, (0, 0, 0, 2), expand=False)
