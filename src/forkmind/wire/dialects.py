"""The dialects that ForkMind speaks. A new one is a package beside this file and a line in it."""

from collections.abc import Container
from types import MappingProxyType

from forkmind.errors import InputError
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json
from forkmind.wire.messages import MESSAGES
from forkmind.wire.responses import RESPONSES

DIALECTS = MappingProxyType({dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES)})


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise InputError(f"There is no dialect named {name!r}. Use one of: {', '.join(DIALECTS)}.")
    return DIALECTS[name]


def dialect_at(path: str) -> Dialect | None:
    """The dialect of a POST to this path, or None when that is not a model's turn."""
    return next((dialect for dialect in DIALECTS.values() if dialect.paths.is_turn(path)), None)


def dialect_claiming(path: str) -> Dialect | None:
    """The dialect whose API has this path, be it a turn or not."""
    return next((dialect for dialect in DIALECTS.values() if dialect.paths.claims(path)), None)


def likely_dialect(path: str, headers: Container[str] = ()) -> Dialect:
    """For a request that is no model's turn: whose provider gets it, and whose errors its client understands."""
    if "anthropic-version" in headers:
        return MESSAGES
    return dialect_claiming(path) or CHAT


def guess_dialect(request: Json, response: Json, provider: str) -> Dialect:
    """For recordings that do not say."""
    if RESPONSES.history_field in request and CHAT.history_field not in request:
        return RESPONSES
    if "choices" in response:
        return CHAT
    return MESSAGES if response.get("type") == "message" or provider == "anthropic" else CHAT
