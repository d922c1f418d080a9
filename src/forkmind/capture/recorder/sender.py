"""One call, from its parent to its commit. Proxied calls and ForkMind's own all come this way.

Bytes go on as they arrive. Only the reply's last bytes wait, for the attempt to be committed.
"""

import asyncio
import time
from contextlib import suppress
from urllib.parse import quote

from forkmind.capture.call import Call, Caller, HangUpError
from forkmind.capture.recorder.in_flight import InFlightCalls
from forkmind.capture.recorder.recorder import Recorder
from forkmind.errors import TooLargeError, UpstreamError
from forkmind.history.clock import now_us
from forkmind.history.files.nodefile import key_for
from forkmind.history.records import AttemptMeta, NewAttempt, new_attempt_id
from forkmind.history.requests import ID_LENGTH, Request, RequestParser
from forkmind.history.write.lineage import Parent
from forkmind.providers import credentials
from forkmind.providers.answer import Answer, error_answer
from forkmind.providers.client import UpstreamClient
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.store.packing import CompressedBody
from forkmind.wire.encoding import MAX_BODY_BYTES, Decoder, UndecodableError
from forkmind.wire.replies import ReplyReader

_PARSE_IN_THREAD_BYTES = 2 << 20
# How long after the terminal event to wait for the body's end, so that the recording has every byte.
_TRAILING_S = 0.1


class Sender:
    """Sends calls and records them. Belongs to the event loop that it is made on."""

    def __init__(
        self, settings: Settings, database: Database, run_id: str | None = None, *, server: bool = False
    ) -> None:
        self.client = UpstreamClient(settings)
        self.recorder = Recorder(database, settings.mirror_json, may_use_helper=server)
        self.in_flight = InFlightCalls(database.folder)
        self._run_id = run_id
        self._parser = RequestParser()

    async def send(self, call: Call, caller: Caller) -> NewAttempt:
        self.client.check(call.provider)
        started_us = now_us()
        request = await self._parse(call, call.content)
        original = await self._parse(call, call.original) if call.original else None
        parent = call.parent or await self.recorder.place(original or request, call, call.run or self._run_id)
        meta = AttemptMeta(
            id=new_attempt_id(started_us),
            started_us=started_us,
            provider=call.provider.name,
            upstream=call.provider.upstream,
            route=call.provider.route,
            path=call.path,
            query=call.stored_query,
            headers=credentials.storable_request_headers(call.headers),
            stream=request.head.stream,
            cost=0.0 if call.served_from else None,
            run=call.run or self._run_id,
            test=call.test,
            step=call.step,
            parent_rule=parent.rule,
            parent_attempt=parent.attempt_id,
            fork_of=call.fork_of,
            replay_of=call.replay_of,
            served_from=call.served_from,
            unsent=call.unsent,
            notes=call.notes,
        )
        key = request.key_under(parent.node_id)
        node_id = key[:ID_LENGTH]
        if call.imported_id and call.imported_id[1] == key_for(call.imported_id[0], key):
            node_id, key = call.imported_id
        if call.on_placed:
            call.on_placed(Parent(node_id, meta.id))
        recording = NewAttempt(key, node_id, parent.node_id, started_us, request, meta, CompressedBody(), original)
        self.in_flight.add(recording)
        try:
            await _Exchange(self, call, caller, recording).run()
        finally:
            self.in_flight.remove(recording)
        return recording

    async def _parse(self, call: Call, content: bytes) -> Request:
        if len(content) > _PARSE_IN_THREAD_BYTES:
            return await asyncio.to_thread(self._parser.parse, call.dialect, content)
        return self._parser.parse(call.dialect, content)

    async def close(self) -> None:
        self.in_flight.close()
        await self.client.close()
        await self.recorder.close()


async def pass_on(answer: Answer, caller: Caller) -> None:
    """Relay the rest of an answer without recording it."""
    with suppress(UpstreamError, HangUpError), caller.watching():
        last = False
        while not last:
            chunk, last = await answer.read(), answer.exhausted
            await caller.send(chunk, last=last)


