"""A node as the model saw it, set against what its parent had already seen."""

import shlex
from collections import Counter
from contextlib import suppress
from typing import Any, Literal, assert_never

from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.history.models import Model, Node
from forkmind.history.read.nodes import read_attempt, read_node
from forkmind.history.read.refs import Located, parent_of, resolve
from forkmind.history.read.request_reader import MissingHistoryError, Origin, RequestReader
from forkmind.providers.registry import BUILT_IN
from forkmind.providers.urls import join_path
from forkmind.store.database import Connection, Database
from forkmind.timetravel.compare import MessageDiff
from forkmind.timetravel.compare.nodes import Numbered, diff_messages, numbered
from forkmind.timetravel.textdiff import Span
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_object, dumps, indent
from forkmind.wire.neutral import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Reference,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    describe,
)

Kind = Literal["text", "reasoning", "refusal", "image", "call", "result", "other"]
Novelty = Literal["inherited", "new", "rewritten"]


class Block(Model, frozen=True):
    """`text` is an image's URL, or a call's arguments. `name` is a call's or a result's tool."""

    kind: Kind
    text: str
    name: str = ""
    call_id: str | None = None
    is_error: bool = False
    images: tuple[str, ...] = ()


class Seen(Model, frozen=True):
    """A message. `number` is for edits, 0 being a system field; `changes` are from the parent's version."""

    number: int
    role: str
    novelty: Novelty
    blocks: list[Block]
    changes: list[Span]


class Inspection(Model, frozen=True):
    """`context` is in characters, without images. `whole` is false when the provider holds unrecorded history."""

    node: Node
    whole: bool
    messages: list[Seen]
    dropped: list[MessageDiff]
    choices: list[list[Block]]
    context: dict[str, int]
    parameters: dict[str, Any]
    tools: list[Block]


def _block(part: Part) -> Block:
    match part:
        case Text(text):
            return Block("text", text)
        case Reasoning(text):
            return Block("reasoning", text)
        case Refusal(text):
            return Block("refusal", text)
        case Media("image", url):
            return Block("image", url)
        case ToolCall(call_id, name, args):
            return Block("call", indent(dumps(args)).decode(), name, call_id)
        case ToolResult(call_id, parts, is_error):
            images = tuple(one.url for one in parts if isinstance(one, Media) and one.kind == "image")
            text = "\n".join(describe(one) for one in parts if not (isinstance(one, Media) and one.kind == "image"))
            return Block("result", text, "", call_id, is_error, images)
        case Opaque(wire_type, value):
            return Block("other", indent(dumps(value)).decode(), wire_type)
        case Media() | Reference():
            return Block("other", "", describe(part))
        case _:
            assert_never(part)


def _request_of(connection: Connection, expander: RequestReader, found: Located) -> tuple[Dialect, Json, bool]:
    dialect, request = dialect_named(found.node.dialect), dict[str, Any]()
    with suppress(InputError, MissingHistoryError):
        request = expander.request(connection, found.node)
        return dialect, expander.expand(connection, dialect, request, Origin.of(found.attempt)), True
    return dialect, request, False


def _comparable(messages: Numbered) -> Numbered:
    """Reasoning and arguments are left out, as in lineage: nearly every client touches them."""

    def kept(message: Message) -> tuple[Part, ...]:
        parts = (part for part in message.parts if not isinstance(part, Reasoning))
        return tuple(ToolCall(None, part.name, {}) if isinstance(part, ToolCall) else part for part in parts)

    return [(number, Message(message.role, parts)) for number, message in messages if (parts := kept(message))]


def _parent_saw(connection: Connection, expander: RequestReader, found: Located) -> Numbered:
    if (parent := parent_of(connection, found)) is None:
        return []
    dialect, request, _ = _request_of(connection, expander, parent)
    reply = dialect.editor.reply_items(as_object(read_attempt(parent.node, parent.attempt)[1].response))
    return numbered(dialect, {**request, dialect.history_field: [*dialect.history(request), *reply]})


def _name_results(messages: list[Seen]) -> None:
    """Each result gets the tool of the latest call with its id, since ids can repeat."""
    tools: dict[str | None, str] = {}
    for message in messages:
        for at, block in enumerate(message.blocks):
            if block.kind == "call":
                tools[block.call_id] = block.name
            elif block.kind == "result":
                message.blocks[at] = replace(block, name=tools.get(block.call_id, ""))


def _context(request: Json, messages: list[Seen]) -> dict[str, int]:
    sizes = Counter({"system": 0, "tools": len(dumps(request["tools"])) if request.get("tools") else 0})
    sizes.update({"messages": 0, "tool results": 0})
    for message in messages:
        for block in (block for block in message.blocks if block.kind != "image"):
            place = "tool results" if block.kind == "result" else "system" if message.role == "system" else "messages"
            place = "tools" if block.kind == "other" and block.name.endswith("tools") else place  # Codex's
            sizes[place] += len(block.text) + len(block.name)
    return dict(sizes)


def inspect(database: Database, ref: str) -> Inspection:
    expander = RequestReader()
    with database.read() as connection:
        found = resolve(connection, ref)
        node, before = read_node(connection, found), _parent_saw(connection, expander, found)
        dialect, request, whole = _request_of(connection, expander, found)
    now = numbered(dialect, request)
    differences = list(diff_messages(_comparable(before), _comparable(now)))
    by_number = {one.b: one for one in differences}
    novelties: dict[str, Novelty] = {"same": "inherited", "changed": "rewritten", "added": "new"}
    messages: list[Seen] = []
    for number, message in reversed(now):  # Bare reasoning goes with the reply that follows it.
        difference = by_number.get(number)
        novelty = novelties[difference.op] if difference else messages[-1].novelty if messages else "new"
        changes = difference.spans if difference and novelty == "rewritten" else []
        messages.append(Seen(number, message.role, novelty, list(map(_block, message.parts)), changes))
    messages.reverse()
    _name_results(messages)
    held = (dialect.history_field, dialect.system_field, "tools")
    return Inspection(
        node=node,
        whole=whole,
        messages=messages,
        dropped=[one for one in differences if one.op == "removed" and whole],
        choices=[list(map(_block, parts)) for parts in dialect.reader.reply(as_object(node.response)).choices],
        tools=[
            Block("other", f"{one.description}\n{indent(dumps(one.schema)).decode()}".strip(), one.name)
            for one in dialect.reader.tools(request)
        ],
        context=_context(request, messages),
        parameters={name: value for name, value in request.items() if name not in held},
    )


def as_curl(database: Database, ref: str) -> str:
    """The recorded call. Its key is left as a variable, which is a provider's own only for that provider."""
    with database.read() as connection:
        found = resolve(connection, ref)
        body = RequestReader().body(connection, found.node).decode(errors="replace")
    sent, dialect = read_attempt(found.node, found.attempt)[0], dialect_named(found.node.dialect)
    base = sent.upstream if sent.upstream.startswith("http") else "http://127.0.0.1:4500/p/mock"
    url = join_path(base, sent.path, exact=sent.route == "exact") + (f"?{sent.query}" if sent.query else "")
    variable = next((one.key_env for one in BUILT_IN if one.url == sent.upstream and one.key_env), "API_KEY")
    headers = {"content-type": "application/json", **dict(dialect.key_headers("\0", base, sent.path)), **sent.headers}
    flags = (shlex.quote(f"{name}: {value}").replace("\0", f"'\"${variable}\"'") for name, value in headers.items())
    return " \\\n  ".join(
        [f"curl {shlex.quote(url)}", *(f"-H {flag}" for flag in flags), f"--data-raw {shlex.quote(body)}"]
    )
