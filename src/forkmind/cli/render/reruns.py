"""Prints how a rerun went, and the table of reruns that went side by side."""

from forkmind.cli.render import terminal, wording
from forkmind.cli.render.misses import drift_line, remedy_line
from forkmind.cli.render.wording import count
from forkmind.timetravel.rerun.result import Rerun
from forkmind.timetravel.rerun.side_by_side import RerunTable, RerunVariant

_OUTPUT_LINES = 10


def rerun_summary(rerun: Rerun) -> str:
    """Say how many of a rerun's steps were served from the recording, and what that saved."""
    how = " with drift" if rerun.drift else ""
    figures = [f"{count(rerun.served, 'step')} served{how}", f"{rerun.live} live"]
    other_calls = [
        ("other call", rerun.other_served, rerun.other_live),
        ("web request", rerun.web_served, rerun.web_live),
        ("MCP call", rerun.mcp_served, rerun.mcp_live),
    ]
    for noun, served, live in other_calls:
        if served:
            figures.append(f"{count(served, noun)} served")
        if live:
            figures.append(f"{count(live, noun)} live")
    if rerun.dictated:
        figures.append(f"{rerun.dictated} dictated")
    if rerun.check:
        figures.append("check passed" if rerun.check.passed else "check failed")
    if rerun.refused:
        figures.append(f"{rerun.refused} refused")
    if rerun.unused and not rerun.live and not rerun.refused:
        figures.append(f"{rerun.unused} recorded but not asked for")
    if rerun.served or rerun.input_tokens_saved:
        tokens_saved = rerun.input_tokens_saved + rerun.output_tokens_saved
        cost_saved = "an unknown cost" if rerun.cost_saved is None else wording.dollars(rerun.cost_saved)
        figures.append(f"saved {count(tokens_saved, 'token')} and {cost_saved}")
    lines = [f"forkmind: rerun {rerun.run}: {wording.joined(*figures)}"]
    lines += map(drift_line, rerun.drift)
    if rerun.failure:
        lines.append(f"forkmind: the rerun failed. {rerun.failure}")
    lines += map(remedy_line, rerun.remedies)
    if rerun.workspace:
        lines.append(f"forkmind: its files are kept in {rerun.workspace}")
    lines.append(f"forkmind: compare with `forkmind diff {rerun.rerun_of} {rerun.run}`")
    return "\n".join(lines)


def note_progress(variant: str, rerun: Rerun) -> None:
    """Say that one of several reruns has ended."""
    passed = "passed with drift" if rerun.drift else "passed"
    verdict = passed if rerun.ok else f"{'stopped' if rerun.cut_short else 'failed'}. {rerun.failure}"
    terminal.note(f"forkmind: {variant}: rerun {rerun.run} {verdict}")
    if rerun.workspace:
        terminal.note(f"forkmind: its files are kept in {rerun.workspace}")


def print_rerun_table(table: RerunTable, as_json: bool) -> None:
    """Print a row for each model and hint. Notes, drift, remedies and the first failure's output go to stderr."""
    reruns = [rerun for variant in table.variants for rerun in variant.reruns]
    if reruns:
        terminal.notes(reruns[0].notes)
    failed = next((rerun for rerun in reruns if not rerun.ok and not rerun.cut_short), None)
    if failed and failed.output and not as_json:
        last_lines = failed.output.splitlines()[-_OUTPUT_LINES:]
        terminal.note("\n  ".join([f"forkmind: The output of rerun {failed.run} ended with:", *last_lines]))
    drift_by_place = {(drift.step, drift.difference.path): drift for rerun in reruns for drift in rerun.drift}
    for drift in drift_by_place.values():  # A clock differs in every rerun, so one example stands for them all.
        terminal.note(drift_line(drift))
    for line in dict.fromkeys(remedy_line(remedy) for rerun in reruns for remedy in rerun.remedies):
        terminal.note(line)
    if as_json:
        terminal.print_json(table)
    else:
        headings = ("variant", "passed", "pass rate", "steps", "tokens", "cost")
        terminal.print_table(headings, map(_row, table.variants), numeric=headings[1:])
        terminal.notes(["Steps, tokens and cost are means for one rerun."])
    if table.stopped:
        terminal.notes([f"{table.stopped} The table counts only the reruns that finished."])


def _row(variant: RerunVariant) -> tuple[str, ...]:
    if not variant.finished:
        return (variant.name, "0/0", "", "", "", "")
    return (
        variant.name,
        f"{variant.passed}/{variant.finished}",
        f"{variant.pass_rate:.0%}",
        f"{variant.steps:.1f}",
        wording.tokens(round(variant.input_tokens or 0), round(variant.output_tokens or 0)),
        "unknown" if variant.cost is None else wording.dollars(variant.cost),
    )