class _Exchange:
    def __init__(self, sender: Sender, call: Call, caller: Caller, recording: NewAttempt) -> None:
        self._client, self._recorder = sender.client, sender.recorder
        self._call, self._caller = call, caller
        self._recording, self._meta = recording, recording.meta
        self._reader = ReplyReader(call.dialect)
        self._answer: Answer | None = None
        self._held = b""
        self._head_sent = False
        self._announced = False
        self._started = time.perf_counter()
        self._last_byte: float | None = None

    async def run(self) -> None:
        self._recorder.begin(self._recording)
        try:
            await self._receive_and_commit()
            if self._answer is None or self._meta.ending == "hangup":
                return
            cut = self._meta.ending == "cut"
            await self._send(self._answer, self._held, last=self._answer.exhausted and not cut)
            if not (cut or self._answer.exhausted):
                await pass_on(self._answer, self._caller)
        finally:
            if self._answer:
                self._answer.close()

    async def _receive_and_commit(self) -> None:
        try:
            with self._caller.watching():
                await self._receive()
        except HangUpError:
            self._meta.ending = "hangup"
            if self._answer:
                self._answer.close()  # At once, so that the provider stops generating.
        except UpstreamError:
            self._meta.ending = "cut"
        except asyncio.CancelledError:
            self._meta.ending = "hangup"
            self._meta.notes.append("ForkMind was stopped during the call.")
            raise
        finally:
            self._conclude()
            await self._recorder.commit(self._recording)

    async def _open(self) -> Answer:
        call = self._call
        try:
            return call.answer or await self._client.send(
                call.provider, "POST", call.path, call.query, call.headers, call.body
            )
        except UpstreamError as error:
            self._meta.ending = "unreachable"
            return error_answer(call.dialect, 502, "upstream_unreachable", str(error))

    async def _send(self, answer: Answer, chunk: bytes, last: bool = False) -> None:
        if not self._head_sent:
            self._head_sent = True
            name = "x-forkmind-node-id" if 200 <= answer.status < 300 else "x-forkmind-failed-node-id"
            await self._caller.start(answer.status, [*answer.headers, (name, self._recording.node_id)])
        await self._caller.send(chunk, last=last)

    async def _receive(self) -> None:
        """Relay all but the last bytes, which are left in `_held`."""
        answer = self._answer = await self._open()
        self._meta.status = answer.status
        self._meta.response_headers = credentials.storable_response_headers(answer.headers)
        if encoding := self._meta.response_headers.get("content-encoding"):
            self._reader = ReplyReader(self._call.dialect, encoding)
        if not answer.arrived:  # Otherwise the head may be among the last bytes.
            await self._send(answer, b"")
        while chunk := await answer.read():
            if not self._take(chunk):
                self._held = chunk
                return
            if self._reader.ended or answer.exhausted:
                early = self._reader.before_terminal(chunk) if self._reader.ended else 0
                self._held = chunk[early:]
                if early:
                    await self._send(answer, chunk[:early])
                await self._take_trailing(answer)
                return
            if not self._announced and self._reader.answered:  # Some clients go on from here.
                self._announced = True
                self._recorder.announce(self._recording, self._reader.reply_so_far(), "complete")
            await self._send(answer, chunk)

    async def _take_trailing(self, answer: Answer) -> None:
        if answer.exhausted:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_TRAILING_S):
                while chunk := await answer.read():
                    self._held += chunk
                    if not self._take(chunk):
                        return

    def _take(self, chunk: bytes) -> bool:
        """Record a chunk, unless the body has outgrown the limit."""
        if self._recording.body.size + len(chunk) > MAX_BODY_BYTES:
            self._meta.ending = "oversize"
            return False
        self._recording.body.add(chunk)
        self._reader.feed(chunk)
        self._last_byte = time.perf_counter()
        if self._meta.ttft_ms is None and self._reader.started:
            self._meta.ttft_ms = self._since_start_ms(self._last_byte)
        return True

    def _since_start_ms(self, moment: float) -> float:
        return round((moment - self._started) * 1000, 1)

    def _conclude(self) -> None:
        recording, meta = self._recording, self._meta
        if meta.status == 200 and meta.ending == "clean" and self._reader.is_plain_document:
            # Nothing below applies, so reading it is left to the writer.
            meta.stream, meta.duration_ms = False, self._since_start_ms(time.perf_counter())
            return
        outcome = recording.outcome = self._reader.finish(meta.status, meta.ending)
        ended = self._last_byte if outcome.state == "complete" else None
        meta.duration_ms = self._since_start_ms(ended or time.perf_counter())
        if outcome.response is not None and outcome.state != "error":
            meta.stream = outcome.streamed
        if outcome.state == "error":
            meta.ttft_ms = meta.ttft_ms if outcome.streamed else None
            self._mask_echoed_credentials()
        if meta.ending == "hangup":  # Its next call does not wait for this commit.
            self._recorder.announce(recording, outcome.reply, outcome.state)

    def _mask_echoed_credentials(self) -> None:
        """Some providers quote the key that they refuse. The client still gets their bytes."""
        call, recording, meta = self._call, self._recording, self._meta
        try:
            text = masked = Decoder(meta.response_headers.get("content-encoding", "")).feed(bytes(recording.body))
        except (UndecodableError, TooLargeError):
            return
        for secret in credentials.secrets_in(call.headers, call.query, call.provider.parts.query):
            for spelling in (secret, secret.replace("/", "\\/"), quote(secret, safe="")):
                masked = masked.replace(spelling.encode(), b"[credential]")
        if masked != text:
            meta.response_headers.pop("content-encoding", None)
            meta.notes.append("A credential that the reply quoted is masked.")
            recording.body, recording.outcome = CompressedBody(masked), meta.outcome(call.dialect, masked)
