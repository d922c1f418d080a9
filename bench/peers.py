"""What ForkMind is measured with: providers that cost nearly nothing, and a relay that records nothing."""

import asyncio
import itertools
import re
import sys

import aiohttp
import httptools
import uvloop

from forkmind.capture.proxy.serving import HttpServer, listen
from tests.support import encode
from tests.support.upstream import DONE, completion, delta

TEXT = "The provider says"
BODY = encode(completion(TEXT))
WHOLE = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
INSTANT = WHOLE % (len(BODY), BODY)
STREAM = re.compile(rb'"stream": ?true')
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


class Instant(asyncio.Protocol):
    """A provider that gives the same reply to every request, at once."""

    def connection_made(self, transport):
        self.transport = transport
        self.parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_message_complete(self):
        self.transport.write(INSTANT)


class Talking(Instant):
    """A provider whose every reply is new, and starts with TEXT.

    A stream sends that at once, and five more tokens 5 ms apart.
    """

    numbers = itertools.count()

    def on_message_begin(self):
        self.pieces = []

    def on_body(self, piece):
        self.pieces.append(piece)

    def on_message_complete(self):
        text = f"{TEXT} {next(self.numbers)}"
        if STREAM.search(b"".join(self.pieces)):
            self.transport.write(STREAM_HEAD)
            self.stream([delta(text, role="assistant"), *[delta(" word")] * 5, delta(finish="stop") + DONE])
        else:
            body = encode(completion(text, created=1))
            self.transport.write(WHOLE % (len(body), body))

    def stream(self, events):
        if self.transport.is_closing():
            return
        first, *rest = events
        self.transport.write(b"%x\r\n%s\r\n%s" % (len(first), first, b"" if rest else b"0\r\n\r\n"))
        if rest:
            asyncio.get_running_loop().call_later(0.005, self.stream, rest)


class Calling(Instant):
    """A provider whose every reply calls the same tool, under a new id."""

    numbers = itertools.count()

    def on_message_complete(self):
        body = encode(completion(None, [(f"call_{next(self.numbers):024}", "look", {})]))
        self.transport.write(WHOLE % (len(body), body))


def streaming(together, tokens):
    """A provider of long streams, none of which ends until `together` of them have sent their tokens."""
    barrier = asyncio.Barrier(together)

    async def app(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        await send({"type": "http.response.start", "status": 200})
        for token in range(tokens):
            await send({"type": "http.response.body", "body": delta(f" word{token}", pad="x" * 150), "more_body": True})
            await asyncio.sleep(0.02)
        await barrier.wait()
        await send({"type": "http.response.body", "body": delta(finish="stop") + DONE})

    return app


def bare_relay(upstream):
    session = aiohttp.ClientSession(upstream)

    async def app(scope, receive, send):
        pieces = []
        more = True
        while more:
            message = await receive()
            pieces.append(message.get("body", b""))
            more = message.get("more_body")
        async with session.post(scope["path"], data=b"".join(pieces)) as answer:
            if answer.content_length is None:
                await send({"type": "http.response.start", "status": 200})
                async for chunk in answer.content.iter_any():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await send({"type": "http.response.body"})
                return
            body = await answer.read()
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]})
        await send({"type": "http.response.body", "body": body})

    return app


async def main(kind, *args):
    listener = listen("127.0.0.1", 0)
    print(listener.getsockname()[1], flush=True)
    protocols = {"instant": Instant, "talking": Talking, "calling": Calling}
    if kind in protocols:
        server = await asyncio.get_running_loop().create_server(protocols[kind], sock=listener)
        await server.serve_forever()
    else:
        app = bare_relay(*args) if kind == "relay" else streaming(*map(int, args))
        await HttpServer(app, 1).serve([listener])


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
