"""Reading and writing AWS's binary event stream. Chunk boundaries never affect the result.

A frame is its length, its headers' length, a CRC of those two, the headers, the payload, and a CRC of all before it.
botocore has a reader too, but recordings must open without it.
"""

import struct
from zlib import crc32

from forkmind.wire.jsontext import dumps
from forkmind.wire.sse import Event

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_LENGTHS = struct.Struct(">II")
_CRC_BYTES = 4
_PRELUDE_BYTES = _LENGTHS.size + _CRC_BYTES
_STRING = 7
# The size of a header's value, by its type. The other two types, bytes and strings, state their own.
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_DAMAGED = dumps({"message": "A frame of the event stream is damaged, so the rest cannot be read."})


def is_failure(event_name: str) -> bool:
    """Whether an event of this name ends the stream with an error, as `throttlingException` does."""
    return event_name == "error" or event_name.endswith("Exception")


class FrameParser:
    """Cuts a stream's bytes into events. A damaged frame becomes an error, and ends the reading."""

    last_line = None  # No client acts on a frame before it is whole.

    def __init__(self) -> None:
        self._unread = bytearray()
        self._offset = 0
        self._is_damaged = False

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""
        if self._is_damaged:
            return []
        self._unread += chunk
        events = []
        try:
            while frame := self._take_frame():
                events.append(_event_in(frame, self._offset))
                self._offset += len(frame)
        except ValueError:
            self._is_damaged = True
            if self._offset:  # Otherwise it is no stream at all, but perhaps a gateway's page.
                events.append(Event("error", _DAMAGED, self._offset))
        return events

    def finish(self) -> list[Event]:
        """Half a frame is no event."""
        return []

    def _take_frame(self) -> bytes | None:
        if len(self._unread) < _PRELUDE_BYTES:
            return None
        _check_crc(bytes(self._unread[:_PRELUDE_BYTES]))
        length, headers_length = _LENGTHS.unpack_from(self._unread)
        if length < _PRELUDE_BYTES + headers_length + _CRC_BYTES:
            raise ValueError("the frame is shorter than its headers")
        if len(self._unread) < length:
            return None
        frame = bytes(self._unread[:length])
        del self._unread[:length]
        _check_crc(frame)
        return frame


def _with_crc(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(_CRC_BYTES)


def _check_crc(data: bytes) -> None:
    if _with_crc(data[:-_CRC_BYTES]) != data:
        raise ValueError("the checksum is wrong")


def _event_in(frame: bytes, start: int) -> Event:
    _, headers_length = _LENGTHS.unpack_from(frame)
    payload_start = _PRELUDE_BYTES + headers_length
    headers = _text_headers(frame[_PRELUDE_BYTES:payload_start])
    payload = frame[payload_start:-_CRC_BYTES]
    match headers.get(":message-type"):
        case "exception":
            name = headers.get(":exception-type", "")
            return Event(name if is_failure(name) else "error", payload or b"{}", start)
        case "error":
            message = headers.get(":error-message") or headers.get(":error-code")
            return Event("error", dumps({"message": message}), start)
        case _:
            return Event(headers.get(":event-type", ""), payload or b"{}", start)


def _text_headers(data: bytes) -> dict[str, str]:
    """The headers whose values are strings. Raises ValueError if they are cut short."""
    headers = {}
    position = 0
    while position < len(data):
        name_end = position + 1 + data[position]
        name = data[position + 1 : name_end].decode(errors="replace")
        [value_type] = data[name_end : name_end + 1]
        position = name_end + 1
        size = _FIXED_SIZES.get(value_type)
        if size is None:
            size = int.from_bytes(data[position : position + 2])
            position += 2
        if value_type == _STRING:
            headers[name] = data[position : position + size].decode(errors="replace")
        position += size
    return headers


def encode_frame(event_name: str, payload: bytes) -> bytes:
    kind = "exception" if is_failure(event_name) else "event"
    fields = {f":{kind}-type": event_name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(_encode_header(name.encode(), value.encode()) for name, value in fields.items())
    length = _PRELUDE_BYTES + len(headers) + len(payload) + _CRC_BYTES
    prelude = _with_crc(_LENGTHS.pack(length, len(headers)))
    return _with_crc(prelude + headers + payload)


def _encode_header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name)]) + name + bytes([_STRING]) + len(value).to_bytes(2) + value
