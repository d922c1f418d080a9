"""The flags for a test's limits and for the user's own checks, which several commands share."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.regression.assertions import CodeCheck, Limits

_LIMITS = "Limits for one trial (0 removes one)"
_CODE = "Your own checks"

LimitTokens = Annotated[int | None, Option(min=0, help="Input and output together.", rich_help_panel=_LIMITS)]
LimitCost = Annotated[float | None, Option(min=0, max=1_000_000, help="Of all its calls.", rich_help_panel=_LIMITS)]
LimitSteps = Annotated[int | None, Option(min=0, help="The model's answers.", rich_help_panel=_LIMITS)]
LimitSeconds = Annotated[
    float | None, Option(min=0, max=1_000_000, help="The model's time to answer.", rich_help_panel=_LIMITS)
]
CheckFunctions = Annotated[
    list[str] | None,
    Option("--check-function", metavar="FILE:NAME", help="A Python function that returns True.", rich_help_panel=_CODE),
]
CheckCommands = Annotated[
    list[str] | None,
    Option("--check-command", metavar="CMD", help="A shell command that exits with 0.", rich_help_panel=_CODE),
]
CheckTimeout = Annotated[
    float | None,
    Option(min=0.001, max=3600, metavar="SECONDS", help="For each of them. Default: 30.", rich_help_panel=_CODE),
]
AllowCode = Annotated[bool, Option("--allow-code", help="Run the functions and commands that tests name as checks.")]


def limits_from_flags(
    earlier: "Limits | None", *, tokens: int | None, cost: float | None, seconds: float | None, steps: int | None = None
) -> "Limits | None":
    """Change the limits whose flags were given, and keep the others."""
    from msgspec.structs import replace

    from forkmind.regression.assertions import Limits

    flags = {"tokens": tokens, "cost": cost, "steps": steps, "seconds": seconds}
    changes = {name: value or None for name, value in flags.items() if value is not None}
    limits = replace(earlier or Limits(), **changes)
    return None if limits == Limits() else limits


def code_from_flags(
    earlier: "list[CodeCheck]", *, functions: list[str] | None, commands: list[str] | None, timeout_s: float | None
) -> "list[CodeCheck]":
    """Replace the functions or the commands whose flag was given. An empty value removes them."""
    from msgspec.structs import replace

    from forkmind.regression.assertions import CodeCheck

    function_checks = [check for check in earlier if check.function]
    command_checks = [check for check in earlier if check.command]
    if functions:
        function_checks = [CodeCheck(function=function) for function in functions if function]
    if commands:
        command_checks = [CodeCheck(command=command) for command in commands if command]
    checks = function_checks + command_checks
    if timeout_s is None:
        return checks
    if not checks:
        raise InputError("--check-timeout needs a check. Give one with --check-function or --check-command.")
    return [replace(check, timeout_s=timeout_s) for check in checks]
