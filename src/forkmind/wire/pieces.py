"""Taking history items apart into pieces, and putting pieces together again.

A piece is itself an item of its dialect, and holds one text, call, result or other block. In a dialect that is not
named here, as in Responses, every item is one piece.
"""

import copy
from typing import Any

from forkmind.wire.bedrock import echo as bedrock_echo
from forkmind.wire.chat import echo as chat_echo
from forkmind.wire.chat.read import REASONING_FIELDS
from forkmind.wire.dialect import Dialect
from forkmind.wire.gemini import echo as gemini_echo
from forkmind.wire.jsontext import Json, as_object, as_text
from forkmind.wire.messages import echo as messages_echo
from forkmind.wire.ollama import echo as ollama_echo

# The fields of a message that some providers insist on having back, whatever the recorded client did with them.
NEEDED_FIELDS = ("role", "reasoning_content", "reasoning_details")
THOUGHT_FIELDS = (*REASONING_FIELDS, "reasoning_details")
# Fields that are true only of the reply that they came with. OpenAI's SDK adds the first three.
DERIVED_FIELDS = ("parsed", "parsed_arguments", "parsed_output", "citations", "annotations", "logprobs")

_SPLITTERS = {
    "chat": chat_echo.split,
    "messages": messages_echo.split,
    "gemini": gemini_echo.split,
    "ollama": chat_echo.split,
    "bedrock": bedrock_echo.split,
}
_JOINERS = {
    "chat": chat_echo.join,
    "messages": messages_echo.join,
    "gemini": gemini_echo.join,
    "ollama": ollama_echo.join,
    "bedrock": messages_echo.join,
}


def split(dialect: Dialect, item: Any) -> tuple[Json, list[Any]]:
    """The fields that belong to the item as a whole, and its pieces, of which there is at least one."""
    if dialect.name in _SPLITTERS and isinstance(item, dict):
        return _SPLITTERS[dialect.name](item)
    return {}, [item]


def join(dialect: Dialect, fields: Json, pieces: list[Any]) -> list[Any]:
    """The items that hold these pieces."""
    if pieces and dialect.name in _JOINERS:
        return _JOINERS[dialect.name](fields, pieces)
    return pieces


def with_whole_replies(dialect: Dialect, items: list[Any]) -> list[Any]:
    """The items, with each reply that was sent back in a stream's fragments made whole again."""
    return gemini_echo.with_whole_replies(items) if dialect.echoes_fragments else items


def asks_client(piece: Any) -> bool:
    """Whether a piece that is no tool call still needs the client's answer."""
    return as_object(piece).get("type") == "mcp_approval_request"


def is_providers(piece: Any) -> bool:
    """Whether an assistant's piece of no known kind looks like a provider's own work, rather than the client's."""
    fields = as_object(piece)
    if "role" in fields or fields.get("execution") == "server":
        return True
    return bool(fields.get("id")) and not as_text(fields.get("type")).endswith(("_output", "_response"))


def ids_in(value: Any) -> set[str]:
    """Every id that a piece has or refers to."""
    return set(ids_in_order(value))


def ids_in_order(value: Any) -> list[str]:
    """The same ids as `ids_in`, as they come and with their repeats."""
    if isinstance(value, list):
        return [found for element in value for found in ids_in_order(element)]
    ids: list[str] = []
    for name, inner in as_object(value).items():
        ids += [inner] if _is_id(name, inner) else ids_in_order(inner)
    return ids


def with_ids(value: Any, new_ids: dict[str, str]) -> Any:
    """A copy in which these ids are replaced, wherever they are used as ids."""
    if isinstance(value, list):
        return [with_ids(element, new_ids) for element in value]
    if not isinstance(value, dict):
        return value
    return {
        name: new_ids.get(inner, inner) if _is_id(name, inner) else with_ids(inner, new_ids)
        for name, inner in value.items()
    }


def with_call_id(dialect: Dialect, result: Any, old_id: str | None, new_id: str | None) -> Any:
    """A copy of a piece that holds a tool's result, as the answer to the call `new_id`."""
    if old_id is None and new_id is None:  # The result answers its call by its place alone.
        return result
    if old_id and new_id:
        return with_ids(result, {old_id: new_id})
    result = copy.deepcopy(result)
    for slot in dialect.editor.results([result]):
        slot.result[slot.id_field] = new_id
    return result


def _is_id(name: str, value: Any) -> bool:
    return isinstance(value, str) and bool(value) and (name in ("id", "toolUseId") or name.endswith("_id"))
