"""What `--help` and the command reference show after an option: a name for its value, and nothing for a switch.

Typer would show the Python type there, so that a switch would seem to take a `<bool>`.
"""

from typing import Any, get_args

from typer.core import TyperCommand, TyperGroup, TyperOption

_PAIRS = ("OLD NEW", "OLD_FILE NEW_FILE")

# The last words of flags that do not say what their value is. One name serves each kind of value in every command.
_WORDS_BY_VALUE_NAME = {
    "N": ("calls", "jobs", "limit", "repeat", "retries", "steps", "tokens", "workers"),
    "DOLLARS": ("cost",),
    "SCORE": ("threshold",),
    "SHARE": ("rate",),
    "TEXT": ("contains", "hint", "system"),
    "URL": ("upstream",),
    "WHEN": ("since", "until"),
}


def value_name(option: TyperOption) -> str:
    """Name an option's value: by its metavar, else by its choices, else by the last word of its flag."""
    if option.is_flag:
        return ""
    if option.metavar:
        return option.metavar
    choices = _choices(option)
    if choices:
        return "|".join(choices)
    longest_flag = max(option.opts, key=len)
    last_word = longest_flag.split("-")[-1]
    for name, words in _WORDS_BY_VALUE_NAME.items():
        if last_word in words:
            return name
    return last_word.upper()


def _choices(option: Any) -> list[str]:
    if hasattr(option, "type_descriptor"):
        return _literal_choices(option.type_descriptor.annotation)
    return list(getattr(option.type, "choices", ()))  # An older Typer, which has Click's types.


def _literal_choices(annotation: Any) -> list[str]:
    """The strings of the `Literal`s in a type, such as `Literal["a", "b"] | None`."""
    choices = []
    for argument in get_args(annotation):
        if isinstance(argument, str):
            choices.append(argument)
        else:
            choices += _literal_choices(argument)
    return choices


def _name_values(parameters: list[Any]) -> None:
    for parameter in parameters:
        if isinstance(parameter, TyperOption):
            parameter.metavar = value_name(parameter)


class CommandWithValueNames(TyperCommand):
    """A command whose help shows `value_name` after each option. An option that is named for a pair takes two."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        for parameter in self.params:
            if parameter.metavar in _PAIRS:
                parameter.nargs = 2  # Typer has no way to declare an option that repeats and takes two values.

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _name_values(self.get_params(ctx))
        super().format_help(ctx, formatter)


class GroupWithValueNames(TyperGroup):
    """A group of commands whose help shows `value_name` after each option."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _name_values(self.get_params(ctx))
        super().format_help(ctx, formatter)
