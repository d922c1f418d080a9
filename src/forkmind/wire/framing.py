"""How a streamed reply is cut into events, and put together from them. Each dialect names its `Framing`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from forkmind.wire.json_lines import JsonLinesParser
from forkmind.wire.sse import Event, SseParser


class StreamParser(Protocol):
    """Cuts a stream's bytes into events. Chunk boundaries never affect the result."""

    @property
    def last_line(self) -> Event | None:
        """An event that a client may act on already, though its framing is not closed yet."""

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""

    def finish(self) -> list[Event]:
        """The last event, for servers that close without ending it."""


@dataclass(frozen=True, kw_only=True)
class Framing:
    """One format of streams."""

    content_type: str
    parser: Callable[[], StreamParser]
    frame: Callable[[str, bytes], bytes]  # The bytes of one event, given its name, which may be empty, and its data.


def _frame_event(name: str, data: bytes) -> bytes:
    name_line = b"event: %s\n" % name.encode(errors="replace") if name else b""
    data_lines = [b"data: %s\n" % line for line in data.split(b"\n")]
    return b"".join([name_line, *data_lines, b"\n"])


def _frame_line(name: str, data: bytes) -> bytes:
    return data + b"\n"


SSE = Framing(content_type="text/event-stream", parser=SseParser, frame=_frame_event)
JSON_LINES = Framing(content_type="application/x-ndjson", parser=JsonLinesParser, frame=_frame_line)
