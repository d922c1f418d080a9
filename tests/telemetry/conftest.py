"""A real OTLP receiver on loopback, which keeps what it is sent."""

import logging
from http.server import HTTPServer
from types import SimpleNamespace

import pytest
from oteltest import sink

from tests.support import eventually


def _plain(value):
    inner = getattr(value, value.WhichOneof("value"))
    return [_plain(element) for element in inner.values] if value.HasField("array_value") else inner


class Received:
    """What the receiver was sent."""

    def __init__(self):
        self.spans = []
        self.requests = []

    def handle_trace(self, request, headers):
        self.requests.append(SimpleNamespace(body=request.SerializeToString(), headers=headers))
        for group in request.resource_spans:
            resource = {attribute.key: _plain(attribute.value) for attribute in group.resource.attributes}
            for span in (span for scope in group.scope_spans for span in scope.spans):
                attributes = {attribute.key: _plain(attribute.value) for attribute in span.attributes}
                self.spans.append(SimpleNamespace(raw=span, attributes=attributes, resource=resource))

    @property
    def nodes(self):
        return [span.attributes["forkmind.node.id"] for span in self.spans]


@pytest.fixture
def receiver(monkeypatch):
    """oteltest's OTLP/HTTP receiver, held to loopback: by itself it listens on every interface."""

    class OnLoopback(HTTPServer):
        def __init__(self, address, handler):
            super().__init__(("127.0.0.1", 0), handler)

        def serve_forever(self):
            super().serve_forever(0.01)

    monkeypatch.setattr(sink, "HTTPServer", OnLoopback)
    received = Received()
    server = sink.HttpSink(received, logging.getLogger("receiver"))
    server.start()
    received.url = f"http://127.0.0.1:{eventually(lambda: server.httpd).server_port}"
    yield received
    server.stop()
