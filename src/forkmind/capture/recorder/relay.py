"""Passing an answer from the provider to the caller, while its attempt keeps a copy."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from forkmind.capture.call import CANCELLED_BY_USER, Call, Caller, HangUpError
from forkmind.capture.recorder.parent_lookup import ParentLookup
from forkmind.errors import TooLargeError, UpstreamError
from forkmind.history.records import NewAttempt
from forkmind.masking.names import secrets_in_request
from forkmind.masking.replies import mask_reply
from forkmind.providers import credentials
from forkmind.providers.answer import Answer, error_answer
from forkmind.providers.client import UpstreamClient
from forkmind.store.packing import CompressedBody
from forkmind.wire.encoding import MAX_BODY_BYTES, Decoder, UndecodableError
from forkmind.wire.replies import ReplyReader

# How long after the terminal event to wait for the body's end, so that the recording has every byte.
_TRAILING_S = 0.1


async def read_trailing(answer: Answer, held: list[bytes], record: Callable[[bytes], bool]) -> None:
    """Add what soon follows a terminal event to the `held` bytes, and `record` it until that returns False.

    What was read stays in `held` even if the answer is then cut.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(_TRAILING_S):
            while chunk := await answer.read():
                held.append(chunk)
                if not record(chunk):
                    return


async def pass_on(answer: Answer, caller: Caller) -> None:
    """Relay the rest of an answer without recording it."""
    with suppress(UpstreamError, HangUpError), caller.watching():
        last = False
        while not last:
            chunk = await answer.read()
            last = answer.exhausted
            await caller.send(chunk, last=last)


