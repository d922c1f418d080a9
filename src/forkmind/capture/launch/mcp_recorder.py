"""Records the calls that a program makes to MCP servers under `forkmind mcp-record`. `mcp_link` has the protocol."""

import asyncio
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import msgspec

from forkmind.capture.launch.companions import Companion, Launch
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.capture.launch.mcp_link import HOST, LINK_VARIABLE, McpLink, Question
from forkmind.capture.recorder.sender import Sender
from forkmind.history.other_calls import NewOtherCall
from forkmind.wire import jsontext
from forkmind.wire.encoding import MAX_BODY_BYTES

_ANSWERED = 200  # MCP has no status, and a call without one counts as unanswered.


class McpRecorder(Companion):
    """Takes the calls of one program's wrapped servers, on a port of its own."""

    def __init__(self) -> None:
        self._token = secrets.token_hex(16)
        self._open_calls: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    def answer(self, call: NewOtherCall) -> bytes | None:
        """The JSON-RPC response to give in the server's place. A recording has none, and a rerun overrides this."""
        return None

    @contextmanager
    def around(self, launch: Launch, proxy: EmbeddedProxy) -> Iterator[None]:
        def on_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(self._take_call(proxy.sender, reader, writer))
            self._open_calls[writer] = task
            task.add_done_callback(lambda _: self._open_calls.pop(writer))

        server = proxy.run(asyncio.start_server(on_connection, HOST, 0, limit=sys.maxsize >> 2))
        port = server.sockets[0].getsockname()[1]
        launch.env[LINK_VARIABLE] = str(McpLink(port, self._token))
        try:
            yield
        finally:
            proxy.run(self._stop(server))

    async def _stop(self, server: asyncio.Server) -> None:
        """Store the calls that are still open as unanswered."""
        server.close()
        for writer in self._open_calls:
            writer.transport.abort()
        await asyncio.gather(*self._open_calls.values())

    async def _take_call(self, sender: Sender, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError):
            token = await reader.readexactly(len(self._token))
            if not secrets.compare_digest(token, self._token.encode()):
                return
            question = msgspec.convert(jsontext.loads(await reader.readuntil()), Question)
            call = _new_call(sender, question)
            answer = self.answer(call)
            if answer is None:
                writer.write(b"\n")
                await _wait_for_response(call, reader)
                await sender.recorder.commit_other(call)
            else:
                _note_response(call, answer)
                await sender.recorder.commit_other(call)
                writer.write(answer + b"\n")
                await writer.drain()


def _new_call(sender: Sender, question: Question) -> NewOtherCall:
    call = sender.new_other_call("mcp", jsontext.dumps(question.params))
    call.meta.upstream = question.server
    call.meta.method = question.method
    call.meta.path = jsontext.as_text(question.params.get("name"))
    return call


async def _wait_for_response(call: NewOtherCall, reader: asyncio.StreamReader) -> None:
    started = time.monotonic()
    try:
        line = await reader.readuntil()
    except (OSError, EOFError):
        call.meta.ending = "hangup"
    else:
        _note_response(call, line.strip())
    call.meta.duration_ms = (time.monotonic() - started) * 1000


def _note_response(call: NewOtherCall, response: bytes) -> None:
    call.meta.status = _ANSWERED
    call.meta.response_headers = {"content-type": "application/json"}
    if len(response) > MAX_BODY_BYTES:
        call.meta.ending = "oversize"
    else:
        call.body.add(response)
