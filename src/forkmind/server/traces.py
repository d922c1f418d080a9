"""POST /v1/traces, which takes OpenTelemetry spans and stores their model calls."""

import asyncio

from fastapi import FastAPI, Request, Response
from yarl import URL

from forkmind.capture.proxy.routing import TRACES_PATH
from forkmind.errors import InputError, TooLargeError
from forkmind.providers.urls import same_server
from forkmind.reconstruct.otel.spans import OtlpSpan
from forkmind.server.route_support import author_of_request
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.telemetry.collector import Collector
from forkmind.telemetry.encodings import SEND_LESS, encoding_of
from forkmind.wire.encoding import MAX_BODY_BYTES, Decoder, UndecodableError
from forkmind.wire.jsontext import as_count

_MAX_EXPORT_BYTES = 20 << 20


def add_traces_route(app: FastAPI, settings: Settings, database: Database) -> None:
    collector = Collector(settings, database)
    one_at_a_time = asyncio.Lock()  # It bounds what is decoded at once, and keeps a trace's batches in order.

    @app.post(TRACES_PATH, response_class=Response)
    async def post_traces(request: Request) -> Response:
        """Take an OTLP export, in protobuf or JSON. Its model calls become reconstructed runs."""
        body = await _read_body(request)
        encoding = encoding_of(request.headers.get("content-type", ""))

        def collect() -> bytes:
            export = encoding.read(_decompressed(body, request.headers.get("content-encoding", "")))
            author = author_of_request(request)
            return encoding.answer(collector.collect(export, lambda span: _went_to_this_server(span, request), author))

        async with one_at_a_time:
            answer = await asyncio.to_thread(collect)
        return Response(answer, media_type=encoding.media_type)


def _too_large() -> TooLargeError:
    limit_mib = _MAX_EXPORT_BYTES >> 20
    return TooLargeError(f"The export is over {limit_mib} MiB, counted after decompression. {SEND_LESS}")


async def _read_body(request: Request) -> bytes:
    """A body that is too large is read on for a while, since most clients read no answer until they have sent it."""
    body = bytearray()
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size <= _MAX_EXPORT_BYTES:
            body += chunk
        elif size > MAX_BODY_BYTES:
            break
    if size > _MAX_EXPORT_BYTES:
        raise _too_large()
    return bytes(body)


def _decompressed(body: bytes, content_encoding: str) -> bytes:
    decoder = Decoder(content_encoding, _MAX_EXPORT_BYTES)
    try:
        export = decoder.feed(body)
        decoder.finish()
    except TooLargeError:
        raise _too_large() from None
    except UndecodableError as error:
        raise InputError(f"The export cannot be decompressed: {error}. Check its Content-Encoding.") from error
    return export


def _went_to_this_server(span: OtlpSpan, request: Request) -> bool:
    """Whether the span's call went to the address that the export came to, and so was recorded by the proxy."""
    if "forkmind.attempt.id" in span.attributes:  # Its address is an upstream, as another machine may name it.
        return False
    host = span.text("server.address")
    port = as_count(span.attributes.get("server.port"))
    if not host or not port:
        return False
    try:
        return same_server(str(URL.build(scheme="http", host=host, port=port)), str(request.base_url))
    except ValueError:
        return False
