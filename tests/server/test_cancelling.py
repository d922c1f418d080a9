"""Work that stops when its client goes away."""

import queue
import socket
import threading
from urllib.parse import urlsplit

import pytest

from tests.support import encode, user
from tests.support.upstream import SSE, Answer, delta


@pytest.mark.parametrize(
    ("path", "field"), [("/api/fork", "ref"), ("/api/replay", "fromNodeId"), ("/api/ui/fork", "ref")]
)
def test_a_client_that_leaves_closes_the_call_upstream(box, upstream, path, field):
    address = urlsplit(box.start().url)
    node_id = box.chat(user("a")).id
    arrived = threading.Event()
    hang_ups = queue.Queue()

    def hang(seen):
        def chunks():
            yield delta("Half")
            arrived.set()
            hang_ups.put(seen.wait_for_hang_up())

        return Answer(chunks(), headers=SSE)

    upstream.script = hang
    body = encode({field: node_id})
    head = f"POST {path} HTTP/1.1\r\nhost: {address.netloc}\r\ncontent-length: {len(body)}\r\n\r\n"
    with socket.create_connection((address.hostname, address.port)) as client:
        client.sendall(head.encode() + body)
        assert arrived.wait(20)
    assert hang_ups.get(timeout=30)
    box.stop()
    assert box.open().node(f"{node_id}@2").meta.notes == ["The call was cancelled."]
