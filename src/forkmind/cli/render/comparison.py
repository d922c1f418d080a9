"""Prints a comparison of two nodes or two runs.

Text is marked as [-removed-] or {+added+}, and is coloured too where there is colour.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from forkmind.cli.render import terminal, wording
from forkmind.cli.render.conversation_diffs import conversation_lines
from forkmind.cli.render.files import file_lines
from forkmind.cli.render.terminal import inline, plain
from forkmind.timetravel.compare import Comparison
from forkmind.timetravel.jsondiff import Change
from forkmind.timetravel.textdiff import Span, diff_text
from forkmind.wire.jsontext import dumps

_CONTEXT_CHARACTERS = 80  # What is kept at each end of a long unchanged text.
_MAX_STEPS = 20
_SIGNS_AND_STYLES = {
    "same": (" ", "dim"),
    "changed": ("~", "yellow"),
    "added": ("+", "green"),
    "removed": ("-", "red"),
}

# The rows of the table at the end: a label, the field of `Figures`, and how its value is worded.
_FIGURE_ROWS: list[tuple[str, str, Callable[[Any], str]]] = [
    ("input tokens", "input_tokens", "{:,}".format),
    ("output tokens", "output_tokens", "{:,}".format),
    ("cached tokens", "cached_tokens", "{:,}".format),
    ("cost", "cost", wording.dollars),
    ("time", "duration_ms", wording.duration),
]


def print_comparison(comparison: Comparison, full: bool) -> None:
    """Print what differs. Unless `full`, long unchanged text and a long list of steps are shortened."""
    lines = list(_header(comparison))
    has_several = len(comparison.conversations) > 1
    if has_several:
        lines += conversation_lines(comparison.conversations, full)
    else:
        lines += [inline(f"Route: {diff.difference}") for diff in comparison.conversations if diff.difference]
    if full or not has_several:
        lines += _steps(comparison, full)
    elif comparison.first_difference:
        lines.append(plain("\nThe first difference, in detail:"))
    lines += _requests(comparison, full)
    lines += _replies(comparison, full)
    if comparison.files:
        lines += file_lines(comparison.files, "files that differ at the end")
    console = terminal.console()
    for line in lines:
        console.print(line, soft_wrap=True)
    console.print()
    console.print(_figures(comparison))


def _header(comparison: Comparison) -> Iterator[Text]:
    noun = "run " if comparison.kind == "runs" else ""
    yield Text.assemble("A ", (noun + comparison.a, "yellow"), "   B ", (noun + comparison.b, "yellow"))
    yield plain(f"Common ancestor: {comparison.common_ancestor or 'none'}")
    parted_at = comparison.parted_at
    if all(parted_at) and parted_at[0] != parted_at[1]:
        yield plain(f"The paths part at {parted_at[0]} and {parted_at[1]}.")
    if comparison.first_difference:
        yield plain(f"First difference: {comparison.first_difference}")
    elif comparison.files and comparison.files.total:
        yield plain("The steps are the same, and the files differ.")
    else:
        yield plain("No difference in content.")


def _steps(comparison: Comparison, full: bool) -> Iterator[Text]:
    """The steps at which two runs differ."""
    compared = [step for step in comparison.steps if not step.before_branch]
    differing = [step for step in compared if not (step.same_request and step.same_reply)]
    if not differing:
        return
    summary = f"{len(compared) - len(differing)} of {len(compared)} the same"
    if earlier := len(comparison.steps) - len(compared):
        summary += f", after {earlier} from before the branch"
    yield plain(f"\nsteps ({summary})", "bold")
    shown = differing if full else differing[:_MAX_STEPS]
    for step in shown:
        differences = []
        if step.a and step.b:
            if not step.same_request:
                differences.append("request")
            if not step.same_reply:
                differences.append("reply")
        side_a = _step_of_run(step.a_step, step.a_ref)
        side_b = _step_of_run(step.b_step, step.b_ref)
        yield plain(f"  {side_a}  {side_b}  {' and '.join(differences)}".rstrip())


def _step_of_run(number: int | None, ref: str | None) -> str:
    return f"{number or '':>3}  {ref or '-':<15}"


def _requests(comparison: Comparison, full: bool) -> Iterator[Text]:
    """The parameters and messages that differ."""
    if comparison.parameters:
        yield plain("\nparameters", "bold")
    for change in comparison.parameters:
        yield Text("  ") + _changed_value(change, full)

    for message in comparison.messages:
        if message.op == "same":
            continue
        number = message.a or message.b
        label = f"{message.role} [{number}]" if number else message.role
        yield plain(f"\n{label}", "bold") + plain(f" {message.op}", "dim")
        yield Text("  ") + _marked_text(message.spans, full)


def _replies(comparison: Comparison, full: bool) -> Iterator[Text]:
    """The reasoning and the text where they differ, and the tool calls."""
    for name, spans in (("reasoning", comparison.reasoning), ("reply", comparison.reply)):
        if any(span.op != "same" for span in spans):
            yield plain(f"\n{name}", "bold")
            yield Text("  ") + _marked_text(spans, full)

    if comparison.tool_calls:
        yield plain("\ntool calls", "bold")
    for call in comparison.tool_calls:
        sign, style = _SIGNS_AND_STYLES[call.op]
        yield plain(f"  {sign} {call.name}", style)
        for change in call.arguments:
            yield Text("      ") + _changed_value(change, full)


def _marked_text(spans: Sequence[Span], full: bool) -> Text:
    line = Text()
    for span in spans:
        text = span.text.replace("\n", "\n  ")
        if span.op == "removed":
            line.append_text(plain(f"[-{text}-]", "red"))
        elif span.op == "added":
            line.append_text(plain(f"{{+{text}+}}", "green"))
        elif full or len(text) <= 3 * _CONTEXT_CHARACTERS:
            line.append_text(plain(text))
        else:
            start = plain(text[:_CONTEXT_CHARACTERS])
            end = plain(text[-_CONTEXT_CHARACTERS:])
            line.append_text(start + plain(" … ", "dim") + end)
    return line


def _changed_value(change: Change, full: bool) -> Text:
    """A changed JSON value. Prose is compared word by word, and anything else is shown whole."""
    old = "" if change.op == "added" else dumps(change.old).decode()
    new = "" if change.op == "removed" else dumps(change.new).decode()
    is_prose = " " in old and " " in new
    spans = diff_text(old, new) if is_prose else [Span("removed", old), Span("added", new)]
    spans = [span for span in spans if span.text]
    return inline(change.path) + Text(": ") + _marked_text(spans, full)


def _figures(comparison: Comparison) -> Table | Text:
    table = terminal.table("", "A", "B", "B − A", numeric=("A", "B", "B − A"))
    figures_a, figures_b = comparison.figures
    for label, field, in_words in _FIGURE_ROWS:
        a = getattr(figures_a, field)
        b = getattr(figures_b, field)
        delta = getattr(comparison.deltas, field)
        if a is None and b is None:
            continue
        table.add_row(
            label,
            "unknown" if a is None else in_words(a),
            "unknown" if b is None else in_words(b),
            "" if delta is None else _sign(delta) + in_words(abs(delta)),
        )
    return table if table.rows else Text("Tokens, cost and time are unknown on both sides.")


def _sign(number: float) -> str:
    if number > 0:
        return "+"
    if number < 0:
        return "-"
    return ""
