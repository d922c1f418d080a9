"""A comparison, for the terminal. Changes are marked [-so-] and {+so+}, and coloured where there is colour."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import astuple
from rich.table import Table
from rich.text import Text

from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import inline, plain
from forkmind.timetravel.compare import Comparison
from forkmind.timetravel.jsondiff import Change
from forkmind.timetravel.textdiff import Span, diff_text
from forkmind.wire.jsontext import dumps

_CONTEXT = 80
_SIGNS = {"same": (" ", "dim"), "changed": ("~", "yellow"), "added": ("+", "green"), "removed": ("-", "red")}
_MAX_STEPS = 20


def _marked(spans: Sequence[Span], full: bool, indent: str = "  ") -> Text:
    line = Text()
    for span in spans:
        text = span.text.replace("\n", f"\n{indent}")
        if span.op != "same":
            line.append_text(plain(f"[-{text}-]", "red") if span.op == "removed" else plain(f"{{+{text}+}}", "green"))
        elif full or len(text) <= 3 * _CONTEXT:
            line.append_text(plain(text))
        else:
            line.append_text(plain(text[:_CONTEXT]) + plain(" … ", "dim") + plain(text[-_CONTEXT:]))
    return line


def _change(change: Change, full: bool) -> Text:
    old = "" if change.op == "added" else dumps(change.old).decode()
    new = "" if change.op == "removed" else dumps(change.new).decode()
    spans = diff_text(old, new) if " " in old and " " in new else [Span("removed", old), Span("added", new)]
    return inline(change.path) + Text(": ") + _marked([span for span in spans if span.text], full)


def _lines(found: Comparison, full: bool) -> Iterator[Text]:
    noun = "run " if found.kind == "runs" else ""
    yield Text.assemble("A ", (noun + found.a, "yellow"), "   B ", (noun + found.b, "yellow"))
    yield plain(f"Common ancestor: {found.common_ancestor or 'none'}")
    if all(found.parted_at) and found.parted_at[0] != found.parted_at[1]:
        yield plain(f"The paths part at {found.parted_at[0]} and {found.parted_at[1]}.")
    yield plain(
        f"First difference: {found.first_difference}" if found.first_difference else "No difference in content."
    )
    if differing := [step for step in found.steps if not (step.same_request and step.same_reply)]:
        yield plain(f"\nsteps ({len(found.steps) - len(differing)} of {len(found.steps)} the same)", "bold")
        for step in differing if full else differing[:_MAX_STEPS]:
            what = " and ".join(["request"] * (not step.same_request) + ["reply"] * (not step.same_reply))
            yield plain(
                f"  {step.number:>3}  {step.a or '-':<12}  {step.b or '-':<12}  {what if step.a and step.b else ''}"
            )
    if found.parameters:
        yield plain("\nparameters", "bold")
        yield from (Text("  ") + _change(change, full) for change in found.parameters)
    for message in (message for message in found.messages if message.op != "same"):
        number = message.a or message.b
        yield plain(f"\n{message.role}{f' [{number}]' if number else ''}", "bold") + plain(f" {message.op}", "dim")
        yield Text("  ") + _marked(message.spans, full)
    for name, spans in (("reasoning", found.reasoning), ("reply", found.reply)):
        if any(span.op != "same" for span in spans):
            yield plain(f"\n{name}", "bold")
            yield Text("  ") + _marked(spans, full)
    if found.tool_calls:
        yield plain("\ntool calls", "bold")
    for call in found.tool_calls:
        yield plain(f"  {_SIGNS[call.op][0]} {call.name}", _SIGNS[call.op][1])
        yield from (Text("      ") + _change(change, full) for change in call.arguments)


def _figures(found: Comparison) -> Table:
    whole = "{:,}".format
    formats: dict[str, Callable[[Any], str]] = {"input tokens": whole, "output tokens": whole, "cached tokens": whole}
    formats |= {"cost": terminal.dollars, "time": terminal.duration}
    table = terminal.table("", "A", "B", "B − A", numeric=("A", "B", "B − A"))
    for (name, show), *values in zip(formats.items(), *map(astuple, (*found.figures, found.deltas)), strict=True):
        a, b, delta = values
        if a is not None or b is not None:
            signed = "" if delta is None else ("+" if delta > 0 else "-" if delta < 0 else "") + show(abs(delta))
            table.add_row(name, *("unknown" if value is None else show(value) for value in (a, b)), signed)
    return table


def print_comparison(found: Comparison, full: bool) -> None:
    out = terminal.console()
    for line in _lines(found, full):
        out.print(line, soft_wrap=True)
    out.print("", _figures(found))
