"""Says what a flag takes, when Typer's validator has refused the value that it was given."""

from typing import Any

from typer import BadParameter

from forkmind.cli.helptext import CommandWithValueNames
from forkmind.errors import InputError

_SHOWN_CHARACTERS = 60


class CommandWithPlainErrors(CommandWithValueNames):
    """A command that refuses a bad value as it does other bad input: in one line, with exit code 2."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except BadParameter as refusal:
            if plain_error := _in_plain_words(refusal):
                raise plain_error from refusal
            raise


def _in_plain_words(refusal: BadParameter) -> InputError | None:
    """Return the error to show, or None if Typer's own message is plain already, as it is for a path."""
    from pydantic import ValidationError

    if refusal.param is None or not isinstance(refusal.__cause__, ValidationError):
        return None
    wanted = _what_it_takes(refusal.param)
    if wanted is None:
        return None
    name = max(refusal.param.opts, key=len)
    given = str(refusal.__cause__.errors()[0]["input"])[:_SHOWN_CHARACTERS]
    return InputError(f"{name} takes {wanted}, not {given!r}.")


def _what_it_takes(parameter: Any) -> str | None:
    if choices := parameter.type_descriptor.choices:
        return f"one of {', '.join(choices)}"
    number = {int: "a whole number", float: "a number"}.get(parameter.type_descriptor.annotation)
    if number is None:
        return None
    if parameter.min is None:
        return number
    if parameter.max is None:
        return f"{number} of at least {parameter.min:,}"
    return f"{number} of at least {parameter.min:,} and at most {parameter.max:,}"
