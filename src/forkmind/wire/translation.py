"""Translating a request from one dialect into another, by way of neutral messages and options."""

import re
from collections import Counter

from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_objects, dumps
from forkmind.wire.neutral import Options
from forkmind.wire.pieces import with_whole_replies
from forkmind.wire.portable import portable

# Settings inside tools and parts that have no neutral form. A quote inside a string is escaped, so text cannot match.
_DETAILS = {"strict schemas": re.compile(rb'"strict":true'), "image detail": re.compile(rb'"detail":"(?:low|high)"')}


def translate(request: Json, source: Dialect, target: Dialect, *, path: str = "") -> tuple[Json, list[str]]:
    """The new request, and what could not be carried.

    `path` is where the request was sent, since that may name its model and streaming. If the target names them in
    its path, they are not in the new request, and `target.paths.make` carries them.
    """
    lost: list[str] = []
    options = source.options(path, request, lost)
    lost.extend(_lost_details(request, source, options))
    history = with_whole_replies(source, source.history(request))
    messages = portable(source.messages({**request, source.history_field: history}), lost)
    translated = target.translator.request(messages, options, lost)
    return translated, [loss if count == 1 else f"{loss} ({count} times)" for loss, count in Counter(lost).items()]


def _lost_details(request: Json, source: Dialect, options: Options) -> list[str]:
    """What the neutral form drops from inside the fields that it does read."""
    text = dumps(request)
    lost = [detail for detail, pattern in _DETAILS.items() if pattern.search(text)]
    if any("role" in item and "name" in item for item in as_objects(source.history(request))):
        lost.append("message names")
    if request.get("tool_choice") and not (options.tool_choice or options.forced_tool):
        lost.append("the field `tool_choice`")
    return lost
