"""The dialects that ForkMind speaks. A new one is a package beside this file and a line in it."""

import re
from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Literal

from forkmind.errors import InputError
from forkmind.wire.bedrock import AWS_SDK_HEADER, BEDROCK
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.gemini import GEMINI
from forkmind.wire.gemini import KEY_HEADER as GEMINI_KEY_HEADER
from forkmind.wire.jsontext import Json
from forkmind.wire.messages import MESSAGES
from forkmind.wire.ollama import OLLAMA, OLLAMA_GENERATE
from forkmind.wire.responses import RESPONSES

DIALECTS: Mapping[str, Dialect] = {
    dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES, GEMINI, OLLAMA, OLLAMA_GENERATE, BEDROCK)
}

if TYPE_CHECKING:
    DialectName = str
else:  # For files: decoding refuses any other name.
    DialectName = Literal[*DIALECTS]
_PLAIN_PATH = re.compile(r"(/[\w%:@+=~-][\w%:@+=~.-]*)+/?", re.ASCII)


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise InputError(f"There is no dialect named {name!r}. Use one of: {', '.join(DIALECTS)}.")
    return DIALECTS[name]


def dialect_at(path: str) -> Dialect | None:
    """The dialect of a POST to this path, or None when that is not a model's turn."""
    for dialect in DIALECTS.values():
        if dialect.paths.is_turn(path):
            return dialect
    return None


def dialect_claiming(path: str) -> Dialect | None:
    """The dialect whose API has this path, be it a turn or not."""
    for dialect in DIALECTS.values():
        if dialect.paths.claims(path):
            return dialect
    return None


def likely_dialect(path: str, headers: Container[str] = ()) -> Dialect:
    """The dialect for a request that is no model's turn. It decides the provider, and the shape of errors."""
    if "anthropic-version" in headers:
        return MESSAGES
    if AWS_SDK_HEADER in headers:
        return BEDROCK
    if GEMINI_KEY_HEADER in headers or GEMINI.paths.claims(path):  # OpenAI's dialects claim all of /v1/models.
        return GEMINI
    return dialect_claiming(path) or CHAT


def guess_dialect(request: Json, response: Json, provider: str) -> Dialect:
    """The dialect of an imported call whose file does not name one."""
    if RESPONSES.history_field in request and CHAT.history_field not in request:
        return RESPONSES
    if "choices" in response:
        return CHAT
    if response.get("type") == "message" or provider == "anthropic":
        return MESSAGES
    return CHAT


def is_model_path(path: str) -> bool:
    """Whether a path from a file is that of a model's turn, with no `..` or `?` that would take it elsewhere."""
    return bool(_PLAIN_PATH.fullmatch(path) and dialect_at(path))
