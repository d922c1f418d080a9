"""Reading and writing streams that have one JSON document a line. Chunk boundaries never affect the result."""

from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.sse import Event


class JsonLinesParser:
    """Cuts a stream's bytes into events, which have no names. It is a `StreamParser`."""

    last_line: Event | None = None  # A line is a whole event, so none is ever waiting for its end.

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._line_start = 0

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""
        events = []
        *line_ends, rest = chunk.split(b"\n")
        for line_end in line_ends:
            line = bytes(self._partial_line) + line_end
            self._partial_line.clear()
            if line.strip():
                events.append(Event("", line.strip(), self._line_start))
            self._line_start += len(line) + 1
        self._partial_line += rest
        return events

    def finish(self) -> list[Event]:
        """The last event, for servers that close without ending its line."""
        return self.feed(b"\n")


def encode_line(payload: Json) -> bytes:
    return dumps(payload) + b"\n"
