"""What ForkMind is measured with: providers that cost nearly nothing, and a relay that records nothing."""

import asyncio
import sys

import aiohttp
import httptools
import uvloop

from forkmind.capture.serving import HttpServer, listen
from tests.support import encode
from tests.support.upstream import DONE, completion, delta

BODY = encode(completion("hello"))
INSTANT = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(BODY), BODY)


class Instant(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.parser = transport, httptools.HttpRequestParser(self)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_message_complete(self):
        self.transport.write(INSTANT)


def streaming(together, tokens):
    """No stream ends until all have sent their tokens."""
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
        pieces, more = [], True
        while more:
            message = await receive()
            pieces.append(message.get("body", b""))
            more = message.get("more_body")
        async with session.post(scope["path"], data=b"".join(pieces)) as answer:
            body = await answer.read()
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]})
        await send({"type": "http.response.body", "body": body})

    return app


async def main(kind, *args):
    listener = listen("127.0.0.1", 0)
    print(listener.getsockname()[1], flush=True)
    if kind == "instant":
        await (await asyncio.get_running_loop().create_server(Instant, sock=listener)).serve_forever()
    await HttpServer(bare_relay(*args) if kind == "relay" else streaming(*map(int, args)), 1).serve([listener])


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
