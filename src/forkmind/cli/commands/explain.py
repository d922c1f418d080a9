"""`forkmind explain`: where a run's context and money went."""

from typing import Annotated

from typer import Argument, Exit, Option

from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal


def explain(
    ref: Annotated[str, Argument(help="A run, or a ref for the conversation that leads to it.")] = "last",
    fail_on: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Exit with 1 on a finding of this kind, such as `loop`, or `any`. Repeatable."),
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="DOLLARS", help="Exit with 1 if it cost more, or if its cost is unknown.")
    ] = None,
    every_share: Annotated[bool, Option("--all", help="List every tool and prompt, and not only the largest.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show where a run's tokens and money went, and what was wasted. Nothing is sent."""
    from forkmind.cli.render.explanation import print_explanation
    from forkmind.explain import report
    from forkmind.explain.gate import Gate

    gate = Gate(fail_on=fail_on or (), max_cost=max_cost)
    settings = current_settings()
    with open_store(settings) as database:
        explanation = report.explain(settings, database, ref)
    if as_json:
        terminal.print_json(explanation)
    elif explanation.steps:
        print_explanation(explanation, every_share=every_share)
    else:
        terminal.note("That run has no steps: its program has made no call to a model.")
    if failures := gate.failures(explanation):
        terminal.notes(f"Failed. {failure}" for failure in failures)
        raise Exit(1)
