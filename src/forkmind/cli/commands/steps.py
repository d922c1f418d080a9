"""`forkmind steps`: a run, with a line for each step."""

from typing import Annotated

from typer import Argument

from forkmind.cli.options import AsJson, open_store
from forkmind.cli.render import terminal


def steps(
    run: Annotated[str, Argument(help="A run's name, its id, or `last`.")] = "last", as_json: AsJson = False
) -> None:
    """List a run's steps: each tool call with its result, files, tokens and cost."""
    from forkmind.cli.render.reconstructed import marks_in_words
    from forkmind.cli.render.steps import step_lines
    from forkmind.history.models import Page
    from forkmind.history.read.steps.listing import all_steps, nested

    with open_store() as database:
        run_steps = all_steps(database, run)
    if as_json:
        terminal.print_json(Page(run_steps, next_cursor=None))
    elif run_steps:
        console = terminal.console()
        console.print(*step_lines(nested(run_steps), console.width), sep="\n", soft_wrap=True)
        if marks := [step.reconstructed for step in run_steps if step.reconstructed]:
            console.print(terminal.inline(marks_in_words(marks), "cyan"))
    else:
        terminal.note("That run has no steps: its program has made no call to a model.")
