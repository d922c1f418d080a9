"""Reading a response's bytes into an outcome, live or from a recording. Chunk boundaries never affect it."""

import codecs
from typing import Any, Literal

from msgspec import Struct

from forkmind.errors import TooLargeError
from forkmind.wire.dialect import Dialect
from forkmind.wire.encoding import Decoder, UndecodableError
from forkmind.wire.framing import JSON_LINES, StreamParser
from forkmind.wire.jsontext import as_object, as_text, first_object, loads_leniently
from forkmind.wire.neutral import Reply, State
from forkmind.wire.sse import Event

# How the transfer stopped: as HTTP intends, broken by the upstream, abandoned by the client,
# before it began, or past the size that is recorded.
Ending = Literal["clean", "cut", "hangup", "unreachable", "oversize"]

_WHY_INCOMPLETE: dict[Ending, str] = {
    "clean": "The upstream ended the reply before it was finished.",
    "cut": "The upstream's connection broke.",
    "hangup": "The client hung up.",
    "unreachable": "The upstream could not be reached.",
    "oversize": "The reply was too large to record whole.",
}


class ReplyOutcome(Struct, frozen=True, kw_only=True):
    """How an attempt ended, and what its response said."""

    state: State
    response: Any  # In the dialect's non-streamed shape; text when it cannot be parsed.
    reply: Reply
    streamed: bool
    problem: str | None  # Why it is not complete.


