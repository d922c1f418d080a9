"""The flags that limit what a command may spend, and the question that it asks before it starts."""

import sys
from functools import partial
from typing import Annotated

from typer import Exit, Option, confirm

from forkmind.errors import InputError

_Budget = partial(Option, rich_help_panel="Budget")

MAX_CALLS_HELP = "Stop after this many calls. A retry or a judge's counts too."

Yes = Annotated[bool, _Budget("--yes", "-y", help="Do not ask before sending.")]
DryRun = Annotated[bool, _Budget("--dry-run", help="Only give the estimate.")]
MaxCalls = Annotated[int, _Budget(min=0, help=MAX_CALLS_HELP)]
MaxCost = Annotated[float | None, _Budget(min=0, metavar="DOLLARS", help="Stop before the calls cost more than this.")]
Jobs = Annotated[int, _Budget(min=1, max=256, help="How many calls run at once.")]
Retries = Annotated[int, _Budget(min=0, max=20, help="For a call that is rate limited, cut or fails.")]
Timeout = Annotated[float, _Budget(metavar="SECONDS", help="For each call.")]
Fresh = Annotated[bool, _Budget("--fresh", help="Reuse no earlier probe.")]


def ask_to_go_on(nothing_done: str = "Nothing was sent") -> None:
    """Return if the user agrees to what was just shown. Otherwise end the command, and say `nothing_done`."""
    if not sys.stdin.isatty():
        raise InputError(f"{nothing_done}, since there is no terminal on which to ask first. Add --yes to go on.")
    if not confirm("Go on?", err=True):
        print(f"{nothing_done}.", file=sys.stderr)
        raise Exit(1)
