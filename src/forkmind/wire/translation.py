"""A request from one dialect into another."""

import re
from collections import Counter

from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import portable
from forkmind.wire.jsontext import Json, as_objects, dumps

# Settings inside tools and parts that have no neutral form. A quote inside a string is escaped, so text cannot match.
_DETAILS = {"strict schemas": re.compile(rb'"strict":true'), "image detail": re.compile(rb'"detail":"(?:low|high)"')}


def translate(request: Json, source: Dialect, target: Dialect) -> tuple[Json, list[str]]:
    """The new request, and what could not be carried."""
    lost: list[str] = []
    options = source.translator.options(request, lost)
    text = dumps(request)
    lost += (what for what, found in _DETAILS.items() if found.search(text))
    lost += (
        ["message names"]
        if any("name" in item for item in as_objects(source.history(request)) if "role" in item)
        else []
    )
    if request.get("tool_choice") and not (options.tool_choice or options.forced_tool):
        lost.append("the field `tool_choice`")
    translated = target.translator.request(portable(source.messages(request), lost), options, lost)
    return translated, [what if count == 1 else f"{what} ({count} times)" for what, count in Counter(lost).items()]
