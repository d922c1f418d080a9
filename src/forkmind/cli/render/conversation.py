"""Draws one node as a conversation, for `forkmind show`: its facts, the messages of its request, and its reply."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.text import Text

from forkmind.cli.render import wording
from forkmind.cli.render.offload import mark_in_words
from forkmind.cli.render.terminal import STATE_STYLES, fact, plain
from forkmind.history.models import Node
from forkmind.history.read.steps.additions import numbered_messages, whole_text
from forkmind.history.read.steps.models import AddedText, Addition
from forkmind.offload.handles import HANDLE
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object, dumps
from forkmind.wire.neutral import Part
from forkmind.wire.neutral import Text as TextPart

_ROLE_STYLES = {"system": "bold", "user": "bold blue", "assistant": "bold green", "tool": "bold magenta"}
_PREFIXES_AND_STYLES = {
    "reasoning": ("(thinking) ", "dim italic"),
    "refusal": ("(refusal) ", "red"),
    "call": ("call {call_id}: ", "magenta"),
    "result": ("result of {call_id}: ", ""),
    "error": ("error from {call_id}: ", ""),
}
_SHORTENED_CHARACTERS = 2000
_SHOWN_ATTEMPTS = 8


def conversation_lines(node: Node, full: bool) -> Iterator[Text]:
    """Yield the lines to print. Unless `full`, long messages before the last are shortened."""
    yield from _header(node)
    yield from _request(node, full)
    yield from _reply(node)


def addition_lines(node: Node, addition: Addition) -> Iterator[Text]:
    """The same, with only what the call added. Nothing is shortened."""
    yield from _header(node)
    for tool in addition.tools:
        yield from _block(plain(f"tool {tool.name}", "bold"), [TextPart(tool.description)], full=True)
    for (role, number), parts in groupby(addition.inputs, lambda part: (part.role, part.message)):
        yield Text()
        yield _label(role, number)
        for part in parts:
            yield _part_text(part, full=True)
    yield from _reply(node)


def _header(node: Node) -> Iterator[Text]:
    meta = node.meta
    state = node.turn.state
    yield Text.assemble((f"node {node.id}", "bold yellow"), "  ", (state, STATE_STYLES[state]))
    if node.parent_id:
        rule = f" (by {meta.parent_rule})" if meta.parent_rule else ""
        yield fact("parent", node.parent_id + rule)
    if node.children:
        yield fact("children", ", ".join(node.children))
    if node.tags:
        yield fact("tags", ", ".join(node.tags))
    if meta.fork_of:
        yield fact("fork of", meta.fork_of)
    if meta.replay_of:
        yield fact("replays", meta.replay_of)
    if meta.dictated:
        yield fact("answer", "dictated, not the model's")
    if meta.reconstructed:
        yield fact("imported", meta.reconstructed.in_words())
    if meta.served_from:
        yield fact("served", f"from the recording, attempt {meta.served_from}")
    if meta.run:
        yield fact("run", f"{meta.run}, step {meta.step}")
    if meta.author:
        yield fact("author", meta.author)
    has_time = not (meta.reconstructed and "times" in meta.reconstructed.lacks)
    when = wording.local_time(meta.timestamp) if has_time else "time unknown"
    yield fact("sent", wording.joined(when, meta.model, meta.provider, meta.upstream))
    yield fact("usage", _usage(node))
    if meta.offloaded:
        yield fact("offload", mark_in_words(meta.offloaded))
    if len(node.attempts) > 1:
        states = [f"@{attempt.number} {attempt.turn.state}" for attempt in node.attempts[-_SHOWN_ATTEMPTS:]]
        yield fact("attempts", f"{', '.join(states)}; showing @{meta.number}")
    for note in meta.notes:
        yield fact("note", note)


def _usage(node: Node) -> str:
    meta = node.meta
    turn = node.turn
    figures = [wording.tokens(turn.input_tokens, turn.output_tokens) or "tokens unreported"]
    if turn.cached_tokens:
        figures.append(f"{turn.cached_tokens:,} cached")
    figures.append("cost unknown" if meta.cost is None else wording.dollars(meta.cost))
    if meta.duration_ms is not None:
        figures.append(wording.duration(meta.duration_ms))
    if meta.stream and meta.ttft_ms is not None:
        figures.append(f"first token {wording.duration(meta.ttft_ms)}")
    return wording.joined(*figures)


def _request(node: Node, full: bool) -> Iterator[Text]:
    dialect = dialect_named(node.dialect)
    request = as_object(node.request)
    tools = dialect.reader.tools(request)
    if tools:
        yield fact("tools", ", ".join(tool.name for tool in tools))
    head = dialect.reader.head(request)
    held_as = head.previous_response_id or head.conversation_id
    if held_as:
        yield fact("earlier", f"held by the provider as {held_as}; see `forkmind show {node.id}~1`")

    messages = numbered_messages(dialect, request)
    if not messages:
        raw_request = node.request if isinstance(node.request, str) else dumps(node.request).decode()
        yield from _block(plain("request", "bold"), [TextPart(raw_request)], full=full)

    for position, (number, message) in enumerate(messages, 1):
        yield from _block(_label(message.role, number), message.parts, full=full or position == len(messages))


def _label(role: str, number: int | None) -> Text:
    """A message's role, and its number for --at."""
    label = plain(role, _ROLE_STYLES[role])
    return label if number is None else label + plain(f" [{number}]", "not bold dim")


def _reply(node: Node) -> Iterator[Text]:
    choices = dialect_named(node.dialect).reader.reply(as_object(node.response)).choices
    for number, parts in enumerate(choices, 1):
        title = "reply" if len(choices) == 1 else f"reply, choice {number}"
        yield from _block(plain(title, "bold reverse green"), parts, full=True)
    turn = node.turn
    if turn.error:
        label = plain(turn.state, f"bold {STATE_STYLES[turn.state]}")
        yield from _block(label, [TextPart(turn.error)], full=True)


def _block(label: Text, parts: Sequence[Part], *, full: bool) -> Iterator[Text]:
    """An empty line, a label, and a message's parts indented below it."""
    yield Text()
    yield label
    for part in _with_texts_joined(parts):
        yield _part_text(whole_text(part, "user"), full=full)


def _part_text(part: AddedText, *, full: bool) -> Text:
    prefix, style = _PREFIXES_AND_STYLES.get(part.kind, ("", ""))
    text = part.text
    if part.kind == "reasoning" and not text:
        prefix = "(thinking, encrypted)"
    if not full and len(text) > _SHORTENED_CHARACTERS:
        text = f"{text[:_SHORTENED_CHARACTERS]}\n… {len(text):,} characters in all; add --full"
    if HANDLE.match(text):
        prefix += "(offloaded) "
        style = "cyan"
    text = prefix.format(call_id=part.call_id or "(no id)") + text
    return plain("  " + text.replace("\n", "\n  "), style)


def _with_texts_joined(parts: Sequence[Part]) -> list[Part]:
    """Join each text that ends in a space to the next. Citations cut a sentence into such blocks."""
    joined: list[Part] = []
    for part in parts:
        previous = joined[-1] if joined else None
        if isinstance(part, TextPart) and isinstance(previous, TextPart) and previous.text.endswith(" "):
            joined[-1] = TextPart(previous.text + part.text)
        else:
            joined.append(part)
    return joined
