"""ConverseStream's events, merged into one Converse response."""

import base64
from typing import Any

from forkmind.wire.bedrock.frames import is_failure
from forkmind.wire.editing import without_fields
from forkmind.wire.fragments import grow, overlay, settle
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_text
from forkmind.wire.neutral import read_arguments

_PADDING = "p"  # Bedrock fills each event up to a random length with this field.


class BedrockAssembler:
    """The `Assembler` of the bedrock dialect."""

    def __init__(self) -> None:
        self.started = False
        self._fields: Json = {}
        self._blocks: dict[tuple[int, str], Json] = {}  # By index and kind, so that no block gets two kinds.

    @property
    def answered(self) -> bool:
        return "stopReason" in self._fields

    def is_terminal(self, name: str, payload: Any) -> bool:
        """The counts come in `metadata`, after `messageStop`."""
        return is_failure(name) or (name == "metadata" and self.answered)

    def add(self, name: str, payload: Any) -> None:
        event = without_fields(as_object(payload), _PADDING)
        index = as_count(event.get("contentBlockIndex")) or 0
        if is_failure(name):
            message = event.get("message") or event.get("Message") or event.get("originalMessage")
            self._fields["error"] = {"type": name, "message": as_text(message) or name}
        elif name == "contentBlockStart":
            self.started = True
            for kind, opening in as_object(event.get("start")).items():
                overlay(self._block(index, kind), {kind: opening})
        elif name == "contentBlockDelta":
            self.started = True
            for kind, delta in as_object(event.get("delta")).items():
                self._add_delta(index, kind, delta)
        elif name in ("messageStop", "metadata"):
            overlay(self._fields, event)

    def _block(self, index: int, kind: str) -> Json:
        return self._blocks.setdefault((index, kind), {})

    def _add_delta(self, index: int, kind: str, delta: Any) -> None:
        block = self._block(index, "text" if kind == "citation" else kind)
        match kind:
            case "text":
                grow(block, "text", as_text(delta))
            case "citation":
                block.setdefault("citations", []).append(delta)
            case "toolUse":
                grow(_inner(block, kind), "input", as_text(as_object(delta).get("input")))
            case "toolResult":
                result = _inner(block, kind)
                result["content"] = [*as_list(result.get("content")), *as_list(delta)]
            case "reasoningContent":
                _add_reasoning(_inner(block, kind), as_object(delta))
            case _:
                overlay(block, {kind: delta})

    def response(self) -> Json:
        if not self._blocks and self._fields.keys() == {"error"}:
            return dict(self._fields)
        blocks = [_finished(settle(block)) for block in self._blocks.values()]
        return {"output": {"message": {"role": "assistant", "content": blocks}}, **self._fields}


def _inner(holder: Json, name: str) -> Json:
    """The object in this field, which is made if there is none."""
    inner = holder[name] = as_object(holder.get(name))
    return inner


def _add_reasoning(reasoning: Json, delta: Json) -> None:
    if "text" in delta or "signature" in delta:
        thought = _inner(reasoning, "reasoningText")
        grow(thought, "text", as_text(delta.get("text")))  # A signature is refused without a text, even an empty one.
        if "signature" in delta:
            grow(thought, "signature", as_text(delta["signature"]))
    if redacted := as_text(delta.get("redactedContent")):
        reasoning["redactedContent"] = _joined_base64(as_text(reasoning.get("redactedContent")), redacted)


def _joined_base64(start: str, rest: str) -> str:
    """Each fragment is encoded by itself, so padding may lie between them."""
    try:
        return base64.b64encode(base64.b64decode(start) + base64.b64decode(rest)).decode()
    except ValueError:
        return start + rest


def _finished(block: Json) -> Json:
    """A block as a response that is not streamed has it."""
    if call := as_object(block.get("toolUse")):
        return {"toolUse": {**call, "input": read_arguments(call.get("input"))}}
    if "citations" in block:
        return {"citationsContent": {"content": [{"text": block.get("text", "")}], "citations": block["citations"]}}
    return block
