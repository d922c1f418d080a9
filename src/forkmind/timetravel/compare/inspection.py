"""One node for the dashboard: what the model saw, what of that is new, and the call as a curl command."""

import shlex
from contextlib import suppress
from typing import Any, Literal, NamedTuple, assert_never

from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.history.models import Model, Node
from forkmind.history.read.nodes import read_attempt, read_node
from forkmind.history.read.refs import Located, parent_of, resolve
from forkmind.history.read.request_reader import MissingHistoryError, Origin, RequestReader
from forkmind.masking.bodies import credential_fields, mask_credentials
from forkmind.providers.credentials import TOKEN_HEADER
from forkmind.providers.registry import BUILT_IN
from forkmind.providers.urls import join_path
from forkmind.store.database import Connection, Database
from forkmind.timetravel.compare.models import MessageDiff
from forkmind.timetravel.compare.nodes import NumberedMessages, diff_messages, numbered
from forkmind.timetravel.textdiff import Span
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_object, dumps, indent, loads_or_text
from forkmind.wire.neutral import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Reference,
    Refusal,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    describe,
)
from forkmind.wire.pairing import CallPairing

Kind = Literal["text", "reasoning", "refusal", "image", "call", "result", "other"]
Novelty = Literal["inherited", "new", "rewritten"]

_NOVELTY_BY_STATUS: dict[str, Novelty] = {"same": "inherited", "changed": "rewritten", "added": "new"}
_KEY_PLACEHOLDER = "\0"  # No header holds it.


class Block(Model, frozen=True, kw_only=True):
    """One part of a message. `text` is an image's URL, or a call's arguments. `name` is a call's or a result's tool."""

    kind: Kind
    text: str
    name: str = ""
    call_id: str | None = None
    is_error: bool = False
    images: tuple[str, ...] = ()


class Seen(Model, frozen=True, kw_only=True):
    """A message. `number` is for edits, 0 being a system field; `changes` are from the parent's version."""

    number: int
    role: str
    novelty: Novelty
    blocks: list[Block]
    changes: list[Span]


class Inspection(Model, frozen=True, kw_only=True):
    """A node as the model saw it.

    `context` is in characters, without images. `whole` is false when the provider holds unrecorded history.
    """

    node: Node
    whole: bool
    messages: list[Seen]
    dropped: list[MessageDiff]
    choices: list[list[Block]]
    context: dict[str, int]
    parameters: dict[str, Any]
    tools: list[Block]


class _ReadRequest(NamedTuple):
    """As much of a node's request as can be read."""

    dialect: Dialect
    request: Json
    whole: bool


def inspect(database: Database, ref: str) -> Inspection:
    """Lay out a node's request and reply, and mark each message as inherited, new or rewritten."""
    reader = RequestReader()
    with database.read() as connection:
        located = resolve(connection, ref)
        node = read_node(connection, located)
        parent_messages = _parent_conversation(connection, reader, located)
        dialect, request, whole = _read_request(connection, reader, located)
    own_messages = numbered(dialect, request)
    diffs = list(diff_messages(_comparable(parent_messages), _comparable(own_messages)))
    messages = _with_novelty(own_messages, diffs)
    _name_results(messages)
    reply = dialect.reader.reply(as_object(node.response))
    shown_apart = (dialect.history_field, *dialect.system_fields, dialect.tools_field)
    return Inspection(
        node=node,
        whole=whole,
        messages=messages,
        dropped=[diff for diff in diffs if diff.op == "removed" and whole],
        choices=[list(map(_block, parts)) for parts in reply.choices],
        tools=list(map(_tool_block, dialect.reader.tools(request))),
        context=_context_sizes(request.get(dialect.tools_field), messages),
        parameters={name: value for name, value in request.items() if name not in shown_apart},
    )


def _read_request(connection: Connection, reader: RequestReader, located: Located) -> _ReadRequest:
    dialect = dialect_named(located.node.dialect)
    request: Json = {}
    whole = False
    with suppress(InputError, MissingHistoryError):
        request = reader.request(connection, located.node)
        request = reader.expand(connection, dialect, request, Origin.of(located.attempt))
        whole = True
    return _ReadRequest(dialect, request, whole)


def _parent_conversation(connection: Connection, reader: RequestReader, located: Located) -> NumberedMessages:
    """The parent's messages, followed by its reply."""
    parent = parent_of(connection, located)
    if parent is None:
        return []
    dialect, request, _ = _read_request(connection, reader, parent)
    _, outcome = read_attempt(parent.node, parent.attempt)
    reply = dialect.editor.reply_items(as_object(outcome.response))
    return numbered(dialect, {**request, dialect.history_field: [*dialect.history(request), *reply]})


def _comparable(messages: NumberedMessages) -> NumberedMessages:
    """The messages without reasoning and tool arguments, as in lineage: nearly every client touches those."""
    comparable = []
    for number, message in messages:
        parts: list[Part] = []
        for part in message.parts:
            if isinstance(part, ToolCall):
                parts.append(ToolCall(None, part.name, {}))
            elif not isinstance(part, Reasoning):
                parts.append(part)
        if parts:
            comparable.append((number, Message(message.role, tuple(parts))))
    return comparable


