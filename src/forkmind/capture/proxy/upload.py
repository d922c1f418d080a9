"""Reading a request's body within the budget, and giving up on one that stalls.

A body of a declared length gets its room before any of it is read. Where the size is not known, because the body is
chunked or compressed, up to SMALL_BODY_BYTES are read first. One that goes on gets room for the largest body, and
gives back what it did not need.
"""

import asyncio
import io
from collections.abc import Mapping
from contextlib import suppress

from forkmind.capture.call import HangUpError
from forkmind.capture.proxy.asgi import Message, Receive
from forkmind.capture.proxy.budget import RETRY_AFTER, SMALL_BODY_BYTES, BodyBudget, BusyError, Reservation
from forkmind.errors import ForkMindError, TooLargeError
from forkmind.wire.encoding import MAX_BODY_BYTES, body_too_large, decode_if_possible

_PROGRESS_BYTES = 16 << 10  # Less does not count as progress, or a trickle could hold its room for ever.


class StalledUploadError(ForkMindError):
    """A client stopped sending its body."""

    http_status = 408
    title = "upload stalled"


def headers_of_refusal(error: ForkMindError) -> list[tuple[str, str]]:
    """The headers that go with the reply to this error."""
    if isinstance(error, BusyError):
        return [RETRY_AFTER]
    if isinstance(error, StalledUploadError):
        return [("connection", "close")]
    return []


class Upload:
    """The body of one request. It holds its room in the budget until it is closed."""

    def __init__(self, receive: Receive, headers: Mapping[str, str], budget: BodyBudget, *, decodes: bool) -> None:
        """With `decodes`, there will be room for the body without its content encoding too."""
        length = headers.get("content-length", "")
        self._declared_bytes = int(length) if length.isdecimal() else None
        self._encoding = headers.get("content-encoding", "") if decodes else ""
        self._receive = receive
        self._budget = budget
        self._reservation: Reservation | None = None
        self._received_bytes = 0
        self._is_over = False
        self._deadline = 0.0
        self._deadline_moves_at_bytes = 0

    async def receive(self) -> Message:
        """ASGI's `receive`, which may wait for room first. Raises BusyError and StalledUploadError."""
        if self._is_over:
            return await self._receive()
        if self._reservation is None and (size := self._room_to_read_on()):
            await self._reserve(size)
        message = await self._next_message()
        if self._is_over and not self._encoding:
            await self._settle(self._received_bytes)
        return message

    async def read(self) -> bytes:
        """The whole body, as it was sent. One past the limit is refused, if possible before any of it is read."""
        if (self._declared_bytes or 0) > MAX_BODY_BYTES:
            raise body_too_large()
        body = io.BytesIO()  # It hands over its bytes without a copy, which joining the chunks would make.
        while not self._is_over:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise HangUpError
            if self._received_bytes > MAX_BODY_BYTES:
                raise body_too_large()
            body.write(message["body"])
        return body.getvalue()

    async def decode(self, body: bytes) -> bytes | None:
        """What `read` gave, without its content encoding. None if it has none."""
        if not self._encoding:
            return None
        decoded = None
        if self._reservation is None:
            with suppress(TooLargeError):
                decoded = await asyncio.to_thread(decode_if_possible, body, self._encoding, SMALL_BODY_BYTES)
        if decoded is None:
            if self._reservation is None:
                await self._reserve(MAX_BODY_BYTES)
            decoded = await asyncio.to_thread(decode_if_possible, body, self._encoding)
        await self._settle(max(len(body), len(decoded)))
        return decoded

    def close(self) -> None:
        if self._reservation:
            self._reservation.shrink_to(0)

    def _room_to_read_on(self) -> int:
        """The most that this body can need. Zero while it may still turn out to be small."""
        if self._declared_bytes is not None and not self._encoding:
            return self._declared_bytes
        if (self._declared_bytes or self._received_bytes) <= SMALL_BODY_BYTES:
            return 0
        return MAX_BODY_BYTES

    async def _settle(self, size: int) -> None:
        """Hold just this much, now that the size is known."""
        if self._reservation:
            self._reservation.shrink_to(size)
        elif size:
            await self._reserve(size)

    async def _reserve(self, size: int) -> None:
        self._deadline_moves_at_bytes = 0  # The wait is not the client's stall.
        try:
            self._reservation = await self._budget.reserve(size)
        except BusyError:
            # Most clients read no reply until they have sent everything, and would see only a broken connection.
            while not self._is_over and self._received_bytes <= MAX_BODY_BYTES:
                await self._next_message()
            raise

    async def _next_message(self) -> Message:
        if self._received_bytes >= self._deadline_moves_at_bytes:
            self._deadline = asyncio.get_running_loop().time() + self._budget.stall_s
            self._deadline_moves_at_bytes = self._received_bytes + _PROGRESS_BYTES
        try:
            async with asyncio.timeout_at(self._deadline):
                message = await self._receive()
        except TimeoutError:
            raise StalledUploadError(
                f"The request's body stalled for {self._budget.stall_s:g} s, after {self._received_bytes:,} bytes. "
                "Send it again. On a very slow link, raise `stall_s` under [bodies] in config.toml."
            ) from None
        self._received_bytes += len(message.get("body", b""))
        self._is_over = not message.get("more_body")
        return message
