"""Checks a struct of options against the ranges that its fields declare, and says in plain words what is wrong."""

import msgspec
from msgspec import inspect

from forkmind.errors import InputError


def check_ranges(options: msgspec.Struct) -> None:
    """Raise InputError for the first option that is out of range, or of the wrong type. Making a struct checks none."""
    for field in msgspec.structs.fields(options):
        value = getattr(options, field.name)
        try:
            msgspec.convert(msgspec.to_builtins(value), field.type)
        except (TypeError, ValueError) as error:
            problem = _problem(inspect.type_info(field.type), value)
            if problem is None:
                raise InputError(f"The option `{field.name}` is not usable: {error}. Correct it.") from error
            name = field.name.removesuffix("_s")  # As the command line has it, without the unit.
            has_flag = field.name != "variants"  # Those are made from several flags.
            raise InputError(f"The option `{field.name}` {problem}.", options=[name] if has_flag else []) from error


def _problem(wanted: inspect.Type, value: object) -> str | None:
    """What a value lacks. None if only a program could have given it, by using a wrong type."""
    match wanted, value:
        case inspect.UnionType(types=[optional_type, inspect.NoneType()]), _:
            return _problem(optional_type, value)
        case inspect.IntType() as number, _:
            return f"takes a whole number{_range(number)}, not {value!r}"
        case inspect.FloatType() as number, _:
            return f"takes a number{_range(number)}, not {value!r}"
        case inspect.StrType(), "":
            return "cannot be empty"
        case inspect.ListType(item_type=inspect.StrType()), list(texts) if "" in texts:
            return "cannot have an empty text"
        case inspect.ListType(max_length=int(most)), list(items) if len(items) > most:
            return f"takes at most {most:,}, not {len(items):,}"
        case _:
            return None


def _range(number: inspect.IntType | inspect.FloatType) -> str:
    bounds = {"of at least": number.ge, "above": number.gt, "at most": number.le, "below": number.lt}
    phrases = [f" {words} {bound:,.10g}" for words, bound in bounds.items() if bound is not None]
    return " and".join(phrases)