class Relay:
    """Relays one call's answer in two parts: all but the last bytes, and then, after the commit, the rest."""

    def __init__(
        self, call: Call, caller: Caller, attempt: NewAttempt, client: UpstreamClient, parents: ParentLookup
    ) -> None:
        self._call = call
        self._caller = caller
        self._attempt = attempt
        self._meta = attempt.meta
        self._client = client
        self._parents = parents
        self._reader = ReplyReader(call.dialect)
        self._answer: Answer | None = None
        self._held_chunks: list[bytes] = []
        self._head_sent = False
        self._started_at = time.perf_counter()
        self._last_chunk_at: float | None = None

    async def all_but_last_bytes(self) -> None:
        """Afterwards the attempt is finished, and says how the call ended."""
        try:
            with self._caller.watching():
                self._answer = await self._ask_provider()
                await self._relay_head(self._answer)
                await self._relay_body(self._answer)
        except HangUpError:
            self._meta.ending = "hangup"
            self.close()  # At once, so that the provider stops generating.
        except UpstreamError:
            self._meta.ending = "cut"
        except asyncio.CancelledError as cancellation:
            self._meta.ending = "hangup"
            self.close()
            by_user = CANCELLED_BY_USER in cancellation.args
            self._meta.notes.append(CANCELLED_BY_USER if by_user else "ForkMind was stopped during the call.")
            raise
        finally:
            self._finish_attempt()

    async def release_last_bytes(self) -> None:
        """Send what was held back, and whatever still follows it."""
        answer = self._answer
        if answer is None or self._meta.ending == "hangup":
            return
        last_bytes = b"".join(self._held_chunks)
        if self._meta.ending == "cut":  # With no last chunk, the client sees the cut too.
            await self._send(answer, last_bytes)
            return
        await self._send(answer, last_bytes, last=answer.exhausted)
        if not answer.exhausted:
            await pass_on(answer, self._caller)

    def close(self) -> None:
        if self._answer:
            self._answer.close()

    async def _ask_provider(self) -> Answer:
        call = self._call
        if call.answer:
            return call.answer
        try:
            return await self._client.send(call.provider, "POST", call.path, call.query, call.headers, call.body)
        except UpstreamError as error:
            self._meta.ending = "unreachable"
            return error_answer(call.dialect, 502, "upstream_unreachable", str(error))

    async def _relay_head(self, answer: Answer) -> None:
        self._meta.status = answer.status
        self._meta.response_headers = credentials.storable_response_headers(answer.headers)
        if encoding := self._meta.response_headers.get("content-encoding"):
            self._reader = ReplyReader(self._call.dialect, encoding)
        if not answer.arrived:  # Otherwise the head may be among the last bytes.
            await self._send(answer, b"")

    async def _relay_body(self, answer: Answer) -> None:
        announced = False
        while chunk := await answer.read():
            if not self._record(chunk):
                self._held_chunks.append(chunk)
                return
            if self._reader.ended or answer.exhausted:
                await self._hold_ending(answer, chunk)
                return
            if self._reader.answered and not announced:  # Some clients make their next call from here.
                announced = True
                self._parents.announce(self._attempt, self._reader.reply_so_far(), "complete")
            await self._send(answer, chunk)

    async def _hold_ending(self, answer: Answer, chunk: bytes) -> None:
        """Hold this chunk from its terminal event on, and what trails it."""
        terminal_at = self._reader.before_terminal(chunk) if self._reader.ended else 0
        self._held_chunks.append(chunk[terminal_at:])
        if terminal_at:
            await self._send(answer, chunk[:terminal_at])
        if not answer.exhausted:
            await read_trailing(answer, self._held_chunks, self._record)

    async def _send(self, answer: Answer, chunk: bytes, last: bool = False) -> None:
        """The head goes with the first chunk, and tells the client its node."""
        if not self._head_sent:
            self._head_sent = True
            name = "x-forkmind-node-id" if 200 <= answer.status < 300 else "x-forkmind-failed-node-id"
            await self._caller.start(answer.status, [*answer.headers, (name, self._attempt.node_id)])
        await self._caller.send(chunk, last=last)

    def _record(self, chunk: bytes) -> bool:
        """Add a chunk to the attempt. False if the body has outgrown the limit."""
        if self._attempt.body.size + len(chunk) > MAX_BODY_BYTES:
            self._meta.ending = "oversize"
            return False
        self._attempt.body.add(chunk)
        self._reader.feed(chunk)
        self._last_chunk_at = time.perf_counter()
        if self._meta.ttft_ms is None and self._reader.started:
            self._meta.ttft_ms = self._ms_until(self._last_chunk_at)
        return True

    def _ms_until(self, moment: float) -> float:
        return round((moment - self._started_at) * 1000, 1)

    def _finish_attempt(self) -> None:
        meta = self._meta
        meta.duration_ms = self._ms_until(time.perf_counter())
        if meta.status == 200 and meta.ending == "clean" and self._reader.is_plain_document:
            meta.stream = False
            return  # Nothing below applies, so reading the reply is left to the writer.

        outcome = self._reader.finish(meta.status, meta.ending)
        self._attempt.outcome = outcome
        if outcome.state == "complete" and self._last_chunk_at:
            meta.duration_ms = self._ms_until(self._last_chunk_at)
        if outcome.state == "error":
            if not outcome.streamed:
                meta.ttft_ms = None
            self._mask_quoted_credentials()
        elif outcome.response is not None:
            meta.stream = outcome.streamed
        if meta.ending == "hangup":  # The client's next call does not wait for this commit.
            self._parents.announce(self._attempt, outcome.reply, outcome.state)

    def _mask_quoted_credentials(self) -> None:
        """Some providers quote the key that they refuse. The client still gets their bytes."""
        call = self._call
        decoder = Decoder(self._meta.response_headers.get("content-encoding", ""))
        try:
            text = decoder.feed(bytes(self._attempt.body))
        except (UndecodableError, TooLargeError):
            return
        masked = mask_reply(text, secrets_in_request(call.headers, call.query, call.provider.parts.query))
        if masked == text:
            return
        self._meta.response_headers.pop("content-encoding", None)
        self._meta.notes.append("A credential that the reply quoted is masked.")
        self._attempt.body = CompressedBody(masked)
        self._attempt.outcome = self._meta.outcome(call.dialect, masked)
