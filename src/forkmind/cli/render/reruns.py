"""Prints how a rerun went."""

from forkmind.cli.render import wording
from forkmind.cli.render.misses import drift_line, remedy_line
from forkmind.cli.render.wording import count
from forkmind.timetravel.rerun.result import Rerun


def rerun_summary(rerun: Rerun) -> str:
    """Say how many of a rerun's steps were served from the recording, and what that saved."""
    how = " with drift" if rerun.drift else ""
    figures = [f"{count(rerun.served, 'step')} served{how}", f"{rerun.live} live"]
    if rerun.dictated:
        figures.append(f"{rerun.dictated} dictated")
    if rerun.refused:
        figures.append(f"{rerun.refused} refused")
    if rerun.unused and not rerun.live and not rerun.refused:
        figures.append(f"{rerun.unused} recorded but not asked for")
    if rerun.served:
        tokens_saved = rerun.input_tokens_saved + rerun.output_tokens_saved
        cost_saved = "an unknown cost" if rerun.cost_saved is None else wording.dollars(rerun.cost_saved)
        figures.append(f"saved {count(tokens_saved, 'token')} and {cost_saved}")
    lines = [f"forkmind: rerun {rerun.run}: {wording.joined(*figures)}"]
    lines += map(drift_line, rerun.drift)
    if rerun.failure:
        lines.append(f"forkmind: the rerun failed. {rerun.failure}")
    lines += map(remedy_line, rerun.remedies)
    lines.append(f"forkmind: compare with `forkmind diff {rerun.rerun_of} {rerun.run}`")
    return "\n".join(lines)
