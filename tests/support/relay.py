"""A loopback relay in front of a test's server, which can cut its connections after some bytes."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            while True:
                [source, *_], _, _ = select.select([self.request, target], [], [])
                data = source.recv(1 << 16)
                self.server.relayed_bytes += len(data)
                if not data or self.server.relayed_bytes > self.server.cut_after_bytes:
                    return
                (self.request if source is target else target).sendall(data)


class CuttingRelay(socketserver.ThreadingTCPServer):
    """Relays to a port until `cut_after_bytes` have passed, in either direction."""

    def __init__(self, target_port, cut_after_bytes):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target_port = target_port
        self.cut_after_bytes = cut_after_bytes
        self.relayed_bytes = 0
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
