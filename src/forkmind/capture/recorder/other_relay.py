"""Passing the answer to an other call on to its caller, while the call's record keeps a copy."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection

from forkmind.capture.call import Caller, HangUpError
from forkmind.capture.recorder.relay import pass_on, read_trailing
from forkmind.errors import TooLargeError, UpstreamError
from forkmind.history.other_calls import NewOtherCall
from forkmind.masking.replies import mask_reply
from forkmind.providers.answer import Answer
from forkmind.providers.credentials import Headers, storable_response_headers
from forkmind.store.packing import CompressedBody
from forkmind.wire.encoding import MAX_BODY_BYTES, Decoder, UndecodableError
from forkmind.wire.replies import ReplyReader


class OtherRelay:
    """Relays one answer in two parts: all but the last bytes, and then, after the commit, the rest."""

    def __init__(
        self,
        call: NewOtherCall,
        caller: Caller,
        ask: Callable[[], Awaitable[Answer]],
        *,
        secrets: Collection[str] = (),
        storable_headers: Callable[[Headers], dict[str, str]] = storable_response_headers,
        reader_for: Callable[[str], ReplyReader] | None = None,
    ) -> None:
        """`ask` gives the answer. The copy has `secrets` masked, and the headers that `storable_headers` keeps.

        `reader_for` takes a content encoding. Its reader notices the event after which a client stops reading a stream.
        """
        self.call = call
        self._meta = call.meta
        self._caller = caller
        self._ask = ask
        self._secrets = secrets
        self._storable_headers = storable_headers
        self._reader_for = reader_for
        self._reader: ReplyReader | None = None
        self._answer: Answer | None = None
        self._held_chunks: list[bytes] = []
        self._head_sent = False

    async def all_but_last_bytes(self) -> None:
        """Afterwards the record is finished, and says how the call ended."""
        started_at = time.perf_counter()
        try:
            with self._caller.watching():
                self._answer = await self._ask()
                await self._relay_head(self._answer)
                await self._relay_body(self._answer)
        except UpstreamError:
            self._broke_off(hung_up=False)
        except HangUpError:
            self._broke_off(hung_up=True)
        except asyncio.CancelledError:
            self._broke_off(hung_up=True)
            raise
        finally:
            self._meta.duration_ms = round((time.perf_counter() - started_at) * 1000, 1)
            self._mask_quoted_secrets()

    async def release_last_bytes(self) -> None:
        """Send what was held back, and whatever still follows it."""
        answer = self._answer
        if answer is None or self._meta.ending == "hangup":
            return
        last_bytes = b"".join(self._held_chunks)
        is_cut = self._meta.ending == "cut"  # With no last chunk, the client sees the cut too.
        await self._send(answer, last_bytes, last=answer.exhausted and not is_cut)
        if not answer.exhausted and not is_cut:
            await pass_on(answer, self._caller)

    def close(self) -> None:
        if self._answer:
            self._answer.close()

    def _broke_off(self, *, hung_up: bool) -> None:
        self._meta.ending = "hangup" if hung_up else "cut"
        if hung_up:
            self.close()  # At once, so that the upstream stops working.

    async def _relay_head(self, answer: Answer) -> None:
        self._meta.status = answer.status
        self._meta.response_headers = self._storable_headers(answer.headers)
        if self._reader_for:
            self._reader = self._reader_for(self._encoding)
        if not answer.arrived:  # Otherwise the head may be among the last bytes.
            await self._send(answer, b"")

    async def _relay_body(self, answer: Answer) -> None:
        while chunk := await answer.read():
            if not self._record(chunk) or answer.exhausted:
                self._held_chunks.append(chunk)
                return
            if self._reader and self._reader.ended:
                self._held_chunks.append(chunk)
                await read_trailing(answer, self._held_chunks, self._record)
                return
            await self._send(answer, chunk)

    async def _send(self, answer: Answer, chunk: bytes, last: bool = False) -> None:
        if not self._head_sent:
            self._head_sent = True
            await self._caller.start(answer.status, answer.headers)
        await self._caller.send(chunk, last=last)

    def _record(self, chunk: bytes) -> bool:
        """Add a chunk to the record. False if the body has outgrown the limit, and then none of it is kept."""
        if self.call.body.size + len(chunk) > MAX_BODY_BYTES:
            self._meta.ending = "oversize"
            self.call.body = CompressedBody()
            return False
        self.call.body.add(chunk)
        if self._reader:
            self._reader.feed(chunk)
        return True

    @property
    def _encoding(self) -> str:
        return self._meta.response_headers.get("content-encoding", "")

    def _mask_quoted_secrets(self) -> None:
        """Some servers quote the key that they were given. The client still gets their bytes."""
        is_answer_of_provider = self._meta.kind == "provider" and (self._meta.status or 0) < 300
        if not self._secrets or is_answer_of_provider:  # A dummy key can be a word in a model's text.
            return
        try:
            text = Decoder(self._encoding).feed(bytes(self.call.body))
        except (UndecodableError, TooLargeError):
            return
        masked = mask_reply(text, self._secrets)
        if masked != text:
            self._meta.response_headers.pop("content-encoding", None)
            self._meta.notes.append("A credential that the reply quoted is masked.")
            self.call.body = CompressedBody(masked)
