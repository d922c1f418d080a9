"""A request from one dialect into another."""

from collections import Counter

from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import portable
from forkmind.wire.jsontext import Json


def translate(request: Json, source: Dialect, target: Dialect) -> tuple[Json, list[str]]:
    """The new request, and what could not be carried."""
    lost: list[str] = []
    options = source.translator.options(request, lost)
    translated = target.translator.request(portable(source.messages(request), lost), options, lost)
    return translated, [what if count == 1 else f"{what} ({count} times)" for what, count in Counter(lost).items()]
