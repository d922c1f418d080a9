"""Reading and writing server-sent events. Chunk boundaries never affect the result.

Lines end at CR, LF or CRLF and nowhere else: U+2028 and its kin are text.
https://html.spec.whatwg.org/multipage/server-sent-events.html
"""

from typing import NamedTuple

from forkmind.wire.jsontext import Json, dumps


class Event(NamedTuple):
    """One server-sent event."""

    name: str
    data: bytes
    start: int  # Offset of its first line in the stream.


class SseParser:
    """Cuts a stream's bytes into events."""

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._after_cr = False
        self._name = ""
        self._data: list[bytes] = []
        self._event_start = 0
        self._offset = 0

    @property
    def last_line(self) -> Event | None:
        """The newest data line of an event whose closing blank line has not arrived."""
        return Event(self._name, self._data[-1], self._event_start) if self._data else None

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""
        events: list[Event] = []
        for line in chunk.splitlines(keepends=True):
            self._offset += len(line)
            if self._after_cr and line == b"\n":  # The second half of a CRLF.
                self._after_cr = False
                continue
            self._after_cr = line.endswith(b"\r")
            if not line.endswith((b"\n", b"\r")):
                self._partial_line += line
                continue
            if self._partial_line:
                line = bytes(self._partial_line) + line
                self._partial_line.clear()
            self._read_line(line.rstrip(b"\r\n"), events)
        return events

    def finish(self) -> list[Event]:
        """The last event, for servers that close without ending it."""
        return self.feed(b"\n\n\n")

    def _read_line(self, line: bytes, events: list[Event]) -> None:
        if line.startswith(b"data:"):
            self._data.append(line[5:].removeprefix(b" "))
        elif line.startswith(b"event:"):
            self._name = line[6:].strip().decode(errors="replace")
        elif line.startswith(b"{"):  # Some gateways end a stream with a bare JSON error.
            self._data.append(line)
        elif not line:
            if self._data:
                events.append(Event(self._name, b"\n".join(self._data), self._event_start))
            self._name = ""
            self._data = []
            self._event_start = self._offset


def encode_event(payload: Json, name: str | None = None) -> bytes:
    name_line = b"event: %s\n" % name.encode() if name else b""
    return name_line + b"data: %s\n\n" % dumps(payload)
