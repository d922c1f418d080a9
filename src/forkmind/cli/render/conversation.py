"""A node, written out as a conversation."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import STATE_STYLES, inline, plain
from forkmind.history.models import Meta, Node
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object, dumps
from forkmind.wire.neutral import Part, Reasoning, Refusal, ToolCall, ToolResult, describe
from forkmind.wire.neutral import Text as TextPart

_ROLE_STYLES = {"system": "bold", "user": "bold blue", "assistant": "bold green", "tool": "bold magenta"}
_SHORTENED_CHARACTERS = 2000


def conversation_lines(node: Node, full: bool) -> Iterator[Text]:
    dialect, request = dialect_named(node.dialect), as_object(node.request)
    yield from _header(node)
    if tools := dialect.reader.tools(request):
        yield _fact("tools", ", ".join(tool.name for tool in tools))
    head = dialect.reader.head(request)
    if held := head.previous_response_id or head.conversation_id:
        yield _fact("earlier", f"held by the provider as {held}; see `forkmind show {node.id}~1`")
    messages = dialect.messages(request)
    if not messages:
        yield from _block(plain("request", "bold"), [_as_text(node.request)], full)
    count = len(dialect.history(request))
    for number, message in enumerate(messages, count - len(messages) + 1):
        # Numbers are for --at. Where the provider holds earlier messages, they count from the end.
        label = plain(message.role, _ROLE_STYLES[message.role])
        label += plain(f" [{number - count - 1 if held else number}]" if number else "", "not bold dim")
        yield from _block(label, message.parts, full or number == count)
    choices = dialect.reader.reply(as_object(node.response)).choices
    for number, parts in enumerate(choices, 1):
        title = "reply" if len(choices) == 1 else f"reply, choice {number}"
        yield from _block(plain(title, "bold reverse green"), parts, True)
    if node.turn.error:
        yield from _block(
            plain(node.turn.state, f"bold {STATE_STYLES[node.turn.state]}"), [TextPart(node.turn.error)], True
        )


def _as_text(value: object) -> Part:
    return TextPart(value if isinstance(value, str) else dumps(value).decode())


def _fact(name: str, value: str) -> Text:
    return plain(f"{name:<9}", "dim") + inline(value)


def _timing(meta: Meta) -> str:
    first = f"first token {terminal.duration(meta.ttft_ms)}" if meta.stream and meta.ttft_ms is not None else None
    return terminal.joined(None if meta.duration_ms is None else terminal.duration(meta.duration_ms), first)


def _header(node: Node) -> Iterator[Text]:
    meta, turn = node.meta, node.turn
    yield Text.assemble((f"node {node.id}", "bold yellow"), "  ", (turn.state, STATE_STYLES[turn.state]))
    rule = f" (by {meta.parent_rule})" if meta.parent_rule else ""
    facts = {
        "parent": f"{node.parent_id}{rule}" if node.parent_id else "",
        "children": ", ".join(node.children),
        "tags": ", ".join(node.tags),
        "fork of": meta.fork_of,
        "replays": meta.replay_of,
        "served": meta.served_from and f"from the recording, attempt {meta.served_from}",
        "run": f"{meta.run}, step {meta.step}" if meta.run else "",
        "sent": terminal.joined(terminal.local_time(meta.timestamp), meta.model, meta.provider, meta.upstream),
        "usage": terminal.joined(
            terminal.tokens(turn.input_tokens, turn.output_tokens) or "tokens unreported",
            f"{turn.cached_tokens:,} cached" if turn.cached_tokens else None,
            "cost unknown" if meta.cost is None else terminal.dollars(meta.cost),
            _timing(meta),
        ),
    }
    yield from (_fact(name, value) for name, value in facts.items() if value)
    if len(node.attempts) > 1:
        states = (f"@{one.number} {one.turn.state}" for one in node.attempts[-8:])
        yield _fact("attempts", f"{', '.join(states)}; showing @{meta.number}")
    yield from (_fact("note", text) for text in meta.notes)


def _block(label: Text, parts: Sequence[Part], full: bool) -> Iterator[Text]:
    yield Text()
    yield label
    for part in _with_texts_joined(parts):
        prefix, style = _lead(part)
        text = describe(part)
        if not full and len(text) > _SHORTENED_CHARACTERS:
            text = f"{text[:_SHORTENED_CHARACTERS]}\n… {len(text):,} characters in all; add --full"
        yield plain("  " + (prefix + text).replace("\n", "\n  "), style)


def _with_texts_joined(parts: Sequence[Part]) -> list[Part]:
    """Citations cut a sentence into blocks, which end in mid-line with a space."""
    result: list[Part] = []
    for part in parts:
        if (
            isinstance(part, TextPart)
            and result
            and isinstance(last := result[-1], TextPart)
            and last.text.endswith(" ")
        ):
            result[-1] = TextPart(last.text + part.text)
        else:
            result.append(part)
    return result


def _lead(part: Part) -> tuple[str, str]:
    match part:
        case Reasoning(text):
            return "(thinking) " if text else "(thinking, encrypted)", "dim italic"
        case Refusal():
            return "(refusal) ", "red"
        case ToolCall(call_id):
            return f"call {call_id or '(no id)'}: ", "magenta"
        case ToolResult(call_id, _, is_error):
            return f"{'error from' if is_error else 'result of'} {call_id or '(no id)'}: ", ""
        case _:
            return "", ""