class ReplyReader:
    """Reads one response, chunk by chunk.

    It tells a stream from a JSON document by its first bytes, since flags and headers both mislead.
    """

    def __init__(self, dialect: Dialect, content_encoding: str = "") -> None:
        self._dialect = dialect
        self._decoder = Decoder(content_encoding)
        self._assembler = dialect.assembler()
        self._parser: StreamParser | None = None
        self._text = bytearray()  # All that was decoded, until it proves to be a stream.
        self._is_document = False
        self._may_be_json_lines = dialect.framing is JSON_LINES  # They start as a document does.
        self._streamed = False
        self._undecodable: str | None = None
        self._held_bytes = 0  # Decoded bytes from the terminal event's start on.
        self._fed_bytes = 0
        self.ended = False  # The terminal event has arrived.

    @property
    def started(self) -> bool:
        """Whether the model has produced anything."""
        return self._is_document or self._assembler.started

    @property
    def is_plain_document(self) -> bool:
        """Whether the body is a JSON document with no word of an error in it."""
        return self._is_document and b'"error"' not in self._text

    @property
    def answered(self) -> bool:
        """Whether a stream's answer is whole, though its terminal event may still be to come."""
        return self._streamed and self._assembler.answered

    def before_terminal(self, chunk: bytes) -> int:
        """How many bytes of the chunk just fed, which ended the stream, precede the terminal event."""
        return max(0, len(chunk) - self._held_bytes) if self._decoder.is_identity else 0

    def feed(self, chunk: bytes) -> None:
        """Take in the next chunk, as it came over the wire."""
        if self._undecodable:
            return
        try:
            chunk = self._decoder.feed(chunk)
        except (UndecodableError, TooLargeError) as error:
            self._undecodable = f"The reply could not be decoded: {error}"
            return
        if not self._streamed:
            self._text += chunk
        if self._parser is None and not self._is_document:
            chunk = bytes(self._text).removeprefix(codecs.BOM_UTF8)
            too_early_to_tell = not chunk.strip() or codecs.BOM_UTF8.startswith(self._text)
            if too_early_to_tell:
                return
            self._is_document = chunk.lstrip().startswith((b"{", b"["))
        if self._is_document:
            if not self._proves_json_lines(chunk):
                return
            self._is_document = False
            chunk = bytes(self._text).removeprefix(codecs.BOM_UTF8)
        self._parser = self._parser or self._dialect.framing.parser()
        self._fed_bytes += len(chunk)
        for event in self._parser.feed(chunk):
            self._add(event)
        if pending := self._parser.last_line:  # Clients that read by line do not wait for the blank one.
            self._decode(pending)

    def _proves_json_lines(self, chunk: bytes) -> bool:
        """Whether this chunk completes a first line that is an event, with more events to come."""
        if not self._may_be_json_lines or b"\n" not in chunk:
            return False
        self._may_be_json_lines = False
        first_line, _, _ = bytes(self._text).removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")
        payload = loads_leniently(first_line)
        return isinstance(payload, dict) and not self._assembler.is_terminal("", payload)

    def _add(self, event: Event) -> None:
        name, payload = self._decode(event)
        if isinstance(payload, str) and b"\n" in event.data:  # Events with no blank line between them.
            for line in event.data.split(b"\n"):
                self._add(Event("", line, event.start))
            return
        self._assembler.add(name, payload)
        if isinstance(payload, dict):
            self._streamed = True
            self._text.clear()

    def _decode(self, event: Event) -> tuple[str, Any]:
        """The event's name and payload. It also notes when this is the terminal event."""
        payload = loads_leniently(event.data)
        name = event.name if isinstance(payload, dict) or event.name == "error" else ""  # Half an event is none.
        if not self.ended and self._assembler.is_terminal(name, payload):
            self.ended = True
            self._held_bytes = self._fed_bytes - event.start
        return name, payload

    def reply_so_far(self) -> Reply:
        return self._dialect.reader.reply(self._assembler.response())

    def finish(self, status: int | None, ending: Ending) -> ReplyOutcome:
        """The outcome, once no more bytes will come."""
        self._add_last_events()
        response: Any
        if self._streamed:
            response = self._assembler.response()
            whole = self._assembler.answered and (self.ended or ending in ("clean", "hangup"))
        else:
            response = loads_leniently(bytes(self._text).removeprefix(codecs.BOM_UTF8)) if self._text else None
            whole = isinstance(response, dict | list) or (ending == "clean" and not self._looks_unfinished())
            if self._dialect.streams_arrays and isinstance(response, list):
                for event in response:
                    self._assembler.add("", event)
                response = self._assembler.response()
                whole = self._assembler.answered
        fields = as_object(response) or first_object(response)  # Gemini wraps its errors in a list.
        reply = self._dialect.reader.reply(fields)
        state, problem = self._judge(status, ending, whole, response, reply)
        return ReplyOutcome(state=state, response=response, reply=reply, streamed=self._streamed, problem=problem)

    def _add_last_events(self) -> None:
        is_json_lines = self._is_document and b"}\n{" in self._text.replace(b"\r", b"")
        if is_json_lines:  # One event a line, without the SSE framing.
            for line in bytes(self._text).splitlines():
                self._add(Event("", line, 0))
        if self._parser:
            for event in self._parser.finish():
                self._add(event)

    def _looks_unfinished(self) -> bool:
        """Whether a body that could not be read is the start of a reply, rather than a page of something else."""
        start = self._text.lstrip()[:6]
        return self._is_document or not start or start.startswith((b":", b"data:", b"event:"))

    def _judge(
        self, status: int | None, ending: Ending, whole: bool, response: Any, reply: Reply
    ) -> tuple[State, str | None]:
        """The attempt's state, and why it is not complete."""
        if reply.error:
            return "error", reply.error
        if status is not None and not 200 <= status < 300:
            fields = as_object(response)
            message = as_text(response) or as_text(fields.get("message")) or as_text(fields.get("detail"))
            return "error", f"HTTP {status} {message.strip()[:200]}".strip()
        if self._undecodable and not self.ended:
            return "incomplete", self._undecodable
        if whole and reply.pending:
            return "incomplete", f"The provider reports the response as {reply.finish_reason}."
        if not whole:
            return "incomplete", _WHY_INCOMPLETE[ending]
        if not reply.choices:
            return "error", f"The body is not a reply in the {self._dialect.name} dialect."
        return "complete", None


def read_outcome(
    dialect: Dialect, body: bytes, status: int | None, ending: Ending = "clean", content_encoding: str = ""
) -> ReplyOutcome:
    """The outcome of a whole body."""
    reader = ReplyReader(dialect, content_encoding)
    reader.feed(body)
    return reader.finish(status, ending)
