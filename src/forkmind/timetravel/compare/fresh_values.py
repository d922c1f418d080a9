"""Finds the ids and times that a program makes anew in each run, so that they do not count as differences."""

import re
from collections.abc import Container, Iterable

from forkmind.timetravel.volatile_text import MASK

_RANDOM_ID = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"  # A UUID.
    r"|(?=[0-9]*[a-f])[0-9a-f]{16,64}"
)
_SHAPES = (
    _RANDOM_ID,
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?",
    r"\d\d?:\d\d:\d\d(?:[.,]\d+)?",
    r"1\d{9}(?:\d{3}){0,3}(?:\.\d+)?",  # A Unix time.
    r"tmp[a-z0-9_]{8}|tmp\.[A-Za-z0-9]{10}",
    r"(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{6,15}",  # Digits alone are more likely an amount or an order's number.
    r"(?<=[_-])(?=[0-9]*[A-Za-z])(?=[A-Za-z]*[0-9])[A-Za-z0-9]{8,64}",  # What follows a prefix, as in `cus_`.
)
_VALUE = re.compile(rf"(?<![0-9A-Za-z])(?:{'|'.join(_SHAPES)})(?![0-9A-Ya-z])")  # A time may end in Z.


def values_in(text: str) -> list[str]:
    """What has the shape of a random id or of a time."""
    return _VALUE.findall(text)


def without_values(text: str, keep: Container[str] = ()) -> str:
    """The text with each such value masked, unless it is one to keep."""
    return _VALUE.sub(lambda match: match[0] if match[0] in keep else MASK, text)


class GivenValues:
    """The ids and times that one conversation was given, each with the place where it first came."""

    def __init__(self, inputs: Iterable[tuple[str, str]]) -> None:
        """Each input is its source, such as a tool's name, and its text."""
        self._places: dict[str, str] = {}
        for source, text in inputs:
            for number, value in enumerate(dict.fromkeys(values_in(text)), 1):
                self._places.setdefault(value, f"‹value {number} of {source}›")

    def __contains__(self, value: object) -> bool:
        return value in self._places

    def by_place(self, text: str, keep: Container[str]) -> str:
        """A model's text, in which a value that it passes on is named by its place, unless it is one to keep.

        So taking the second id of a list still differs from taking the first. Of the values that the model made up,
        only long random ids are masked: a time that it chose is a decision.
        """

        def replacement(match: re.Match[str]) -> str:
            value = match[0]
            if value in keep:
                return value
            if value in self._places:
                return self._places[value]
            return MASK if re.fullmatch(_RANDOM_ID, value) else value

        return _VALUE.sub(replacement, text)
