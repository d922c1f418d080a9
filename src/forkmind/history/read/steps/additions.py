"""What one call added to its conversation: the parts of its request that its parent lacked, and its reply."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located, attempt_ref, parent_of, resolve
from forkmind.history.read.steps.models import AddedText, AddedTool, Addition
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import runs
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection, Database
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_object, dumps, loads_or_text
from forkmind.wire.neutral import (
    Message,
    Part,
    Reasoning,
    Refusal,
    Role,
    Text,
    ToolCall,
    ToolResult,
    calls_in,
    describe,
)

# A message with its number, which is None for a system prompt in a field of its own.
Numbered = tuple[int | None, Message]


def get_addition(database: Database, ref: str) -> Addition:
    """What the call at a ref added, whole. A conversation's first call added all that it holds."""
    with database.read() as connection:
        located = resolve(connection, ref)
        parent = parent_of(connection, located)
        documents = DocumentReader()
        body = documents.read(connection, located.node.layout)
        parents_body = documents.read(connection, parent.node.layout) if parent else b"{}"
        meta, outcome = read_attempt(located.node, located.attempt)
        full_ref = attempt_ref(connection, located.node.id, meta.id)
        next_step = _next_step(connection, meta)

    dialect = dialect_named(located.node.dialect)
    parents_dialect = dialect_named(parent.node.dialect) if parent else dialect
    request = as_object(loads_or_text(body))
    parents_request = as_object(loads_or_text(parents_body))
    messages = numbered_messages(dialect, request)
    if not messages:  # It cannot be read, so it is given as it is.
        messages = [(None, Message("user", (Text(body.decode(errors="backslashreplace")),)))]
    earlier = parents_dialect.messages(parents_request)
    known_tools = {dumps(tool) for tool in parents_dialect.reader.tools(parents_request)}
    new_tools = [tool for tool in dialect.reader.tools(request) if dumps(tool) not in known_tools]
    return Addition(
        id=located.node.id,
        ref=full_ref,
        run=meta.run,
        step=meta.step,
        tools=[AddedTool(name=tool.name, description=tool.description) for tool in new_tools],
        inputs=list(_new_parts(messages, earlier, _reply_of(parent))),
        turn=turn_of(outcome),
        next_step=next_step,
    )


def numbered_messages(dialect: Dialect, request: Json) -> list[Numbered]:
    """A request's messages, numbered as edits take them: from the end, where the provider holds earlier ones."""
    messages = dialect.messages(request)
    count = len(dialect.history(request))
    head = dialect.reader.head(request)
    is_held = head.previous_response_id or head.conversation_id
    numbers: list[int | None] = [None] * (len(messages) - count)
    numbers += range(-count, 0) if is_held else range(1, count + 1)
    return list(zip(numbers, messages, strict=True))


def _next_step(connection: Connection, meta: AttemptMeta) -> int | None:
    for sending in runs.sendings_in_run(connection, meta.run) if meta.run else []:
        later = decode_record(sending, AttemptMeta)
        if later.parent_attempt == meta.id:
            return later.step
    return None


def _reply_of(parent: Located | None) -> Sequence[Part]:
    if parent is None:
        return ()
    _, outcome = read_attempt(parent.node, parent.attempt)
    return outcome.reply.parts


def _new_parts(messages: list[Numbered], earlier: list[Message], reply: Sequence[Part]) -> Iterator[AddedText]:
    """What follows the last reply is new even if it was said before. Of the rest, what the parent did not have is."""
    unmatched = Counter((message.role, dumps(part)) for message in earlier for part in message.parts)
    reply_positions = [position for position, (_, message) in enumerate(messages) if message.role == "assistant"]
    has_reply = bool(reply_positions)
    for position, (number, message) in enumerate(messages):
        is_held_input = number is not None and number < 0
        follows_reply = has_reply and position > reply_positions[-1]
        is_newest = message.role != "system" and (follows_reply or is_held_input)
        for part in message.parts:
            key = (message.role, dumps(part))
            if unmatched[key] and not is_newest:
                unmatched[key] -= 1
            elif message.role != "assistant" or not _echoes(part, reply):
                yield whole_text(part, message.role, number)


def _echoes(part: Part, reply: Sequence[Part]) -> bool:
    """Whether a part is the parent's reply, sent back. Clients trim texts, and rewrite ids or arguments."""
    match part:
        case Text(text) | Refusal(text):
            said = "".join(piece.text for piece in reply if isinstance(piece, Text | Refusal))
            return "".join(text.split()) in "".join(said.split())
        case ToolCall(call_id, name, args):
            return any(call.name == name and (call.id == call_id or call.args == args) for call in calls_in(reply))
        case _:
            return bool(reply)


def whole_text(part: Part, role: Role, number: int | None = None) -> AddedText:
    """A part of a message as text, with its kind."""
    added = partial(AddedText, message=number, role=role, text=describe(part))
    match part:
        case Text():
            return added(kind="text", call_id=None)
        case Refusal():
            return added(kind="refusal", call_id=None)
        case Reasoning():
            return added(kind="reasoning", call_id=None)
        case ToolCall(call_id):
            return added(kind="call", call_id=call_id)
        case ToolResult(call_id, is_error=is_error):
            return added(kind="error" if is_error else "result", call_id=call_id)
        case _:
            return added(kind="other", call_id=None)
