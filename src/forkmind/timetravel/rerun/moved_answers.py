"""Points the paths in served answers at a rerun's copy, where that is not at the workspace's own path.

Otherwise a recorded tool call would work on the real folder, or on whatever has the sender's path on this machine.
"""

from pathlib import Path
from typing import Any

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.providers.answer import ReadyAnswer
from forkmind.timetravel.volatile_text import pattern_for_paths
from forkmind.wire.encoding import decode_if_possible
from forkmind.wire.framing import Framing
from forkmind.wire.jsontext import dumps, loads_or_text
from forkmind.wire.stream_texts import rewrite_joined_texts

_SIGNED_FIELDS = ("thinking", "thinking_blocks", "reasoningContent", "reasoning_details")
_BODY_HEADERS = ("content-encoding", "content-length")
_NOTE = "The workspace's path in this answer was changed to that of the rerun's copy."


class AnswerMover(Hook):
    """Puts the copy's path in place of the workspace's in each served answer, but not in its signed reasoning."""

    def __init__(self, recorded_root: str, copy: Path) -> None:
        self._root = recorded_root
        self._copy = copy.as_posix()  # A backslash would break the JSON of a tool's arguments.
        self._copy_pattern = pattern_for_paths([self._copy])
        # The copy may be in the workspace's own folder, and a text must not be moved twice.
        self._either_pattern = pattern_for_paths([self._root, self._copy])

    def as_recorded(self, text: str) -> str:
        """A text of the program's, with the workspace's path in place of the copy's, so that it can be matched."""
        return self._copy_pattern.sub(lambda _: self._root, text)

    async def before_send(self, call: Call) -> None:
        answer = call.answer
        if not (call.labels.served_from and isinstance(answer, ReadyAnswer) and answer.arrived):
            return
        recorded = await answer.read()  # A served answer is one chunk.
        headers = dict(answer.headers)
        body = decode_if_possible(recorded, headers.get("content-encoding", ""))
        is_stream = call.dialect.framing.content_type in headers.get("content-type", "")
        moved = self._moved_stream(body, call.dialect.framing) if is_stream else self._moved_document(body)
        if moved == body:
            call.answer = ReadyAnswer(answer.status, answer.headers, [recorded])
            return
        kept_headers = [(name, value) for name, value in answer.headers if name not in _BODY_HEADERS]
        call.answer = ReadyAnswer(answer.status, kept_headers, [moved])
        call.notes.append(_NOTE)

    def _moved_document(self, body: bytes) -> bytes:
        document = loads_or_text(body)
        if not isinstance(document, dict | list):
            return body
        moved = self._moved(document)
        return body if moved == document else dumps(moved)

    def _moved_stream(self, body: bytes, framing: Framing) -> bytes:
        parser = framing.parser()
        events = [*parser.feed(body), *parser.finish()]
        payloads = [loads_or_text(event.data) for event in events]
        holders = [{"data": loads_or_text(event.data)} for event in events]
        rewrite_joined_texts(holders, self._moved_text, keep=_SIGNED_FIELDS)
        moved = [self._moved(holder["data"]) for holder in holders]
        if moved == payloads:
            return body
        frames = []
        for event, old, new in zip(events, payloads, moved, strict=True):
            frames.append(framing.frame(event.name, event.data if new == old else dumps(new)))
        return b"".join(frames)

    def _moved(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._moved_text(value)
        if isinstance(value, list):
            return [self._moved(item) for item in value]
        if isinstance(value, dict):
            return {name: inner if name in _SIGNED_FIELDS else self._moved(inner) for name, inner in value.items()}
        return value

    def _moved_text(self, text: str) -> str:
        return self._either_pattern.sub(lambda _: self._copy, text)
