"""A stream's events as a recording holds them. A long series that differs only in a few places is written once."""

import copy
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated, Any

from msgspec import Meta, Struct

from forkmind.wire.jsontext import dumps

_SHORTEST_SERIES = 12  # Fewer events read better one on each line.
_LONGEST_SERIES = 200  # This keeps a line short enough to review.

_Place = tuple[str | int, ...]  # The fields and indexes that lead into an event's data.


class FileObject(Struct, kw_only=True, omit_defaults=True, rename="camel", forbid_unknown_fields=True):
    """A JSON object of the file's own, as opposed to one within a request or a response."""


class Varying(FileObject, kw_only=True):
    """A place in the `data` of a series, and what each event has there."""

    at: Annotated[list[str | int], Meta(min_length=1)]
    values: list[Any]


class SavedEvent(FileObject, kw_only=True):
    """One event of a streamed response, or a series of `times` events that differ only where `varying` says."""

    event: str = ""
    times: Annotated[int, Meta(ge=1, le=_LONGEST_SERIES)] = 1
    varying: list[Varying] = []
    data: Any

    def check(self) -> None:
        """Raise ValueError unless every event of the series can be made."""
        data = copy.deepcopy(self.data) if self.varying else None
        for varying in self.varying:
            if len(varying.values) != self.times:
                raise ValueError(f"Expected {self.times} `values`")
            try:
                _put(data, varying.at, None)
            except (LookupError, TypeError) as error:
                raise ValueError(f"`data` has no place {varying.at}") from error

    def payloads(self) -> Iterator[Any]:
        """The data of each event in turn. Use each before taking the next, which overwrites it."""
        data = copy.deepcopy(self.data) if self.varying else self.data
        for index in range(self.times):
            for varying in self.varying:
                _put(data, varying.at, varying.values[index])
            yield data


def in_series(events: Sequence[SavedEvent]) -> list[SavedEvent]:
    """The same events, with neighbours of one name and shape joined."""
    joined = []
    for _, group in groupby(events, key=lambda event: (event.event, _shape_of(event.data))):
        alike = list(group)
        for start in range(0, len(alike), _LONGEST_SERIES):
            series = alike[start : start + _LONGEST_SERIES]
            if len(series) >= _SHORTEST_SERIES and isinstance(series[0].data, dict):
                joined.append(_as_one(series))
            else:
                joined += series
    return joined


def _as_one(series: Sequence[SavedEvent]) -> SavedEvent:
    data = copy.deepcopy(series[0].data)
    leaves = [dict(_leaves_of(event.data, ())) for event in series]
    varying = []
    for place in leaves[0]:
        values = [event_leaves[place] for event_leaves in leaves]
        if len(set(map(dumps, values))) > 1:  # As text, since 1, 1.0 and true are equal in Python.
            varying.append(Varying(at=list(place), values=values))
            _put(data, place, None)
    return SavedEvent(event=series[0].event, times=len(series), varying=varying, data=data)


def _shape_of(value: Any) -> Any:
    """What is left of a value without its strings, numbers, booleans and nulls. The order of fields counts."""
    if isinstance(value, dict):
        return tuple((name, _shape_of(inner)) for name, inner in value.items())
    if isinstance(value, list):
        return [_shape_of(inner) for inner in value]
    return None


def _leaves_of(value: Any, place: _Place) -> Iterator[tuple[_Place, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves_of(inner, (*place, name))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _leaves_of(inner, (*place, index))
    else:
        yield place, value


def _put(data: Any, place: Sequence[str | int], value: Any) -> None:
    """Replace what is at a place. Raises LookupError or TypeError if there is no such place."""
    *parents, last = place
    for key in parents:
        data = data[key]
    if isinstance(data, dict) and last not in data:
        raise KeyError(last)
    data[last] = value
