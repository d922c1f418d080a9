"""What `--help` and the command reference show after an option: a name for its value, and nothing for a switch."""

from typing import Any, get_args

from typer.core import TyperCommand, TyperGroup, TyperOption


def _words(kind: Any) -> list[str]:
    return [word for inner in get_args(kind) for word in ([inner] if isinstance(inner, str) else _words(inner))]


def value_name(option: TyperOption) -> str:
    if option.is_flag:
        return ""
    choices = "|".join(_words(option.type_descriptor.annotation))
    return option.metavar or choices or max(option.opts, key=len).rpartition("-")[2].upper()


def _name_values(parameters: list[Any]) -> None:
    """Typer would show the Python type, so that a switch seems to take a `<bool>`."""
    for option in parameters:
        if isinstance(option, TyperOption):
            option.metavar = value_name(option)


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _name_values(self.get_params(ctx))
        super().format_help(ctx, formatter)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _name_values(self.get_params(ctx))
        super().format_help(ctx, formatter)