def _with_novelty(messages: NumberedMessages, diffs: list[MessageDiff]) -> list[Seen]:
    """A message of bare reasoning has no diff, and goes with the reply that follows it."""
    diff_by_number = {diff.b: diff for diff in diffs}
    last_first = []
    novelty: Novelty = "new"
    for number, message in reversed(messages):
        changes: list[Span] = []
        if diff := diff_by_number.get(number):
            novelty = _NOVELTY_BY_STATUS[diff.op]
            if novelty == "rewritten":
                changes = diff.spans
        blocks = list(map(_block, message.parts))
        last_first.append(Seen(number=number, role=message.role, novelty=novelty, blocks=blocks, changes=changes))
    return last_first[::-1]


def _name_results(messages: list[Seen]) -> None:
    """Give each result the name of the tool whose call it answers."""
    pairing = CallPairing()
    for message in messages:
        for index, block in enumerate(message.blocks):
            if block.kind == "call":
                pairing.add_call(ToolCall(block.call_id, block.name, {}))
            elif block.kind == "result":
                message.blocks[index] = replace(block, name=pairing.answer(block.call_id).name)


def _block(part: Part) -> Block:
    match part:
        case Text(text):
            return Block(kind="text", text=text)
        case Reasoning(text):
            return Block(kind="reasoning", text=text)
        case Refusal(text):
            return Block(kind="refusal", text=text)
        case Media("image", url):
            return Block(kind="image", text=url)
        case ToolCall(call_id, name, args):
            return Block(kind="call", text=_indented(args), name=name, call_id=call_id)
        case ToolResult():
            return _result_block(part)
        case Opaque(wire_type, value):
            return Block(kind="other", text=_indented(value), name=wire_type)
        case Media() | Reference():
            return Block(kind="other", text="", name=describe(part))
        case _:
            assert_never(part)


def _result_block(result: ToolResult) -> Block:
    images = []
    texts = []
    for part in result.parts:
        if isinstance(part, Media) and part.kind == "image":
            images.append(part.url)
        else:
            texts.append(describe(part))
    return Block(
        kind="result", text="\n".join(texts), call_id=result.call_id, is_error=result.is_error, images=tuple(images)
    )


def _tool_block(tool: Tool) -> Block:
    return Block(kind="other", text=f"{tool.description}\n{_indented(tool.schema)}".strip(), name=tool.name)


def _indented(value: Any) -> str:
    return indent(dumps(value)).decode()


def _context_sizes(tools: object, messages: list[Seen]) -> dict[str, int]:
    """How many characters of the request each kind of content takes."""
    sizes = {"system": 0, "tools": 0, "messages": 0, "tool results": 0}
    if tools:
        sizes["tools"] = len(dumps(tools))
    for message in messages:
        for block in message.blocks:
            if block.kind != "image":
                sizes[_kind_of_content(message, block)] += len(block.text) + len(block.name)
    return sizes


def _kind_of_content(message: Seen, block: Block) -> str:
    if block.kind == "other" and block.name.endswith("tools"):  # Codex lists its tools among the messages.
        return "tools"
    if block.kind == "result":
        return "tool results"
    return "system" if message.role == "system" else "messages"


def as_curl(database: Database, ref: str, own_url: str, *, needs_token: bool = False) -> str:
    """The recorded call as a shell command, with a variable in place of its key. Credentials in it are masked.

    The mock has no URL, so a call to it goes to the ForkMind at `own_url`, with a variable for its token if needed.
    """
    with database.read() as connection:
        located = resolve(connection, ref)
        body = RequestReader().body(connection, located.node)
    request = loads_or_text(body)
    if credential_fields(request):
        body = dumps(mask_credentials(request, "[credential]"))
    meta, _ = read_attempt(located.node, located.attempt)
    dialect = dialect_named(located.node.dialect)

    if meta.upstream.startswith("http"):
        base_url = meta.upstream
        key_headers = dict(dialect.key_headers(_KEY_PLACEHOLDER, base_url, meta.path))
        key_variable = _key_variable(meta.upstream)
    else:
        base_url = f"{own_url}/p/mock"
        key_headers = {TOKEN_HEADER: _KEY_PLACEHOLDER} if needs_token else {}
        key_variable = "FORKMIND_TOKEN"
    url = join_path(base_url, meta.path, exact=meta.route == "exact")
    if meta.query:
        url += f"?{meta.query}"
    headers = {"content-type": "application/json", **key_headers, **meta.headers}
    key_outside_quotes = f"'\"${key_variable}\"'"  # The shell expands nothing in single quotes.

    # Linux lets a program's argument hold 128 KiB. printf is part of the shell, so it has no such limit.
    print_body = f"printf %s {shlex.quote(body.decode(errors='replace'))}"
    lines = [print_body, f"| curl {shlex.quote(url)}"]
    for name, value in headers.items():
        header = shlex.quote(f"{name}: {value}").replace(_KEY_PLACEHOLDER, key_outside_quotes)
        lines.append(f"-H {header}")
    lines.append("--data-binary @-")
    return " \\\n  ".join(lines)


def _key_variable(upstream: str) -> str:
    """A provider's own variable is named only for that provider's URL, so that its key goes nowhere else."""
    for provider in BUILT_IN:
        if provider.url == upstream and provider.key_env:
            return provider.key_env
    return "API_KEY"
