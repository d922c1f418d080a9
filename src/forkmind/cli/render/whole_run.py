"""Draws a run for `forkmind show`: its facts, then its steps in order with their files and the calls between them."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from forkmind.cli.render import wording
from forkmind.cli.render.files import path_text
from forkmind.cli.render.offload import savings_in_words, short_mark
from forkmind.cli.render.terminal import STATE_STYLES, fact, inline, plain
from forkmind.history.models import Run
from forkmind.history.read.excerpts import Excerpt
from forkmind.history.read.other_call_listing import OtherCall, OtherCallDetails
from forkmind.history.read.run_details import RunDetails, RunFiles, StepFiles
from forkmind.history.read.steps.models import RunStep
from forkmind.offload.savings import OffloadSavings

_CALLS_PER_STEP = 10
_COMMIT_DIGITS = 12
_INPUT_CHARACTERS = 60


def run_lines(
    details: RunDetails,
    steps: Sequence[RunStep],
    other_calls: Sequence[OtherCall],
    savings: OffloadSavings | None,
    full: bool,
) -> Iterator[Text]:
    """Yield the lines to print. Unless `full`, only the first few other calls after each step are listed."""
    yield from _header(details)
    if savings:
        yield fact("offload", savings_in_words(savings))
    steps_by_number = {step.step: step for step in steps}
    files_by_step = {files.step: files for files in details.workspace.steps} if details.workspace else {}
    calls_by_step = defaultdict(list)
    for call in other_calls:
        calls_by_step[call.after_step].append(call)

    yield Text()
    for number in sorted({*steps_by_number, *files_by_step, *calls_by_step}):
        yield _step_line(number, steps_by_number.get(number))
        calls = calls_by_step[number]
        shown = calls if full else calls[:_CALLS_PER_STEP]
        for call in shown:
            yield Text("     ") + _call_line(call)
        if len(shown) < len(calls):
            yield plain(f"     … and {len(calls) - len(shown):,} more calls; add --full", "dim")
        if number in files_by_step:
            yield _files_line(files_by_step[number])


def other_call_lines(call: OtherCallDetails) -> Iterator[Text]:
    yield _call_line(call)
    yield fact("sent", wording.joined(wording.local_time(call.timestamp), _moment(call.after_step)))
    if call.author:
        yield fact("author", call.author)
    for note in call.notes:
        yield fact("note", note)
    yield from _message("request", call.headers, call.request)
    yield from _message("response", call.response_headers, call.response)


def _header(details: RunDetails) -> Iterator[Text]:
    run = details.run
    yield plain(f"run {run.id}", "bold yellow") + Text("  ") + inline(wording.joined(run.name, _ending(run)))
    if run.command:
        yield fact("command", shlex.join(run.command))
    if run.received:
        yield fact("origin", "someone else's, so it gets no key until you name a provider")
    if run.rerun_of:
        yield fact("rerun of", run.rerun_of)
    if run.branch_of:
        yield fact("branch", f"of run {run.branch_of}")
    if run.author:
        yield fact("author", run.author)
    yield fact("started", wording.local_time(run.started_at))
    yield fact("usage", _usage(details))
    if details.workspace:
        yield fact("folder", details.workspace.root)
        if commit := _commit(details.workspace):
            yield fact("commit", commit)
    if details.input:
        yield fact("input", _input(details.input, details.input_over_limit))


def _ending(run: Run) -> str:
    if run.imported_from:
        return f"reconstructed from {run.imported_from}"
    return "not ended" if run.ended_at is None else f"exit {run.exit_code or 0}"


def _usage(details: RunDetails) -> str:
    totals = details.run.totals
    lacks_tokens = totals.uncounted and not totals.input_tokens and not totals.output_tokens
    return wording.joined(
        wording.count(totals.attempts, "step"),
        wording.count(details.other_call_count, "other call") if details.other_call_count else None,
        "tokens unknown" if lacks_tokens else wording.tokens(totals.input_tokens, totals.output_tokens),
        "cost unknown" if totals.cost is None else wording.total_cost(totals),
    )


def _commit(workspace: RunFiles) -> str | None:
    if workspace.commit is None and workspace.commit_at_end is None:
        return None
    words = workspace.commit[:_COMMIT_DIGITS] if workspace.commit else "none"
    if workspace.branch:
        words += f" on {workspace.branch}"
    if workspace.commit_at_end not in (None, workspace.commit):
        words += f", and {workspace.commit_at_end:.{_COMMIT_DIGITS}} at the end"
    return words


def _input(piped: Excerpt, over_limit: bool) -> str:
    start = "binary" if piped.text is None else piped.text.strip()
    if len(start) > _INPUT_CHARACTERS:
        start = f"{start[:_INPUT_CHARACTERS]}…"
    size = wording.count(piped.size_bytes, "byte")
    return wording.joined(f"the first {size}" if over_limit else size, start)


def _moment(after_step: int) -> str:
    return f"after step {after_step}" if after_step else "before the first step"


def _step_line(number: int, step: RunStep | None) -> Text:
    if step is None:
        return plain(f"{number:>3}  not in the store" if number else "     before the first step", "dim")
    line = plain(f"{number:>3}  ") + plain(step.ref if step.attempt_count > 1 else step.id, "yellow")
    marks = wording.joined(
        None if step.state == "complete" else step.state,
        _source(step),
        short_mark(step.offloaded),
        f"subagent of step {step.started_by.step}" if step.started_by else None,
    )
    if marks:
        line += plain(f"  ({marks})", "dim")
    reply = wording.joined(step.reply, f"calls {wording.tool_calls(step)}" if step.tools else None)
    return line + Text("  ") + inline(reply)


def _source(step: RunStep) -> str | None:
    if step.dictated:
        return "dictated"
    if step.drifted:
        return "served with drift"
    return "served" if step.served_from else None


def _call_line(call: OtherCall) -> Text:
    facts = wording.joined(
        _outcome(call),
        "served" if call.served else None,
        call.model,
        None if call.input_tokens is None else wording.count(call.input_tokens + (call.output_tokens or 0), "token"),
        wording.dollars(call.cost) if call.cost else None,
    )
    line = plain(f"call {call.number}", "magenta") + Text("  ") + inline(f"{call.kind} {call.method} {call.target}")
    return line + Text("  ") + inline(facts, "dim" if call.state == "complete" else STATE_STYLES[call.state])


def _outcome(call: OtherCall) -> str:
    if call.refused:
        return "refused"
    if call.status is None or call.state == "incomplete":
        return call.state
    return str(call.status)


def _files_line(files: StepFiles) -> Text:
    line = plain("     changed ", "cyan") + Text(", ").join(path_text(path) for path in files.paths)
    if left_out := files.total - len(files.paths):
        line += plain(f", and {left_out:,} more", "dim")
    return line


def _message(title: str, headers: dict[str, str], body: Excerpt) -> Iterator[Text]:
    yield plain(f"\n{title}", "bold") + plain(f" ({wording.count(body.size_bytes, 'byte')})", "dim")
    for name, value in headers.items():
        yield Text("  ") + inline(f"{name}: {value}", "dim")
    if body.text is None:
        yield plain("  (binary)", "dim")
    elif body.text:
        yield plain("  " + body.text.removesuffix("\n").replace("\n", "\n  "))
    if body.cut:
        yield plain("  … there is more; add --full", "dim")
