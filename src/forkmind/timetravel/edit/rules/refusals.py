"""Finding the parameter that a provider names when it refuses a request."""

import re

from forkmind.history.records import NewAttempt
from forkmind.wire.jsontext import as_object, as_text, dumps, loads_or_text

INVALID_REQUEST_STATUSES = (400, 422)
_NEVER_THE_REMEDY = ("model", "tools", "stream")  # Without one of these it is another question, or none.
# A name such as `stop` or `user` is also a word. It counts only where the message treats it as a name.
_AS_A_NAME = r"""(?<!role )(?<!role: )[`'"]{0}[`'".]|(?:^|: ){0}[:.]|(?:parameter|argument|field|supplied)s?:? {0}\b"""
_AS_A_WORD = r"(?<![\w.]){0}\b"


def refused_parameter(attempt: NewAttempt) -> str | None:
    """The parameter of the request that its error names first, if the request could be sent without it."""
    if attempt.meta.status not in INVALID_REQUEST_STATUSES or attempt.meta.unsent:
        return None
    dialect = attempt.request.dialect
    needed = {*_NEVER_THE_REMEDY, dialect.history_field, dialect.system_field}
    if dialect.name == "messages":
        needed.add("max_tokens")
    request = as_object(loads_or_text(attempt.request.body()))
    names = [name for name in request if name.isidentifier() and name not in needed]

    if stated := _stated_parameter(attempt.outcome.response):
        outermost = re.split(r"[.\[]", stated)[0]
        if outermost not in names:
            return None
        inner = stated.removeprefix(f"{outermost}.")
        return stated if inner.isidentifier() and inner in as_object(request[outermost]) else outermost

    places = {}
    for name in names:
        is_also_a_word = "_" not in name and name != "temperature"
        pattern = _AS_A_NAME if is_also_a_word else _AS_A_WORD
        if mention := re.search(pattern.format(name), attempt.outcome.problem or ""):
            places[name] = mention.start()
    return min(places, key=lambda name: places[name], default=None)


def _stated_parameter(response: object) -> str:
    """The parameter, where the error has a field for it: `param` at OpenAI, and `loc` at Mistral."""
    if param := as_text(as_object(as_object(response).get("error")).get("param")):
        return param
    location = re.search(rb'"loc":\["body","(\w+)"', dumps(response))
    return location[1].decode() if location else ""
